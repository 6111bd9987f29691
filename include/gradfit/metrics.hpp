#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace gradfit {

/// The goodness of fit of a model on a set of rows. Every metric uses the row weights.
struct Metrics {
  /// One named metric.
  struct Entry {
    std::string name;
    double value = 0;  ///< NaN if undefined, such as the AUC of rows of a single class.
  };

  std::size_t rows = 0;  ///< The number of rows scored.
  /// Regression: `r2`, `mse`, `mae` and, under a log link, the mean `deviance` and `d2`, the
  /// fraction of deviance explained. Classification: `accuracy`, `auc` and, for the logistic loss,
  /// `log_loss` and `brier`. With more than two classes, `auc` is the mean of the one-vs-rest AUCs.
  std::vector<Entry> entries;
  /// `confusion[actual][predicted]` is a sum of row weights. The indices are into `Model::labels`.
  /// Empty for regression.
  std::vector<std::vector<double>> confusion;
  /// For a table, human-readable warnings about dropped rows and values unlike the training data.
  /// Not saved in model files.
  std::vector<std::string> notes = {};

  /// Returns the value of the entry `name`. Throws `Error` if there is none.
  double operator[](std::string_view name) const;
};

}  // namespace gradfit
