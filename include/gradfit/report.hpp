#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "gradfit/diagnostic.hpp"
#include "gradfit/equation.hpp"

namespace gradfit {

/// The outcome of a fit. `fit` throws `FitFailure` unless it `is_success`.
enum class Status {
  converged,  ///< The optimum was reached, within the tolerance.
  completed,  ///< Gradient descent ended as configured, possibly short of the optimum.
  diverged,   ///< The learning rate is too large.
  stalled,    ///< The optimum could not be reached or confirmed.
  separable,  ///< No finite optimum exists, as when the classes are linearly separable.
};

/// Returns the enumerator's name. The string has static lifetime.
std::string_view to_string(Status status);

/// Returns whether a fit with this `status` gives a usable model.
inline bool is_success(Status status) {
  return status == Status::converged || status == Status::completed;
}

/// One recorded iterate of a fit.
struct Waypoint {
  std::int64_t step = 0;            ///< The number of steps taken; 0 is the start.
  std::vector<Equation> equations;  ///< As `Model::equations()`.
  std::optional<double> objective;  ///< Empty for a step within an epoch.
};

/// The convergence status and diagnostics of a fit. "Not saved" marks members that model files
/// omit.
struct Report {
  Status status = Status::stalled;
  std::string message;          ///< The cause and a suggested fix, or empty.
  std::int64_t iterations = 0;  ///< Solver iterations, or epochs of stochastic descent.
  double passes = 0;            ///< The rows read, as a multiple of the rows in the data.
  double objective = 0;         ///< The final mean loss plus penalties.
  /// The estimated relative distance of `objective` from the optimum, if it was measured.
  std::optional<double> gap;
  std::size_t rows = 0;                   ///< The number of training rows with a positive weight.
  std::size_t rows_without_target = 0;    ///< A table's rows dropped for a missing target.
  std::size_t rows_without_exposure = 0;  ///< Dropped because exposure and target are 0.
  std::size_t incomplete_rows = 0;        ///< Dropped under `MissingRows::drop`.
  std::string target_note;                ///< How a table's target was interpreted, or empty.
  /// Columns that predict the target almost perfectly by themselves: likely target leakage.
  std::vector<std::string> leaking_columns;

  /// After divergence, the largest stable learning rate. Not saved.
  std::optional<double> stable_rate;
  /// Whether gradient descent was ended by its stopping rule, not its iteration limit. Not saved.
  bool stopped_early = false;
  /// The number of linearly independent features, if the default solver determined it. Not saved.
  std::optional<std::size_t> rank;
  /// With `Options::singular_values`, those of the centred, weighted features, in descending order.
  /// They are computed from XᵀX, so those below 1e-8 of the largest are rounding error. Not saved.
  std::vector<double> singular_values;

  /// Indices into `Model::features`: those that are constant, those that are linearly dependent,
  /// and those that separate the targets so that no finite optimum exists.
  std::vector<std::size_t> constant_features;
  std::vector<std::size_t> collinear_features;
  std::vector<std::size_t> separating_features;

  /// The objective after each step or epoch. Not saved.
  std::vector<double> loss_history;
  /// With `Options::early_stopping`, the validation loss after each step or epoch. Not saved.
  std::vector<double> validation_history;
  /// With `Options::record_path` or `plots`, the first iterates, then iterates at geometrically
  /// increasing intervals, and the last. Not saved.
  std::vector<Waypoint> path;

  /// `message` and `target_note`, which spell options as flags, with options as identifiers. Read
  /// them through `get_diagnostic`, since they may be empty or outdated. Not saved.
  Diagnostic structured_message = {};
  Diagnostic structured_target_note = {};
};

/// The argument of `Monitor::progress`.
struct Progress {
  /// `reading`, `cross_validating`, `fitting` and `predicting` are reported as they advance, and
  /// the other stages when they start.
  enum class Stage {
    reading,           ///< Parsing the rows of a table.
    fitting,           ///< Reported exactly once after each iteration of the final fit.
    encoding,          ///< Inferring column types and converting cells to features.
    initializing,      ///< The work of a solver until its first iteration ends.
    cross_validating,  ///< Fitting each candidate penalty on each fold.
    shrinking,         ///< Estimating the penalties of `Model::shrinkage`.
    inferring,         ///< Computing `Model::statistics`.
    scoring,           ///< Computing metrics.
    predicting,
  };
  Stage stage = Stage::fitting;
  /// The rows read or predicted, or the iterations that the current fit has completed, so far.
  std::int64_t count = 0;
  double objective = 0;  ///< The objective of the current fit, after its first iteration.
  /// The solver's latest estimate of `Report::gap`. Gradient descent has none.
  std::optional<double> gap = {};

  /// While `cross_validating`, the 0-based indices of the current fold and candidate penalty. Of
  /// folds that run in parallel, the first unfinished one is reported. A count is 0 if its index
  /// does not apply.
  std::size_t fold_index = 0;
  std::size_t fold_count = 0;
  std::size_t penalty_index = 0;
  std::size_t penalty_count = 0;
};

/// Optional callbacks for progress and cancellation. Both are called only on the calling thread,
/// and never after the library call returns.
struct Monitor {
  /// Of the updates that other threads make while the calling thread is busy, it gets the latest.
  std::function<void(const Progress&)> progress = {};
  /// Polled often. If it returns true, the call throws `Interrupted`.
  std::function<bool()> interrupted = {};
};

}  // namespace gradfit
