#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "gradfit/diagnostic.hpp"

namespace gradfit {

/// The sampling uncertainty of one intercept or coefficient, in its original units.
struct Estimate {
  /// An index into `Model::equations()`.
  std::size_t equation = 0;
  /// An index into `Model::features`, or empty for the intercept.
  std::optional<std::size_t> feature = {};
  double standard_error = 0;         ///< The classical, model-based standard error.
  double robust_standard_error = 0;  ///< White's sandwich estimator (HC0).
  /// The 95% confidence interval, and the p-value of the two-sided test against 0. They use
  /// Student's t for the squared loss and otherwise the normal distribution, with the robust
  /// standard error if `Options::robust` is set.
  double low = 0;
  double high = 0;
  double p_value = 0;
};

/// An intercept or a coefficient whose maximum-likelihood estimate is infinite. `equation` and
/// `feature` are as in `Estimate`.
struct InfiniteTerm {
  std::size_t equation = 0;
  std::optional<std::size_t> feature = {};  ///< Empty for the intercept.
  bool is_positive = true;                  ///< Whether the estimate is +∞ instead of −∞.
};

/// The inference results that `Options::stats` requests. A value whose assumptions do not hold is
/// omitted, and `withheld` says why.
struct Statistics {
  /// Ordered by equation, then with the intercept before the features.
  std::vector<Estimate> estimates;
  /// Which values are omitted and why, or empty.
  std::string withheld;
  /// The indices into `Model::features` of the categories' reference levels.
  std::vector<std::size_t> references;

  std::optional<double> degrees_of_freedom;  ///< The residual degrees of freedom.
  std::optional<double> dispersion;
  std::optional<double> deviance;
  std::optional<double> log_likelihood;
  std::optional<double> aic;  ///< Its parameter count excludes the dispersion.

  /// The infinite estimates under quasi-complete separation. The model holds large finite values
  /// for them.
  std::vector<InfiniteTerm> infinite_terms;
  /// The number of rows that those terms predict perfectly, and that the estimates therefore do not
  /// use. Under softmax, the number of rows for which they exclude at least one class.
  std::size_t separated_rows = 0;

  /// `withheld`, which spells options as flags, with options as identifiers. Read it through
  /// `get_diagnostic`, since model files omit it.
  Diagnostic structured_withheld = {};
};

}  // namespace gradfit
