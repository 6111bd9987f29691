#include "reduction/operations/support_gradients.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "reduction/batch.hpp"
#include "reduction/kernels/operand.hpp"

namespace gradfit {
namespace {

/// Returns a view of the columns of `x` from `first` on, at most `count` of them, or `std::nullopt`
/// unless each column is contiguous.
std::optional<Matrix> slice_contiguous_columns(const Matrix& x, std::size_t first,
                                               std::size_t count) {
  const auto slice_storage = [&](const auto& storage) -> std::optional<Matrix> {
    if constexpr (requires { storage.row_stride; }) {
      if (storage.row_stride == 1)
        return Matrix::strided(
            storage.values + static_cast<std::ptrdiff_t>(first) * storage.column_stride, x.rows,
            std::min(count, x.columns - first), 1, storage.column_stride);
    }
    return std::nullopt;
  };
  return std::visit(slice_storage, x.storage);
}

/// Computes `SupportGradients` on one batch. Each output of each point is one vector of per-row
/// loss derivatives, and the kernels treat these vectors as their outputs.
class SupportGradientPass {
 public:
  SupportGradientPass(const SupportGradients& spec, Batch& batch)
      : spec_(spec),
        batch_(batch),
        backend_(batch.backend),
        scaling_(*spec.scaling),
        vector_count_(spec.thetas.size() * scaling_.output_count),
        derivatives_(backend_.allocate_zeros(vector_count_ * batch.data.x.rows)),
        result_{
            std::vector(spec.thetas.size(), std::vector<double>(scaling_.get_parameter_count()))} {}

  SupportGradients::Result run() && {
    compute_derivatives();
    // A tile of this many contiguous columns stays in L2 for all the vectors.
    constexpr std::size_t columns_per_block = 64;
    const Matrix& x = batch_.data.x;
    if (slice_contiguous_columns(x, 0, 1)) {
      const std::size_t block_count = (x.columns + columns_per_block - 1) / columns_per_block;
      batch_.thread_pool.for_each(block_count, [&](std::size_t block) {
        const std::size_t first = block * columns_per_block;
        const Matrix columns = slice_contiguous_columns(x, first, columns_per_block).value();
        const auto shift = std::span(scaling_.shift).subspan(first, columns.columns);
        store_gradients(columns, first, multiply_derivatives(columns, shift, {0, x.rows}));
      });
      return std::move(result_);
    }
    Shape shape = batch_.shape;
    shape.output_count = vector_count_;
    const RowPartition chunks =
        backend_.partition_rows(x.rows, backend_.get_cost_model().estimate_pass(shape),
                                static_cast<double>(Layout(x, vector_count_).size()));
    const std::span<const double> shift = scaling_.get_shifts_or_empty();
    store_gradients(x, 0, batch_.reduce_chunks(chunks, [&](RowRange rows) {
      return multiply_derivatives(x, shift, rows);
    }));
    return std::move(result_);
  }

 private:
  /// Unscaled sums in the kernels' `Layout`.
  struct ProductSums {
    PaddedVector values;

    void merge(const ProductSums& other) { add_elementwise(values, other.values); }
  };

  /// Fills `derivatives_` from a copy of the support's columns.
  void compute_derivatives() {
    Data support = batch_.data;
    support.x =
        batch_.column_copy.select_columns(support.x, spec_.feature_indices, batch_.thread_pool);
    const ColumnScaling scaling = scaling_.select_features(spec_.feature_indices);
    const std::size_t output_count = scaling.output_count;
    const Layout layout(support.x, output_count);
    std::vector<Operand> operands;
    operands.reserve(spec_.thetas.size());
    for (const std::span<const double> theta : spec_.thetas)
      operands.emplace_back(batch_, theta, layout, scaling, true);
    const EvaluationPoint point{spec_.loss, &scaling};
    const RowPartition chunks = backend_.partition_rows(
        support.x.rows, backend_.get_cost_model().estimate_pass(compute_shape(support)), 0);
    batch_.thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
      const auto kernels =
          backend_.make_tile_kernels(support.x, scaling.get_shifts_or_empty(), output_count, false);
      RowDerivatives rows(backend_, support, point, kernels->get_rows_per_tile());
      const BackendArray margins = backend_.allocate_zeros(rows.derivatives.size);
      for_each_tile(*kernels, chunks[chunk], &batch_.thread_pool, [&](RowRange tile) {
        double* destination = derivatives_.data() + tile.first;
        for (const Operand& operand : operands) {
          operand.write_margins(*kernels, margins);
          backend_.evaluate_loss(tile, margins.data(), operand.intercepts.data(), rows);
          for (std::size_t k = 0; k < output_count; ++k, destination += support.x.rows)
            backend_.copy(rows.derivatives.data() + k * rows.stride, tile.size(), destination);
        }
      });
    });
  }

  /// Returns the products of `rows` of `x` with each vector of derivatives.
  [[nodiscard]] ProductSums multiply_derivatives(const Matrix& x, std::span<const double> shift,
                                                 RowRange rows) const {
    const auto kernels = backend_.make_tile_kernels(x, shift, vector_count_, false);
    const std::size_t stride = kernels->get_rows_per_tile();
    const BackendArray factors = backend_.allocate_zeros(vector_count_ * stride);
    BackendArray sums = backend_.allocate_zeros(Layout(x, vector_count_).size());
    const auto add_tile = [&](RowRange tile) {
      if (tile.size() < stride) backend_.copy(nullptr, factors.size, factors.data());
      for (std::size_t k = 0; k < vector_count_; ++k)
        backend_.copy(derivatives_.data() + k * x.rows + tile.first, tile.size(),
                      factors.data() + k * stride);
      kernels->add_rows(factors.data(), sums.data());
    };
    // The kernels copy a tile that ends inside a cache line, so those rows get a tile of their own.
    const std::size_t aligned_last = rows.last - rows.size() % cache_line_doubles;
    for_each_tile(*kernels, {rows.first, aligned_last}, &batch_.thread_pool, add_tile);
    for_each_tile(*kernels, {aligned_last, rows.last}, nullptr, add_tile);
    return {backend_.download(std::move(sums))};
  }

  /// Scales the `sums` of the columns of `x` into `result_`, where they start at `first_feature`.
  void store_gradients(const Matrix& x, std::size_t first_feature, const ProductSums& sums) {
    const Layout layout(x, vector_count_);
    const std::size_t output_count = scaling_.output_count;
    for (std::size_t index = 0; index < vector_count_; ++index) {
      double* gradient = &result_.gradients[index / output_count][index % output_count];
      for (std::size_t j = 0, feature = first_feature; j < x.columns; ++j, ++feature)
        gradient[feature * output_count] =
            sums.values[layout.get_index(j, index)] * scaling_.scale[feature];
    }
  }

  const SupportGradients& spec_;
  Batch& batch_;
  const Backend& backend_;
  const ColumnScaling& scaling_;
  std::size_t vector_count_;
  BackendArray derivatives_;  ///< Consecutive vectors, with one entry per row.
  SupportGradients::Result result_;
};

}  // namespace

void SupportGradients::Result::merge(const Result& other) {
  for (std::size_t k = 0; k < gradients.size(); ++k)
    add_elementwise(gradients[k], other.gradients[k]);
}

SupportGradients::Result SupportGradients::compute(Batch& batch) const {
  return SupportGradientPass(*this, batch).run();
}

}  // namespace gradfit
