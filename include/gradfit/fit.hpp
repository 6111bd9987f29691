#pragma once

#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "gradfit/data.hpp"
#include "gradfit/model.hpp"
#include "gradfit/options.hpp"
#include "gradfit/report.hpp"

namespace gradfit {

/// Thrown when a fit ends with `Status::diverged`, `stalled` or `separable`. `what()` is the status
/// followed by `Report::message`.
class FitFailure : public std::runtime_error {
 public:
  explicit FitFailure(Model last)
      : std::runtime_error(std::string(to_string(last.report.status)) + ": " + last.report.message),
        last_(std::make_shared<const Model>(std::move(last))) {}

  /// Returns the model at the last iterate, with its report. It is not the optimum. The reference
  /// is valid while this exception or a copy of it exists.
  [[nodiscard]] const Model& last() const { return *last_; }

 private:
  std::shared_ptr<const Model> last_;
};

/// The names that the model and error messages use for features and classes.
struct Names {
  /// One for each column of `Data::x`, or empty for `1`, `2`, …
  std::vector<std::string> features = {};
  /// The class labels. If not empty, the model is a classifier and each target in `Data::y` is a
  /// 0-based index into this list.
  std::vector<std::string> labels = {};
};

/// Fits a model to `data` by minimizing the objective that `options` defines. By default the loss
/// is logistic if there are `names.labels` or exactly two distinct targets, and squared otherwise.
///
/// The result keeps no reference to the arguments. Its status is `converged`, or possibly
/// `completed` under `Solver::gd` and `Solver::sgd`. `Model::train` is set only with
/// `options.test_size` or `options.plots`.
///
/// Throws `Error` for invalid `data`, `options` or `names`, `FitFailure` if the fit diverges,
/// stalls or has no finite optimum, and `Interrupted` if `monitor` cancels it.
Model fit(const Data& data, const Options& options = {}, Names names = {},
          const Monitor& monitor = {});

/// The fit to one target of `fit_targets`. `report.passes` and the report's lists of features may
/// be left empty.
struct TargetFit : Equation {
  Report report;
};

/// Fits least squares to each column of `y`, sharing one factorization of `x` where possible.
/// Returns one result for each column. `y` must be a dense matrix of doubles with the rows of `x`.
/// `weights` is as in `Data`.
///
/// `options` may set only `l2` (default 0), `standardize`, `intercept`, `tol`, `max_iter`,
/// `threads` and `singular_values`, which are reported with the first target.
///
/// Never throws `FitFailure`, so check each `report.status`. Throws `Error` for invalid input or
/// other options, and `Interrupted` if `monitor` cancels the call.
std::vector<TargetFit> fit_targets(const Matrix& x, const Matrix& y,
                                   std::span<const double> weights = {},
                                   const Options& options = {}, const Monitor& monitor = {});

}  // namespace gradfit
