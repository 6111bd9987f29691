#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "gradfit/checkpoint.hpp"
#include "gradfit/cross_validation.hpp"

namespace gradfit {

/// The loss function; docs/methods.md has the formulas. `logistic` is softmax cross-entropy for
/// more than two classes. `poisson`, `gamma` and `tweedie` use a log link. The losses after `huber`
/// require stochastic descent.
enum class Loss {
  squared,
  logistic,
  poisson,
  gamma,
  tweedie,
  huber,
  hinge,
  perceptron,
  squared_hinge,
  modified_huber,
  epsilon_insensitive,
  squared_epsilon_insensitive
};

/// The optimization method.
enum class Solver {
  automatic,  ///< Finds the optimum without tuning, by Newton and quasi-Newton methods.
  gd,         ///< Batch gradient descent, or mini-batch with `Options::batch_size`.
  sgd,        ///< Stochastic gradient descent.
};

/// The learning rate at step t, counted from 0.
enum class Schedule {
  constant,       ///< `learning_rate`.
  inverse_time,   ///< `t0` / (t + `t1`).
  inverse_power,  ///< `learning_rate` / (t + 1)^`power`.
  adaptive,       ///< Reduced whenever the loss plateaus. Stochastic descent only.
};

/// How stochastic descent selects rows: a new permutation in each epoch, uniformly with
/// replacement, or in the given order.
enum class Sampling { shuffle, replacement, in_order };
/// The initial parameters of gradient descent: 0, or uniform on [0, 1).
enum class Init { zeros, uniform };
/// `balanced` rescales the row weights so that each class has the same total weight.
enum class ClassWeight { none, balanced };
/// Whether a fit imputes the missing feature values of a table's row, or drops the row.
enum class MissingRows { impute, drop };
/// The order of the year, month and day in a date such as 01/02/03.
enum class DateOrder { ymd, dmy, mdy };
/// The processor that runs the passes over the rows of a fit. docs/gpu.md describes `cuda`.
enum class Device { cpu, cuda };
/// Which penalty cross-validation selects: the one with the least mean loss, or the strongest whose
/// mean loss is within one standard error of that.
enum class CvRule { min, one_standard_error };

/// As `Options::l1` or `Options::l2`, selects that penalty by cross-validation. Its text form is
/// `cv`.
inline constexpr double cross_validated = -std::numeric_limits<double>::infinity();

/// The options of fitting and of reading tables. An empty member takes its default, which may
/// depend on the data. `Model::options` has the resolved values.
///
/// A fit throws `Error` if a value is out of range, options conflict, or an option does not apply
/// to the loss or solver. Members marked "not saved" are omitted from model files.
struct Options {
  // The model and its objective.

  /// Default: `logistic` for a text or two-valued target, and otherwise `squared`.
  std::optional<Loss> loss = {};
  /// Default: `automatic`.
  std::optional<Solver> solver = {};
  /// Adds `l2`/2 × ‖coefficients‖² to the mean loss. It is >= 0, or `cross_validated`. Default: 0
  /// with `stats`, `gd` or `sgd`. Otherwise it is 1 / max(rows, sum of weights) for a classifier,
  /// and 0 for regression, unless a fit on a table would overfit and estimates `Model::shrinkage`.
  std::optional<double> l2 = {};
  /// Whether penalties and gradient steps apply to standardized features. The coefficients are
  /// always returned in the original units. Default: true, except for sparse arrays and LIBSVM
  /// files.
  std::optional<bool> standardize = {};
  /// Whether to fit an intercept, which is not penalized. Default: true.
  std::optional<bool> intercept = {};
  /// For classifiers only. Default: `none`.
  std::optional<ClassWeight> class_weight = {};
  /// The label of the positive one of two classes. Default: the last in sorted order.
  std::optional<std::string> event = {};
  /// The maximum number of iterations or epochs, > 0. Default: 10,000 for batch gradient descent,
  /// and otherwise 1,000.
  std::optional<std::int64_t> max_iter = {};
  /// The tolerance, >= 0. For `automatic`, the relative gap to reach (default 1e-10). For `gd` and
  /// `sgd`, the minimum change of the loss that counts as progress.
  std::optional<double> tol = {};
  /// The fraction of rows, in (0, 1), to hold out for `Model::test`, stratified by class. Default:
  /// none.
  std::optional<double> test_size = {};
  /// Seeds splits, shuffles and random starts. It is >= 0. Default: 0.
  std::optional<std::int64_t> seed = {};
  /// The number of cross-validation folds, >= 2. Default: 5, or the number of rows if fewer.
  std::optional<std::int64_t> folds = {};
  /// Default: `min`.
  std::optional<CvRule> cv_rule = {};
  /// Multiplies the L1 and L2 penalties of a term or feature. Each entry is `NAME=NUMBER`, and 0
  /// leaves it unpenalized. Default: 1.
  std::vector<std::string> penalty_factor = {};
  /// For `Loss::tweedie`, the power p in variance ∝ mean^p: 1 is Poisson and 2 is gamma.
  /// Default: 1.5.
  std::optional<double> tweedie_power = {};
  /// Whether to constrain all coefficients to be >= 0. Default: false.
  std::optional<bool> positive = {};
  /// Lower bounds of the coefficients, in the original units. Each entry is `NUMBER` for all
  /// features, or `FEATURE=NUMBER`, which takes precedence. Bounds, including `positive`, require
  /// `Solver::automatic` and at most two classes.
  std::vector<std::string> lower = {};
  /// Upper bounds, in the format of `lower`.
  std::vector<std::string> upper = {};

  // Statistical inference, which requires `Solver::automatic`.

  /// Whether to compute `Model::statistics`. Default: false.
  std::optional<bool> stats = {};
  /// Whether intervals and p-values use the robust standard errors. Requires `stats`. Default:
  /// false.
  std::optional<bool> robust = {};
  /// The reference levels of a table's categories, each as `COLUMN=LEVEL`. Default: the most
  /// frequent level.
  std::vector<std::string> reference = {};

  // Gradient descent: these require `Solver::gd` or `Solver::sgd`.

  /// The initial learning rate, > 0. Cannot be combined with `t0`. Default: a stable rate computed
  /// from the data.
  std::optional<double> learning_rate = {};
  /// Default: the schedule that `t0`, `t1` or `power` selects; else `constant` for batch descent or
  /// a given `learning_rate`; else `adaptive`, or `inverse_time` for a short or fixed-length run.
  std::optional<Schedule> schedule = {};
  /// The numerator of `Schedule::inverse_time`, > 0. Default: the learning rate × `t1`.
  std::optional<double> t0 = {};
  /// The step offset of `Schedule::inverse_time`, > 0. Default: 50 if `t0` is set, and otherwise
  /// 1/50 of the number of steps, but at least 1.
  std::optional<double> t1 = {};
  /// The exponent of `Schedule::inverse_power`, >= 0. Default: 0.25.
  std::optional<double> power = {};
  /// The fraction of the previous step added to each step, in [0, 1). Default: 0.
  std::optional<double> momentum = {};
  /// The number of rows in each step, > 0. Default: all for `gd`, and 1 for `sgd`.
  std::optional<std::int64_t> batch_size = {};
  /// A fixed number of steps, > 0, which may be less than one epoch. Default: none.
  std::optional<std::int64_t> steps = {};
  /// Cannot be combined with `start`. Default: `zeros`.
  std::optional<Init> init = {};
  /// Stops after this many epochs without progress, > 0. Batch descent also requires
  /// `early_stopping`. Default: 5.
  std::optional<std::int64_t> n_iter_no_change = {};
  /// Whether to measure progress on held-out validation rows, and return the best epoch. Default:
  /// false.
  std::optional<bool> early_stopping = {};
  /// The fraction of rows, in (0, 1), to hold out for `early_stopping`. Default: 0.1.
  std::optional<double> validation_size = {};

  /// For stochastic descent. Default: `replacement` with `Schedule::inverse_time` unless
  /// `self_tuning` is set, and otherwise `shuffle`.
  std::optional<Sampling> sampling = {};
  /// For any solver, adds `l1` × ‖coefficients‖₁ to the mean loss. It is >= 0, or
  /// `cross_validated`. Default: 0.
  std::optional<double> l1 = {};
  /// The residual threshold of the Huber and epsilon-insensitive losses, in the target's units.
  /// Default: 0.1 for stochastic descent, and otherwise 1.345 robust standard deviations.
  std::optional<double> epsilon = {};
  /// For stochastic descent, returns the mean of the iterates from this step on, > 0. Default: no
  /// averaging.
  std::optional<std::int64_t> average = {};
  /// For stochastic descent, whether to select the scaling and learning rates automatically, treat
  /// `tol` as a fraction of the loss, and let the default solver finish a run that stops short of
  /// the optimum. Cannot be combined with the rate and schedule options. Default: false.
  std::optional<bool> self_tuning = {};

  // The roles and types of a table's columns.

  /// The response and the terms, such as `y ~ bs(age, df=6) + fuel * log(power) | firm`; see
  /// docs/formulas.md. Default: one term for each column.
  std::optional<std::string> formula = {};
  /// The column to predict. Default: the last.
  std::optional<std::string> target = {};
  /// A column of row weights. Default: none.
  std::optional<std::string> weight = {};
  /// A column that is added to the margin. Default: none.
  std::optional<std::string> offset = {};
  /// Under a log link, a column that multiplies the predicted mean. Default: none.
  std::optional<std::string> exposure = {};
  /// A column whose equal values, such as a customer's, keep their rows in one split and one fold.
  std::optional<std::string> group = {};
  /// A numeric or date column whose largest values are held out, for testing and in each fold.
  std::optional<std::string> split_by = {};
  /// The only columns to use as features. Default: all that have no other role.
  std::vector<std::string> features = {};
  /// Columns to exclude.
  std::vector<std::string> ignore = {};
  /// Columns to treat as categories, whatever their values.
  std::vector<std::string> categorical = {};
  /// Columns to treat as numbers, even if they resemble codes, identifiers or missing-value
  /// markers.
  std::vector<std::string> numeric = {};
  /// Strings, numbers or dates that denote a missing value, besides an empty cell, `NA`, `NaN`,
  /// `null` and `?`. Each is `VALUE` for all columns, or `COLUMN=VALUE`.
  std::vector<std::string> missing = {};
  /// Default: `drop` with `stats`, and otherwise `impute`.
  std::optional<MissingRows> missing_rows = {};

  // The file format. By default it is detected.

  /// The field separator: `,`, `;`, `|`, `tab` or `space`.
  std::optional<std::string> separator = {};
  /// The decimal separator: `.` or `,`.
  std::optional<std::string> decimal = {};
  /// Whether the first row holds the column names.
  std::optional<bool> header = {};
  /// The character encoding, such as `windows-1252`. Default: that of a byte-order mark, or UTF-8.
  std::optional<std::string> encoding = {};
  /// The field order of ambiguous dates.
  std::optional<DateOrder> date_order = {};
  /// The sheet of a workbook that the caller converts; see `Source::converted_from`. It is an error
  /// for other sources.
  std::optional<std::string> sheet = {};

  /// For prediction only, input columns to copy to `Predictions::kept`.
  std::vector<std::string> keep = {};

  /// The number of threads, > 0. It does not affect the result. Default: all available cores.
  std::optional<std::int64_t> threads = {};
  /// The memory budget, such as `500MB` or `2GB`, at least 1 MB. A larger table is streamed through
  /// a temporary file. Default: 3/4 of the free memory.
  std::optional<std::string> memory = {};
  /// For fitting only. `cuda` needs a build with `GRADFIT_CUDA`, and dense features. Default:
  /// `cpu`.
  std::optional<Device> device = {};

  // The remaining members are not in `option_table()`, and are not saved.

  /// The initial parameters, in the original units: the intercept, then the coefficients. For more
  /// than two classes, those of each class in turn.
  std::vector<double> start = {};
  /// Continues stochastic descent for one epoch on the given rows, from the checkpoint of the model
  /// whose parameters are `start`. Requires `standardize = false`, and `learning_rate`, `t0` or
  /// `self_tuning`. Cannot be combined with `max_iter`, `steps`, `momentum` or `early_stopping`.
  std::optional<Checkpoint> resume = {};
  /// The penalties and folds of cross-validation, instead of the generated ones.
  CrossValidationPlan plan = {};
  /// Whether to compute `Report::singular_values`, for least squares with up to 512 features.
  bool singular_values = false;
  /// Whether to record `Report::path`.
  bool record_path = false;
  /// Whether to record `Report::path` and compute `Model::survey`, from which plots are drawn.
  bool plots = false;
};

/// The section of the command's help that lists an option.
enum class OptionGroup {
  model,
  inference,
  textbook,    ///< Gradient descent: `Solver::gd` and `Solver::sgd`.
  stochastic,  ///< Stochastic descent only.
  columns,     ///< The roles and types of a table's columns.
  reading,     ///< The file format.
  predicting,
  machine  ///< Threads and memory.
};
/// Which alternative of `OptionValue` an option has, in the same order. Enumerations are `text`.
enum class OptionType { flag, integer, number, text, list };

/// The value of an option that is accessed by name. `std::monostate` means that it is not set.
using OptionValue =
    std::variant<std::monostate, bool, std::int64_t, double, std::string, std::vector<std::string>>;

/// The description of one member of `Options`. Its strings have static lifetime.
struct OptionInfo {
  std::string_view name;  ///< The member's name.
  OptionGroup group;
  OptionType type;
  std::string_view placeholder;  ///< The value's name in help, or its choices joined by `|`.
  std::string_view help;         ///< The meaning and the default.
};

/// Returns whether the option also applies to the tables that a model predicts or scores.
inline bool is_about_reading(const OptionInfo& info) {
  return info.group == OptionGroup::reading ||
         (info.group == OptionGroup::machine && info.name != "device") || info.name == "missing";
}

/// Returns every option that can be accessed by name. The span has static lifetime.
std::span<const OptionInfo> option_table();
/// Returns the option `name`. An enumerator is returned as its text form, and `cross_validated` as
/// `cv`. Throws `Error` if `name` is not in `option_table()`.
OptionValue get_option(const Options& options, std::string_view name);

/// Sets the option `name` from a value of its type or, unless it is a list, from a string to parse.
/// `std::monostate` clears it. Throws `Error` if `name` is unknown, or if `value` has the wrong
/// type or is out of range. Does not check for conflicts between options.
void set_option(Options& options, std::string_view name, const OptionValue& value);

/// Returns the command-line flag of the option `name`, such as `--max-iter` for `max_iter`.
std::string flag_of(std::string_view name);

/// These return the text form that `set_option` accepts, such as `squared-hinge` or `auto`. The
/// string has static lifetime.
std::string_view to_string(Loss loss);
std::string_view to_string(Solver solver);
std::string_view to_string(DateOrder order);

}  // namespace gradfit
