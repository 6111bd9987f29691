#pragma once

#include <span>

#include "reduction/dataset.hpp"
#include "solver/equations.hpp"
#include "solver/function.hpp"
#include "solver/objective_spec.hpp"

namespace gradfit::solver {

/// The solver's variables: the column scaling z = (x − shift) × scale, the penalty weights and the
/// statistics of z. Every vector has one entry per column, with the intercept last.
struct Parameterization {
  ColumnScaling scaling;
  Vector penalty_scale;         ///< Converts a parameter θ to the coefficient that is penalized.
  Vector l2;                    ///< The objective adds ½ Σ l2 θ².
  Vector l1;                    ///< The objective adds Σ l1 |θ|. Empty if there is no L1 penalty.
  Vector max_abs;               ///< An upper bound on max |z|.
  Vector mean;                  ///< The mean of z.
  Vector mean_square;           ///< The mean of z².
  Vector density;               ///< The fraction of rows that store the column.
  Vector remaining_shift = {};  ///< For gradient descent: what standardizing would subtract from z.
  std::vector<LevelRange> categories = {};  ///< As in `ObjectiveSpec`.
  Vector penalty_factors = {};              ///< As in `ObjectiveSpec`, with 1 for the intercept.
  double stabilizing_l2 = 0;                ///< As in `ObjectiveSpec`.

  /// Recomputes `l1` and `l2` from `penalty`.
  void set_penalty(Penalty penalty);
  /// Removes `feature` from the optimization and fixes it at `coefficient`, in original units.
  void fix_coefficient(std::size_t feature, double coefficient);

  /// Converts between the scaled parameters `theta` and coefficients in the data's original units.
  [[nodiscard]] Equations to_original_units(const Vector& theta) const;
  [[nodiscard]] Vector to_scaled_units(const Equations& equations) const;
};

/// The parameterization with the given `scaling` and the penalty in `spec`.
Parameterization make_parameterization(ColumnScaling scaling,
                                       std::span<const ColumnSummary> columns,
                                       const ObjectiveSpec& spec);

/// Whether `column` is all zeros, or is constant in a model with an intercept.
bool is_uninformative_column(const ColumnSummary& column, const ObjectiveSpec& spec);

/// Scales every column to a magnitude near 1, accounting for its units, mean and L2 penalty. The
/// scales are powers of two, so they add no rounding error.
Parameterization make_equilibrated_parameterization(Dataset& data,
                                                    std::span<const ColumnSummary> columns,
                                                    const ObjectiveSpec& spec);

/// For gradient descent: the original units, or standardized ones if `spec.standardizes` is set.
/// A sparse column is scaled but not centered.
Parameterization make_first_order_parameterization(std::span<const ColumnSummary> columns,
                                                   const ObjectiveSpec& spec);

/// Scales the columns so that one SGD learning rate suits all of them. `curvature` is the second
/// derivative of the loss.
Parameterization make_stochastic_parameterization(std::span<const ColumnSummary> columns,
                                                  const ColumnSummary& target, double curvature,
                                                  const ObjectiveSpec& spec);

}  // namespace gradfit::solver
