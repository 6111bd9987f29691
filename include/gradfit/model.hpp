#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/column.hpp"
#include "gradfit/data.hpp"
#include "gradfit/design.hpp"
#include "gradfit/equation.hpp"
#include "gradfit/metrics.hpp"
#include "gradfit/options.hpp"
#include "gradfit/report.hpp"
#include "gradfit/statistics.hpp"

namespace gradfit {

/// An input column that `Options::keep` copies to the output, with one cell for each row.
struct KeptColumn {
  std::string name;
  std::vector<std::string> cells;
};

/// A model's predictions for a set of rows. Members that do not apply are empty.
struct Predictions {
  std::vector<double> values;         ///< Regression: the predicted mean of each row.
  std::vector<std::size_t> classes;   ///< Classification: each row's index into `Model::labels`.
  std::vector<double> probabilities;  ///< Logistic loss: a row-major rows × labels matrix.

  std::vector<KeptColumn> kept = {};  ///< For a table, the columns in `Options::keep`.
  /// For a table, human-readable warnings about values unlike the training data, such as unseen
  /// levels. Show them to the user.
  std::vector<std::string> notes = {};
};

/// An L2 penalty that the default fit on a table estimated for a group of coefficients.
struct Shrinkage {
  /// The name of the term whose features form the group. Empty for the group of all other features.
  /// A smooth term by levels may have one group per level.
  std::optional<std::string> column;
  double l2 = 0;  ///< In the units of `Options::l2`.
  /// The group's contribution to the trace of the hat matrix, from 0 to its number of coefficients.
  double effective_parameters = 0;
};

/// The opaque data from which `plots_of` draws: sampled rows, and the objective around the path.
struct Survey;

/// A fitted model. For regression and two classes, the inherited `coefficients` and `intercept` are
/// its only equation. For more classes they are unused, and `class_equations` has one for each.
///
/// A model is a copyable value that does not refer to its training data. Its const member functions
/// may be called concurrently.
struct Model : Equation {
  std::vector<std::string> features;  ///< The name of each feature, in coefficient order.
  /// For a model fitted on a table, its columns. Without a formula, each has the next
  /// `Column::feature_count()` features. Empty for arrays and LIBSVM files.
  std::vector<Column> columns;
  DesignInfo design;  ///< How `columns` give `features`. It has no terms if there are no columns.
  std::optional<NumberStyle> number_style;  ///< Empty if it is the default `NumberStyle`.
  /// `Column::format_examples` of the offset and exposure columns that have any, by name.
  std::map<std::string, std::vector<std::string>> offset_format_examples;
  /// The class labels, or empty for regression. Of two classes, the positive one is last.
  std::vector<std::string> labels;
  /// With more than two classes, one equation for each label. The probabilities are the softmax of
  /// their margins.
  std::vector<Equation> class_equations;

  Options options;               ///< The options of the fit, with the defaults that it resolved.
  Report report;                 ///< The convergence status and diagnostics.
  std::optional<Metrics> train;  ///< The metrics on the training rows, if computed.
  std::optional<Metrics> test;   ///< The metrics on the held-out rows, if any.
  std::optional<CrossValidation> cross_validation;  ///< Set if it selected the penalty.
  std::optional<Statistics> statistics;             ///< Set with `Options::stats`.
  /// If not empty, the fit used these penalties, and `options.l2` is empty.
  std::vector<Shrinkage> shrinkage;
  /// With `Options::group` or `Options::split_by`, which rows were held out, as the summary says.
  std::string split_description;
  std::optional<Checkpoint> checkpoint;  ///< Set after stochastic gradient descent.
  /// The plot data for `plots_of`. It is null unless set by `Options::plots`, `surveyed` or
  /// `survey_table`. It is immutable, shared by copies of the model, and not saved.
  std::shared_ptr<const Survey> survey;

  [[nodiscard]] bool is_classifier() const { return !labels.empty(); }
  /// Returns whether the model was fitted with an offset or an exposure.
  [[nodiscard]] bool has_offsets() const {
    return options.offset || options.exposure || !design.offset.empty();
  }

  /// Returns the model's only equation, or `class_equations`. The span refers to this object.
  [[nodiscard]] std::span<const Equation> equations() const {
    if (class_equations.empty()) return {static_cast<const Equation*>(this), 1};
    return class_equations;
  }
  /// Stores a single equation in `coefficients` and `intercept`, or several in `class_equations`,
  /// and clears the other. Does not check them against `features` or `labels`.
  void set_equations(std::vector<Equation> equations);

  // The next five functions take a matrix with one column for each of `features`, in order. For a
  // raw table, use `predict_table` or `score_table` instead. They throw `Error` if the matrix is
  // invalid or has another number of columns. A `thread_count` of 0 means all available cores.

  /// Returns the margins, without offsets, as a row-major rows × `equations()` matrix.
  [[nodiscard]] std::vector<double> margins(const Matrix& x, std::size_t thread_count = 0) const;
  /// Predicts each row of `x`. The predicted class is the one with the largest margin; of two
  /// classes, the positive one if the margin is >= 0. Throws `Error` if `has_offsets()` or a
  /// predicted mean overflows.
  [[nodiscard]] Predictions predict(const Matrix& x, std::size_t thread_count = 0) const;
  /// As above, but adds `offsets[i]` to the margin of row i. For an exposure, give its logarithm.
  /// Throws `Error` unless there is one offset for each row, or none for a model without offsets. A
  /// model of more than two classes accepts none.
  [[nodiscard]] Predictions predict(const Matrix& x, std::span<const double> offsets,
                                    std::size_t thread_count = 0) const;
  /// Computes the metrics on `data`, which needs offsets if `has_offsets()`. For a classifier,
  /// `data.y` holds the labels if all of them are numbers, and otherwise indices into `labels`.
  /// Throws `Error` if `data` is invalid or a target is not a class.
  [[nodiscard]] Metrics score(const Data& data, std::size_t thread_count = 0) const;
  /// Returns a copy whose plot data, `survey`, is computed from `data`, given as for `score`.
  [[nodiscard]] Model surveyed(const Data& data, std::size_t thread_count = 0) const;

  /// Serializes the model in the format of docs/files.md. Members marked "not saved" are omitted.
  /// Throws `Error` if a feature name or label is duplicated or not UTF-8.
  [[nodiscard]] std::string to_json() const;
  /// Parses the output of `to_json`. Throws `Error` if `text` is not a valid model, or has a newer
  /// format version than this library reads.
  static Model from_json(std::string_view text);
  /// Writes `to_json()` to `path` atomically, as `write_file` does. Throws `Error` on failure, and
  /// an existing file is then unchanged.
  void save(const std::filesystem::path& path) const;
  /// Reads a file written by `save`. Throws `Error` if it cannot be opened or `from_json` rejects
  /// it.
  static Model load(const std::filesystem::path& path);
};

/// As `Model::margins`, for `equations` whose coefficients the caller owns. Each must have one
/// coefficient for each column of `x`.
std::vector<double> margins_of(const Matrix& x, std::span<const EquationView> equations,
                               std::size_t thread_count = 0);

}  // namespace gradfit
