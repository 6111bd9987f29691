#pragma once

#include <cstddef>
#include <vector>

#include "solver/objective.hpp"

namespace gradfit::solver {

/// The features that are unpenalized or have a nonzero coefficient at a point, or whose gradient is
/// near or above their L1 penalty.
class WorkingSetCandidates {
 public:
  /// `diagonal` approximates the diagonal of the centred Hessian.
  WorkingSetCandidates(const Objective& objective, const Evaluation& point, const Vector& diagonal);

  /// The number of features that are unpenalized or have a nonzero coefficient.
  [[nodiscard]] std::size_t get_support_size() const { return support_size_; }
  /// The number of features outside the support whose gradient exceeds `l1_ratio` times their
  /// penalty.
  [[nodiscard]] std::size_t count_above(double l1_ratio) const;
  /// Returns up to `count` features: the support first, then those with the largest KKT violation.
  [[nodiscard]] FeatureSubset select_working_set(std::size_t count) const;
  /// Whether the features outside `subset` account for a significant fraction of the predicted
  /// decrease.
  [[nodiscard]] bool is_working_set_stale(const FeatureSubset& subset) const;
  /// Returns the multiple of the L1 penalty that the gradients of `count` features exceed, but at
  /// least 1.
  [[nodiscard]] double find_l1_multiplier(std::size_t count) const;

 private:
  struct Candidate {
    std::size_t feature;
    double l1_ratio = 0;  ///< |gradient| divided by the L1 penalty.
    /// Scaled excess of |gradient| over the penalty; infinite in the support.
    double kkt_violation;
    double predicted_decrease = 0;  ///< From optimising this feature alone.
  };

  Shape shape_;
  std::size_t support_size_ = 0;
  std::vector<Candidate> candidates_;  ///< In ascending feature order; the last is the intercept.
};

/// Returns the subset of `features`, in ascending order, and the intercept. It has at least one
/// feature if `shape` does.
FeatureSubset make_feature_subset(const Shape& shape, std::vector<std::size_t> features);
FeatureSubset select_all_features(const Shape& shape);

/// Returns the shape of the dataset restricted to the features of `subset`.
Shape compute_subset_shape(const Objective& objective, const FeatureSubset& subset);

}  // namespace gradfit::solver
