#pragma once

#include <optional>
#include <span>
#include <vector>

namespace gradfit {

/// A linear predictor: margin = `intercept` + Σ `coefficients[j]` × feature j. The coefficients are
/// in the original units of the data, even if the fit standardized the features.
struct Equation {
  std::vector<double> coefficients;  ///< One for each feature.
  double intercept = 0;
  /// The low-order part of the intercept, which rounding `intercept` to a double lost. It is set
  /// only if features have such large means that accurate predictions need it.
  std::optional<double> intercept_remainder = {};
};

/// An `Equation` that does not own its coefficients. They must outlive every use of the view.
struct EquationView {
  std::span<const double> coefficients;
  double intercept = 0;
  std::optional<double> intercept_remainder = {};
};

}  // namespace gradfit
