#pragma once

#include <span>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// A square matrix of this size takes 300 MB, and about a second to factor.
constexpr std::size_t max_factored_parameter_count = 6144;

/// With a smaller sample, a step would reduce the gap by less than a factor of 10.
constexpr double hessian_rows_per_parameter = 20;

/// Whether a Hessian is summed by the levels of its categories, and how `LevelElimination` solves
/// it.
enum class Grouping { none, inexact, exact };

/// The row sampling fraction and the precision with which a Hessian is summed.
struct HessianApproximation {
  double row_fraction = 1;
  bool single_precision = false;
  Grouping grouping = Grouping::none;  ///< Unless `none`, it uses all rows in double precision.

  /// A sample of `min_rows_per_parameter` rows per parameter, or as many as `cycle_budget` CPU
  /// cycles allow if that is more.
  static HessianApproximation make_sampled(const CostModel& costs, const Shape& shape,
                                           double min_rows_per_parameter, double cycle_budget,
                                           bool allows_single_precision);

  bool operator==(const HessianApproximation&) const = default;
  [[nodiscard]] bool is_exact() const {
    return row_fraction == 1 && !single_precision && grouping != Grouping::inexact;
  }
  /// The next level: 4 times the rows, which halves the sampling error, or double precision once
  /// all rows are used.
  [[nodiscard]] HessianApproximation make_more_accurate() const;
  /// The cost of summing and factoring the Hessian, in CPU cycles.
  [[nodiscard]] double estimate_cost(const CostModel& costs, const Shape& shape) const;
  /// The spec that sums this Hessian. `curvatures` is a recent total row curvature per output.
  /// If `is_block_diagonal`, each class's block samples `row_fraction` of the rows.
  [[nodiscard]] LossEvaluation make_evaluation_spec(const Objective& objective,
                                                    std::span<const double> curvatures,
                                                    bool is_block_diagonal = false) const;
};

}  // namespace gradfit::solver
