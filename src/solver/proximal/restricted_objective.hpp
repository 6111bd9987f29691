#pragma once

#include <memory>
#include <span>
#include <vector>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// An objective with the coefficients outside a working set fixed at zero. Its passes read only a
/// copy of the set's columns.
class RestrictedObjective {
 public:
  /// Whether the rows of `full` are resident, and passes over the `subset_shape` would save enough
  /// time to justify the copy.
  static bool is_worthwhile(const Objective& full, const Shape& subset_shape);

  /// No reduction may select other columns of `full` during the lifetime of this object.
  RestrictedObjective(Objective& full, FeatureSubset subset);

  Objective& get_objective() { return objective_; }
  /// Returns the entries of `values`, which has one per parameter, that belong to the subset.
  [[nodiscard]] Vector select_parameters(const Vector& values) const {
    return values(subset_.parameter_indices);
  }
  /// Returns the evaluation of the restricted objective that corresponds to `point`, whose support
  /// must be within the subset.
  [[nodiscard]] Evaluation restrict_point(const Evaluation& point) const;
  /// Returns the evaluations of the full objective that correspond to `points`. It takes one pass
  /// for all their gradients.
  std::vector<Evaluation> expand_points(std::vector<Evaluation> points);

 private:
  Objective& full_;
  FeatureSubset subset_;
  std::shared_ptr<Dataset> dataset_;
  Objective objective_;
};

/// As `objective.evaluate(theta, spec)`, but computes the margins from only the columns with a
/// nonzero coefficient if that is cheaper.
Evaluation evaluate_on_support(Objective& objective, const Vector& theta,
                               const LossEvaluation& spec);

/// As `objective.compute_loss(theta)`, but reads only the columns with a nonzero coefficient if
/// that is cheaper.
double compute_loss_on_support(Objective& objective, const Vector& theta);

}  // namespace gradfit::solver
