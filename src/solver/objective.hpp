#pragma once

#include <memory>
#include <vector>

#include "loss/loss.hpp"
#include "reduction/dataset.hpp"
#include "reduction/operations/hessian_product.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "solver/function.hpp"
#include "solver/parameterization.hpp"

namespace gradfit::solver {

/// The lower limit of `get_gap_scale`, as a fraction of `get_null_loss_scale`. With the default
/// tolerance, predictions are then within 1e-11 standard deviations of an exact fit.
constexpr double min_gap_scale_fraction = 1e-12;

/// The mean squared residual of the null model, which predicts the mean of `target`, or 0 without
/// an intercept.
inline double compute_null_mean_squared_error(const ColumnSummary& target, bool has_intercept) {
  const double offset = has_intercept ? 0 : target.mean;
  return target.standard_deviation * target.standard_deviation + offset * offset;
}

class GroupedHessian;

/// A point and the other sums from the pass that evaluated it. `gradient` excludes the L1 penalty.
struct Evaluation : Point {
  LossEvaluation::Result sums;
  CurvatureKind curvature = CurvatureKind::observed;  ///< Of `sums`, and of Hessian products here.
  /// Replaces `sums.hessian` and `sums.groups`, if the Hessian was summed by level.
  std::shared_ptr<const GroupedHessian> grouped_hessian = {};
  bool allows_single_precision = false;  ///< If set, this point cannot verify convergence.

  /// The Hessian of the loss, without the penalty. Only the lower triangle is valid.
  [[nodiscard]] Eigen::Map<const SquareMatrix> get_loss_hessian() const {
    return {sums.hessian.data(), theta.size(), theta.size()};
  }
};

/// Products of the Hessian H with a matrix of directions V.
struct HessianProducts {
  DenseMatrix hessian_times_directions;  ///< H V
  SquareMatrix gram;                     ///< Vᵀ H V
};

/// A subset of the features plus the intercept, and their parameters for all outputs.
struct FeatureSubset {
  std::vector<std::size_t> feature_indices;  ///< In ascending order.
  std::vector<Index> parameter_indices;
};

/// The mean loss on a dataset plus the penalty, as a function of the scaled parameters θ.
class Objective {
 public:
  Objective(Dataset& dataset, const LossSpec& loss, Parameterization parameterization);

  /// Computes the value and gradient at `theta`, and `extra_sums`, in one pass. Of
  /// `extra_sums.point`, here and below, the loss, scaling and θ are ignored.
  Evaluation evaluate(Vector theta, LossEvaluation extra_sums = {});
  /// Computes only the sums in `spec`, in one pass. An empty `theta` means all zeros.
  LossEvaluation::Result compute_sums(const Vector& theta, LossEvaluation spec);
  /// Computes the mean loss at `theta`, without the penalty, in one pass.
  double compute_loss(const Vector& theta) { return compute_sums(theta, {}).loss; }
  /// Multiplies `directions` by the Hessian H at `point`, including the L2 penalty, in one pass. An
  /// empty `point` means the origin.
  HessianProducts multiply_hessian(const Evaluation& point, const DenseMatrix& directions);
  /// Writes Hv to `product` and returns vᵀHv, for v = `direction`. If `subset` is given, both
  /// vectors cover only its parameters.
  double multiply_hessian(const Evaluation& point, const Vector& direction, Vector& product,
                          const FeatureSubset* subset = nullptr,
                          bool allows_single_precision = false);

  /// The parameters of the intercept-only (null) model.
  [[nodiscard]] Vector compute_null_model() const;
  /// The sum of the weighted row curvatures for each output, under the null model.
  [[nodiscard]] std::vector<double> compute_null_curvatures() const;
  /// The typical magnitude of the loss: the mean squared residual of the null model.
  [[nodiscard]] double get_null_loss_scale() const;
  /// The denominator of the relative gap: `value`, with a lower limit for exact fits, where `value`
  /// is only rounding error.
  [[nodiscard]] double get_gap_scale(double value) const;
  /// An upper bound on the change that `step` causes in any row's margin. It needs no pass.
  [[nodiscard]] double compute_margin_change_bound(const Vector& step) const;
  /// The margin change over which the loss's curvature changes by up to a factor of e.
  [[nodiscard]] double get_curvature_length_scale() const;
  /// The sum of the L1 and L2 penalties at `theta`.
  [[nodiscard]] double compute_penalty(const Vector& theta) const;

  [[nodiscard]] Index size() const { return l2_.size(); }
  [[nodiscard]] Index get_output_count() const {
    return static_cast<Index>(dataset_.get_shape().output_count);
  }
  /// The index of the class with the largest total weight, or 0 for a single output.
  [[nodiscard]] Index find_majority_class() const;
  /// Per parameter, the objective adds ½ l2 θ² + l1 |θ|. Without an L1 penalty, `l1` is empty.
  [[nodiscard]] const Vector& get_l2_weights() const { return l2_; }
  [[nodiscard]] const Vector& get_l1_weights() const { return l1_; }
  [[nodiscard]] const LossSpec& get_loss() const { return loss_; }
  [[nodiscard]] const loss::Traits& get_loss_traits() const { return traits_; }
  [[nodiscard]] bool is_quadratic() const { return traits_.is_quadratic; }
  [[nodiscard]] bool has_l2() const { return has_l2_; }
  [[nodiscard]] bool has_l1() const { return l1_.size() > 0; }
  /// Whether `feature` can vary and has the penalty factor 0.
  [[nodiscard]] bool is_unpenalized(std::size_t feature) const {
    return has_unpenalized_features() &&
           parameterization_.penalty_factors[static_cast<Index>(feature)] == 0 &&
           parameterization_.scaling.scale[feature] != 0;
  }
  /// Those features, in ascending order.
  [[nodiscard]] const std::vector<std::size_t>& get_unpenalized_features() const {
    return unpenalized_features_;
  }
  [[nodiscard]] bool has_unpenalized_features() const { return !unpenalized_features_.empty(); }
  /// Whether the L2 penalty alone makes the objective strictly convex in all coefficients.
  [[nodiscard]] bool has_full_l2() const { return has_l2() && !has_unpenalized_features(); }
  /// Whether separable data would make the optimum infinite.
  [[nodiscard]] bool can_separate() const {
    return !traits_.is_residual_based && !has_l2() && !has_l1();
  }
  /// Whether the columns, which kernels do not scale, are well within the range of a float.
  [[nodiscard]] bool has_single_precision_range() const;
  [[nodiscard]] bool has_intercept() const { return parameterization_.scaling.scale.back() != 0; }
  [[nodiscard]] const ColumnScaling& get_scaling() const { return parameterization_.scaling; }
  [[nodiscard]] const Parameterization& get_parameterization() const { return parameterization_; }
  [[nodiscard]] Dataset& get_dataset() const { return dataset_; }
  [[nodiscard]] const Shape& get_shape() const { return dataset_.get_shape(); }
  [[nodiscard]] ThreadPool& get_thread_pool() const { return dataset_.get_thread_pool(); }
  [[nodiscard]] double get_pass_count() const { return dataset_.get_pass_count(); }
  [[nodiscard]] double estimate_pass() const { return dataset_.estimate_pass(); }
  [[nodiscard]] const CostModel& get_cost_model() const { return dataset_.get_cost_model(); }

  /// Sets `penalty`, and updates the value and gradient of `point` to match.
  void change_penalty(Penalty penalty, Evaluation& point);
  /// Sets the L1 weights to `multiplier` times those of the parameterization, and updates the value
  /// of `point` to match.
  void set_l1_multiplier(double multiplier, Evaluation& point);
  /// Returns the objective of the same data and loss in another `parameterization`.
  [[nodiscard]] Objective with_parameterization(Parameterization parameterization) const {
    return {dataset_, loss_, std::move(parameterization)};
  }
  /// Returns this objective plus Σ l1 |θ| + `linear_term`·θ.
  [[nodiscard]] Objective with_sign_penalty(const Vector& l1, const Vector& linear_term) const;

 private:
  void update_penalty_weights();
  [[nodiscard]] double compute_mean_margin() const;
  HessianProduct::Result compute_products(const Evaluation& point,
                                          std::span<const double> directions,
                                          std::span<const std::size_t> feature_indices = {},
                                          bool allows_single_precision = false);

  Dataset& dataset_;
  LossSpec loss_;
  loss::Traits traits_ = loss::get_traits(loss_);

  Parameterization parameterization_;
  Vector l2_;
  Vector l1_;
  Vector linear_term_;      ///< Empty if there is none.
  Vector class_fractions_;  ///< Only for softmax.
  std::vector<std::size_t> unpenalized_features_;
  bool has_l2_ = false;
};

}  // namespace gradfit::solver
