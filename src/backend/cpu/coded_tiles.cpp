#include "backend/cpu/coded_tiles.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "backend/cpu/expanded_tiles.hpp"
#include "backend/cpu/spline_tiles.hpp"
#include "backend/cpu/tiles.hpp"
#include "core/coded_columns.hpp"

namespace gradfit::backend {
namespace {

/// Calls `visit(i, feature index)` for each seen level of each row `rows.first` + i.
template <class Visitor>
void for_each_level(const CodedStorage& storage, RowRange rows, const Visitor& visit) {
  // Adjacent rows often have the same level, and a sum would then wait for its previous term. So
  // this many distant parts of `rows` are interleaved.
  constexpr std::size_t part_count = 4;
  const std::size_t category_count = storage.columns->categories.size();
  const std::size_t part_size = rows.size() / part_count;
  for (std::size_t category = 0; category < category_count; ++category) {
    const std::int32_t* codes = storage.codes + rows.first * category_count + category;
    const auto visit_row = [&](std::size_t i) {
      if (const std::int32_t code = codes[i * category_count]; code >= 0) [[likely]]
        visit(i, static_cast<std::size_t>(code));
    };
    for (std::size_t i = 0; i < part_size; ++i) {
#pragma GCC unroll 4
      for (std::size_t part = 0; part < part_count; ++part) visit_row(part * part_size + i);
    }
    for (std::size_t i = part_count * part_size; i < rows.size(); ++i) visit_row(i);
  }
}

/// The dense kernels on the numeric features, and one lookup per category.
template <bool IsShifted>
class CodedTiles final : public TileKernels {
 public:
  CodedTiles(const Matrix& x, std::span<const double> shift)
      : storage_(std::get<CodedStorage>(x.storage)),
        features_(storage_.columns->numeric_features),
        shift_(shift),
        operand_(features_.size() + 1),
        sums_(features_.size() + 1) {
    if (features_.empty()) return;
    if (IsShifted) gather_operand(shift.data());
    const std::vector numeric_shift = operand_.to_vector();
    numeric_tiles_ =
        storage_.columns->products.empty()
            ? make_tiles(storage_.columns->get_numbers(storage_, x.rows), numeric_shift, 1)
            : make_spline_tiles(storage_, numeric_shift);
  }

  [[nodiscard]] std::size_t get_rows_per_tile() const override {
    constexpr std::size_t code_row_count = 512;  // Keeps the per-row arrays in L1.
    return numeric_tiles_ ? numeric_tiles_->get_rows_per_tile() : code_row_count;
  }

  void select_rows(RowRange rows) override {
    tile_ = rows;
    if (numeric_tiles_) numeric_tiles_->select_rows(rows);
  }

  void compute_dot_products(const double* coefficients, double* out) override {
    numeric_tiles_ ? numeric_tiles_->compute_dot_products(gather_operand(coefficients), out)
                   : void(std::fill_n(out, tile_.size(), 0.0));
    for_each_level(storage_, tile_,
                   [&](std::size_t i, std::size_t j) { out[i] += get_value(j) * coefficients[j]; });
  }

  void compute_squared_norms(const double* scale, double* out) override {
    numeric_tiles_ ? numeric_tiles_->compute_squared_norms(gather_operand(scale), out)
                   : void(std::fill_n(out, tile_.size(), 0.0));
    for_each_level(storage_, tile_, [&](std::size_t i, std::size_t j) {
      const double z = get_value(j) * scale[j];
      out[i] += z * z;
    });
  }

  void add_rows(const double* factors, double* sums) override {
    if (numeric_tiles_) numeric_tiles_->add_rows(factors, sums_.data());
    scatter_sums(sums);
    for_each_level(storage_, tile_,
                   [&](std::size_t i, std::size_t j) { sums[j] += factors[i] * get_value(j); });
  }

  void add_squares(const double* factors, const double* scale, double* sums) override {
    if (numeric_tiles_) numeric_tiles_->add_squares(factors, gather_operand(scale), sums_.data());
    scatter_sums(sums);
    for_each_level(storage_, tile_, [&](std::size_t i, std::size_t j) {
      const double z = get_value(j) * scale[j];
      sums[j] += factors[i] * z * z;
    });
  }

 private:
  /// Returns the shifted indicator of level `j` in a row that has that level.
  [[nodiscard]] double get_value(std::size_t j) const { return IsShifted ? 1 - shift_[j] : 1; }

  const double* gather_operand(const double* per_feature) {
    for (std::size_t k = 0; k < features_.size(); ++k) operand_[k] = per_feature[features_[k]];
    return operand_.data();
  }

  void scatter_sums(double* per_feature) {
    for (std::size_t k = 0; k < features_.size(); ++k)
      per_feature[features_[k]] += std::exchange(sums_[k], 0);
  }

  CodedStorage storage_;
  std::span<const std::size_t> features_;
  std::span<const double> shift_;
  PaddedVector operand_;
  PaddedVector sums_;
  std::unique_ptr<TileKernels> numeric_tiles_;  ///< Null if there is no numeric feature.
  RowRange tile_;
};

/// Returns the sums of the numeric features over `rows`. `scaling` is of those features.
ColumnSums sum_numeric_columns(const Backend& backend, const Data& data, RowRange rows,
                               const ColumnScaling& scaling, const ThreadPool& thread_pool) {
  const auto& storage = std::get<CodedStorage>(data.x.storage);
  if (storage.columns->products.empty())
    return backend.sum_columns(
        {storage.columns->get_numbers(storage, data.x.rows), data.y, data.weights}, rows, scaling,
        thread_pool);
  ExpandedRows expanded(storage, FeatureScope::numeric);
  constexpr std::size_t tiles_per_block = 8;  // Amortizes the setup of the kernels, within L2.
  const std::size_t block_size = tiles_per_block * expanded.count_cached_rows();
  expanded.reserve_rows(block_size + cache_line_doubles);
  ColumnSums sums{AlignedVector<ColumnSum>(scaling.get_feature_count())};
  for (std::size_t first = rows.first; first < rows.last; first += block_size) {
    thread_pool.check_interrupt();
    Data block = slice_rows(data, {first, std::min(rows.last, first + block_size)});
    const std::size_t row_count = block.x.rows;
    expanded.load_rows(first, row_count);
    block.x = expanded.get_matrix();
    sums.merge(backend.sum_columns(block, {0, row_count}, scaling, thread_pool));
  }
  return sums;
}

}  // namespace

std::unique_ptr<TileKernels> make_coded_tiles(const Matrix& x, std::span<const double> shift) {
  const auto& storage = std::get<CodedStorage>(x.storage);
  if (!storage.columns->has_dense_numbers())
    return make_expanded_tiles(storage, FeatureScope::all, shift);
  if (shift.empty()) return std::make_unique<CodedTiles<false>>(x, shift);
  return std::make_unique<CodedTiles<true>>(x, shift);
}

ColumnSums sum_coded_columns(const Backend& backend, const Data& data, RowRange rows,
                             const ColumnScaling& scaling, const ThreadPool& thread_pool) {
  const auto& storage = std::get<CodedStorage>(data.x.storage);
  const std::span<const std::size_t> features = storage.columns->numeric_features;
  ColumnSums sums{AlignedVector<ColumnSum>(data.x.columns), std::vector<double>(data.x.columns)};
  constexpr std::size_t block_size = 1024;  // Rows. Their codes stay in L1 for every category.
  std::size_t weighted_row_count = 0;
  for (std::size_t first = rows.first; first < rows.last; first += block_size) {
    const RowRange block{first, std::min(rows.last, first + block_size)};
    for_each_level(storage, block, [&](std::size_t i, std::size_t j) {
      const double weight = get_weight(data, first + i);
      sums.columns[j].sum += weight;
      sums.columns[j].stored_row_count += weight > 0 ? 1 : 0;
    });
    for (std::size_t row = block.first; row < block.last; ++row)
      weighted_row_count += get_weight(data, row) > 0 ? 1 : 0;
  }
  for (std::size_t j = 0; j < data.x.columns; ++j) {
    ColumnSum& column = sums.columns[j];
    if (column.stored_row_count == 0) continue;
    const double weight = sums.stored_weight[j] = column.sum * scaling.weight_scale;
    const double value = 1 - scaling.shift[j];
    const double z = value * scaling.scale[j];
    column = {weight * value, weight * z * z, std::abs(value), column.stored_row_count};
  }
  if (features.empty()) return sums;
  const ColumnSums numeric_sums =
      sum_numeric_columns(backend, data, rows, scaling.select_features(features), thread_pool);
  for (const auto [j, column] : std::views::zip(features, numeric_sums.columns)) {
    sums.columns[j] = column;
    sums.columns[j].stored_row_count = static_cast<double>(weighted_row_count);
  }
  return sums;
}

}  // namespace gradfit::backend
