#include "reduction/operations/hessian_product.hpp"

#include "reduction/batch.hpp"
#include "reduction/kernels/operand.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/pass_plan.hpp"

namespace gradfit {

namespace {

/// The sums over a range of rows. `products` is not yet scaled, and uses the kernels' `Layout`.
struct ChunkProducts {
  PaddedVector products;
  std::vector<double> direction_gram;

  void merge_all(std::span<const ChunkProducts> parts, ThreadPool& thread_pool) {
    add_in_slices(*this, parts, &ChunkProducts::products, thread_pool);
    for (const ChunkProducts& part : parts) add_elementwise(direction_gram, part.direction_gram);
  }
};

/// Computes `spec` on all the features of `batch`.
HessianProduct::Result multiply_directions(const HessianProduct& spec, const Batch& batch) {
  const Backend& backend = batch.backend;
  const ColumnScaling& scaling = *spec.point.scaling;
  const BackendArray& cache = spec.cached_curvatures;
  const Layout layout(batch.data.x, scaling.output_count);
  const std::size_t size = scaling.get_parameter_count();
  const std::size_t count = spec.directions.size() / size;
  const Operand theta(batch, cache.empty() ? spec.point.theta : std::span<const double>(), layout,
                      scaling, true);
  std::vector<Operand> directions;
  directions.reserve(count);
  for (std::size_t d = 0; d < count; ++d)
    directions.emplace_back(batch, spec.directions.subspan(d * size, size), layout, scaling, false);

  const PassPlan plan(
      batch,
      {scaling.get_shifts_or_empty(), scaling.output_count, spec.point.allows_single_precision},
      batch.estimate_pass() * static_cast<double>(count), count * (layout.size() + count));
  const auto sum_chunk = [&](RowRange chunk) {
    const auto kernels = plan.make_kernels();
    RowDerivatives rows(backend, batch.stored.data, spec.point, kernels->get_rows_per_tile());
    const BackendArray factors = backend.allocate_row_values(rows.curvatures.size);
    std::vector<BackendArray> margins(count);
    for (BackendArray& array : margins) array = backend.allocate_row_values(factors.size);
    std::vector factor_sums(count, std::vector<double>(rows.output_count));
    BackendArray products = backend.allocate_zeros(count * layout.size());
    std::vector<double> gram(count * count);

    for_each_tile(*kernels, chunk, &batch.thread_pool, [&](RowRange tile) {
      RowCurvatures curvatures = rows.get_row_curvatures();
      if (cache.empty()) {
        theta.write_margins(*kernels, factors);
        backend.evaluate_loss(tile, factors.data(), theta.intercepts.data(), rows);
      } else {
        curvatures = {cache.data() + tile.first, cache.size / rows.output_count};
      }
      for (std::size_t d = 0; d < count; ++d) {
        if (d > 0) batch.thread_pool.check_interrupt();
        directions[d].write_margins(*kernels, margins[d]);
        backend.apply_curvature(
            curvatures, tile.size(),
            {rows.output_count, rows.stride, margins[d].data(), directions[d].intercepts.data(),
             factors.data(), factor_sums[d].data()});
        kernels->add_rows(factors.data(), products.data() + d * layout.size());
        for (std::size_t other = 0; other <= d; ++other)
          backend.add_dot_product(factors.data(), margins[other].data(),
                                  {tile.size(), rows.output_count, rows.stride},
                                  gram[other * count + d]);
      }
    });
    ChunkProducts sums{backend.download(std::move(products)), std::move(gram)};
    for (std::size_t d = 0; d < count; ++d)
      layout.set_intercepts(factor_sums[d], 1, &sums.products[d * layout.size()]);
    return sums;
  };

  ChunkProducts sums = batch.reduce_chunks(plan.get_chunks(), sum_chunk);
  HessianProduct::Result result{std::vector<double>(count * size), std::move(sums.direction_gram)};
  for (std::size_t d = 0; d < count; ++d)
    layout.to_parameters(&sums.products[d * layout.size()], scaling.scale.data(),
                         &result.products[d * size], batch.thread_pool);
  return result;
}

}  // namespace

void HessianProduct::Result::merge(const Result& other) {
  add_elementwise(products, other.products);
  add_elementwise(direction_gram, other.direction_gram);
}

HessianProduct::Result HessianProduct::compute(Batch& batch) const {
  if (feature_indices.empty()) return multiply_directions(*this, batch);
  // The curvatures depend on all the features, but the products need only a copy of the selected.
  HessianProduct selected = *this;
  if (cached_curvatures.empty() && !point.theta.empty())
    selected.cached_curvatures = compute_row_curvatures(point, batch);
  const ColumnScaling scaling = point.scaling->select_features(feature_indices);
  selected.point.scaling = &scaling;
  const Matrix& columns =
      batch.column_copy.select_columns(batch.stored.data.x, feature_indices, batch.thread_pool);
  return multiply_directions(selected, batch.with_features(columns, columns));
}

}  // namespace gradfit
