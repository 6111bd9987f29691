#pragma once

#include <algorithm>

#include "reduction/cost_model.hpp"

namespace gradfit::backend {

class CpuCostModel final : public CostModel {
 public:
  /// Below this many dense columns, vectorizing across rows is faster than packing each row.
  static constexpr std::size_t max_narrow_column_count = 24;

  /// Dense entries are limited by memory bandwidth or, with many outputs, by arithmetic. Sparse
  /// entries are limited by the latency of loading coefficients. Each margin also needs one loss
  /// evaluation.
  [[nodiscard]] double estimate_pass(const Shape& shape) const override {
    const auto output_count = static_cast<double>(shape.output_count);
    const double cycles_per_entry =
        shape.is_sparse ? 3.5 + 0.5 * output_count : std::max(0.8, 0.25 * output_count);
    return static_cast<double>(shape.row_count) *
               (shape.entries_per_row * cycles_per_entry + 12 * output_count) +
           4 * static_cast<double>(shape.get_parameter_count());
  }

  [[nodiscard]] double estimate_gram_row(const Shape& shape, bool single_precision) const override {
    const double packed = estimate_packed_gram_row(shape, single_precision);
    return shape.is_sparse ? std::min(packed, estimate_sparse_gram_row(shape)) : packed;
  }

  [[nodiscard]] bool has_narrow_gram(const Shape& shape) const override {
    return !shape.is_sparse && shape.output_count == 1 &&
           shape.feature_count < max_narrow_column_count;
  }

  /// Packing one row and adding the upper triangle of its outer product, at about 13 doubles or 26
  /// floats per cycle.
  static double estimate_packed_gram_row(const Shape& shape, bool single_precision) {
    const auto size = static_cast<double>(shape.get_parameter_count());
    return size * size / (single_precision ? 52 : 26) + size + 20;
  }

  /// Adding the upper triangle of one sparse row's outer product. Each scattered update takes two
  /// or three cycles.
  static double estimate_sparse_gram_row(const Shape& shape) {
    const double entries = (shape.entries_per_row + 2) * static_cast<double>(shape.output_count);
    return 1.25 * entries * entries;
  }
};

inline constexpr CpuCostModel cpu_costs;

}  // namespace gradfit::backend
