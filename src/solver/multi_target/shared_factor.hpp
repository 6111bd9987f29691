#pragma once

#include <memory>

#include "solver/multi_target/multi_target.hpp"
#include "solver/objective.hpp"

/// In least squares all targets have the same Hessian, so they share one factorisation.
namespace gradfit::solver {

/// The targets, with the objective and the column scaling that they share.
struct ScaledTargets : MultiTargetData {
  Data rows;
  Objective& objective;      ///< Of any one target.
  MultiTargetGradient spec;  ///< Holds the column scaling, the targets and their shifts.

  [[nodiscard]] Index get_target_count() const { return std::ssize(summaries); }
};

/// One entry per target.
struct LossesAndGaps {
  Vector losses;
  Vector gaps;  ///< The objective minus its minimum.
};

/// A factorisation that takes Newton steps for all targets at once.
class SharedFactor {
 public:
  virtual ~SharedFactor() = default;

  /// Computes the losses and gaps at `theta`, which has one column per target, or is empty for
  /// zeros.
  virtual LossesAndGaps evaluate(const DenseMatrix& theta) = 0;
  /// Takes the Newton step from the point last evaluated.
  virtual void take_step(DenseMatrix& theta) = 0;

  /// An upper bound on the gap after the first step, as a fraction of the loss at zero.
  double first_step_error = 1;
  std::size_t rank = 0;           ///< The number of linearly independent features.
  AlignedVector<double> hessian;  ///< Of the loss; empty if it was not formed.
};

/// Factors the Hessian, of size columns × columns.
std::unique_ptr<SharedFactor> make_primal_factor(const ScaledTargets& targets);
/// Factors the Gram matrix, of size rows × rows. Returns null if the rows are nearly dependent.
std::unique_ptr<SharedFactor> make_dual_factor(const ScaledTargets& targets, double l2);

}  // namespace gradfit::solver
