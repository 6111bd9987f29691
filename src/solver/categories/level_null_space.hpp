#pragma once

#include <functional>
#include <vector>

#include "solver/newton/least_norm.hpp"
#include "solver/objective.hpp"

namespace gradfit::solver {

class LevelSystem;

/// The changes of the levels' parameters that change no prediction.
///
/// If the rows connect some levels of two categories with no others, a constant can move from the
/// first category to the second in that component. With two categories these are all such changes.
/// More can have others, such as age + cohort − period, which random probes find.
struct LevelNullSpace {
  LevelNullSpace() = default;
  LevelNullSpace(const GroupedHessian& hessian, LevelSystem& system, const Vector& l2_weights);

  [[nodiscard]] std::size_t get_dimension() const {
    return component_count + static_cast<std::size_t>(probed_vectors.cols());
  }
  /// Like `project_to_least_norm`, for this space together with `other_vectors`.
  [[nodiscard]] Collinearity find_collinearity(const Parameterization& parameterization,
                                               const DenseMatrix& other_vectors,
                                               const Vector& theta) const;

  std::size_t component_count = 0;
  /// For each parameter, whether the vector of some component changes it. Empty if none does.
  std::vector<bool> is_in_component;
  /// Subtracts from a parameter vector its projection on the components, in original units.
  std::function<void(Eigen::Ref<Vector>)> remove_components;
  DenseMatrix probed_vectors;  ///< In scaled units.
  bool is_complete = true;     ///< False if the probes reached their limit.
};

}  // namespace gradfit::solver
