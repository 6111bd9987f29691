#pragma once

#include <cstddef>

#include "reduction/dataset.hpp"
#include "solver/function.hpp"
#include "solver/objective_spec.hpp"
#include "solver/wide/blocked_matrix.hpp"

namespace gradfit::solver {

/// The L2 penalty along a line, as a function of the step length t: value + slope t + ½ curvature
/// t².
struct PenaltyOnLine {
  double value = 0;
  double slope = 0;
  double curvature = 0;
};

/// The margins and loss derivatives of all rows at the current coefficients. Given the margins of a
/// direction, it minimizes over the step length and the intercept without reading X.
class MarginSearch {
 public:
  /// Sums over the rows, of the weighted derivative d, curvature c and direction's margin q.
  struct Sums {
    void merge(const Sums& other);

    double loss = 0;
    double derivative = 0;     ///< Σ d
    double curvature = 0;      ///< Σ c
    double slope = 0;          ///< Σ d q
    double first_moment = 0;   ///< Σ c q
    double second_moment = 0;  ///< Σ c q²
  };

  /// Starts at coefficients of 0, with the best intercept. `matrix` is a copy of the features of
  /// `dataset`, which must be resident.
  MarginSearch(Dataset& dataset, const BlockedMatrix& matrix, const ObjectiveSpec& spec);

  /// Moves to the minimum along `direction`, which has one value per column of the matrix, and
  /// returns the step length.
  double minimize_along(const double* direction, const PenaltyOnLine& penalty);

  [[nodiscard]] const Sums& get_sums() const { return sums_; }
  [[nodiscard]] double get_intercept() const { return scaling_.target_shift + intercept_; }
  [[nodiscard]] const Vector& get_derivatives() const { return derivatives_; }
  [[nodiscard]] const Vector& get_curvatures() const { return curvatures_; }

 private:
  /// Runs Newton's method on `length_` and `intercept_`.
  void run_newton(const PenaltyOnLine& penalty);
  /// Evaluates the rows at `length_` and `intercept_`.
  void evaluate_rows();
  /// Returns the sums of `rows` that involve the direction.
  [[nodiscard]] Sums sum_direction(RowRange rows) const;

  const Backend& backend_;
  ThreadPool& thread_pool_;
  Data data_;
  const BlockedMatrix& matrix_;
  const ObjectiveSpec& spec_;
  ColumnScaling scaling_;

  Vector margins_;  ///< At a step length of 0, without the intercept and the offsets.
  Vector direction_margins_;
  Vector derivatives_;
  Vector curvatures_;
  double length_ = 0;
  double intercept_ = 0;
  Sums sums_;
};

}  // namespace gradfit::solver
