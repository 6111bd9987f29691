#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "core/rows.hpp"
#include "core/thread_pool.hpp"
#include "reduction/column_scaling.hpp"
#include "reduction/shape.hpp"

namespace gradfit::backend {

/// Row indices, with one factor per row and output.
struct WeightedRowIndices {
  std::vector<std::size_t> rows;
  std::vector<double> factors;
};

/// The input matrix and settings of a `Gram`.
struct GramSource {
  Matrix x;
  const ColumnScaling* scaling;  ///< Of the selected features.
  const ColumnMap* column_map;   ///< Null selects all features.
  Shape shape;                   ///< Of the selected features, with one output per factor.
  bool single_precision;
};

/// Accumulates the upper triangle of Σ u uᵀ, where u is the Kronecker product of a scaled row z and
/// its factors.
class Gram {
 public:
  /// The number of rows that one thread multiplies at a time. The three panels that the kernel
  /// reuses then occupy 24 KB and stay in L1.
  static constexpr std::size_t rows_per_block = 128;

  /// Returns the implementation with the lowest estimated cost for `source`.
  static std::unique_ptr<Gram> create(const GramSource& source);
  virtual ~Gram() = default;

  /// Adds `weighted_rows`. If `thread_pool` is not null, its threads divide the entries among them.
  virtual void add_rows(const WeightedRowIndices& weighted_rows, ThreadPool* thread_pool) = 0;
  /// Adds `other`, which must have the same source.
  virtual void merge(const Gram& other) = 0;
  /// Writes the sums in the layout of `LossEvaluation::Result::hessian`.
  virtual void write_upper_triangle(double* triangle) const = 0;
};

}  // namespace gradfit::backend
