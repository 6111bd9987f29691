#include "fit/fit_plan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/fail.hpp"
#include "loss/loss.hpp"
#include "model/classes.hpp"
#include "options/options.hpp"
#include "table/columns/levels.hpp"

namespace gradfit::model {
namespace {

/// Between Poisson and gamma; typical of insurance claims.
constexpr double default_tweedie_power = 1.5;
/// Enough for digits, letters and common topic classification sets.
constexpr std::size_t max_integer_class_count = 30;
constexpr double default_validation_size = 0.1;  // As in scikit-learn.

/// Returns `options.loss` if set. Otherwise infers logistic for labels or two distinct values, and
/// else squared.
Loss choose_loss(const TargetSummary& target_summary, const Options& options, bool has_labels) {
  if (options.loss || has_labels || options.event) return options.loss.value_or(Loss::logistic);
  if (target_summary.classes.size() == 1) {
    fail(
        "{} has only one class or value, {}; add other rows, choose another column with "
        "@target, or add @loss(squared) to fit the constant",
        describe_target(options), target_summary.classes[0].value);
  }
  return target_summary.classes.size() == 2 ? Loss::logistic : Loss::squared;
}

/// Whether the targets are consecutive integers from 0 or 1 with several rows each, which are as
/// likely to be class indices as continuous values.
bool has_class_like_values(const TargetSummary& target_summary) {
  constexpr std::size_t min_rows_per_class = 5;
  const std::size_t value_count = target_summary.classes.size();
  const double first = target_summary.classes.front().value;
  if (value_count > max_integer_class_count ||
      target_summary.row_count < min_rows_per_class * value_count || (first != 0 && first != 1))
    return false;
  return std::ranges::all_of(target_summary.classes, [&](const TargetSummary::Class& entry) {
    return entry.value == std::round(entry.value) &&
           entry.value < first + static_cast<double>(value_count);
  });
}

/// Fills in the loss-specific defaults. Throws `Error` for an option that the loss does not
/// support.
void resolve_loss_options(Options& options) {
  constexpr double default_epsilon = 0.1;  // As in scikit-learn.
  const Loss kind = options.loss.value();
  const loss::Traits traits = loss::get_traits(options);
  if (!traits.is_smooth && !is_stochastic(options))
    fail("@loss({}) requires stochastic gradient descent; add @solver(sgd)", to_string(kind));
  if (traits.has_epsilon && is_stochastic(options))
    options.epsilon = options.epsilon.value_or(default_epsilon);
  if (options.epsilon && !traits.has_epsilon)
    fail("@loss({}) has no @epsilon; drop it", to_string(kind));
  if (options.epsilon == 0 && !is_stochastic(options))
    fail("@epsilon must be greater than 0 for this loss, got 0; increase it, or drop it");
  if (kind == Loss::tweedie)
    options.tweedie_power = options.tweedie_power.value_or(default_tweedie_power);
  if (options.tweedie_power && kind != Loss::tweedie)
    fail("@tweedie_power has no effect alone; add @loss(tweedie)");
  if (options.exposure && !traits.has_log_link) {
    fail(
        "@exposure multiplies a mean under a log link; add @loss(poisson), gamma or tweedie, or "
        "use @offset");
  }
  if (options.class_weight == ClassWeight::balanced && !traits.is_classification)
    fail("@class_weight needs classes, but the loss is for a continuous target; drop it");
}

/// Sets `model.labels` from the distinct values of a numeric target.
void assign_class_labels(const TargetSummary& target_summary, Model& model) {
  const auto is_non_integer = [](const TargetSummary::Class& entry) {
    return entry.value != std::round(entry.value);
  };
  const auto non_integer = std::ranges::find_if(target_summary.classes, is_non_integer);
  if (target_summary.classes.size() > 2 && non_integer != target_summary.classes.end()) {
    fail(
        "{} has more than two values, and data row {} has {}, which is not an integer class label; "
        "correct it, or use @loss(squared) for a continuous target",
        describe_target(model.options), non_integer->first_row + 1, non_integer->value);
  }
  check_class_count(target_summary.classes.size(), target_summary.row_count,
                    describe_target(model.options));
  for (const TargetSummary::Class& entry : target_summary.classes)
    model.labels.push_back(format_class_label(entry.value));
}

/// Throws `Error` if only one class is present, or if the loss or offsets do not support the class
/// count.
void check_classes(const TargetSummary& target_summary, const Model& model,
                   const std::vector<bool>& is_class_present) {
  const Options& options = model.options;
  if (model.labels.size() > 2 && options.loss != Loss::logistic) {
    fail("{} has {} classes, and @loss({}) takes two; use @loss(logistic), or merge them",
         describe_target(options), model.labels.size(), to_string(options.loss.value()));
  }
  if (model.labels.size() > 2 && target_summary.has_offsets)
    fail("an offset cannot be added to the margins of more than two classes; drop it");
  // When resuming, a batch may contain only one class.
  if (std::ranges::count(is_class_present, true) > 1 || (model.labels.size() > 1 && options.resume))
    return;
  fail("{} has only one class, {}{}; add rows of another, or choose another column with @target",
       describe_target(options),
       quote(model.labels[std::ranges::find(is_class_present, true) - is_class_present.begin()]),
       target_summary.has_weights ? ", among the rows of positive weight" : "");
}

/// Whether `options.event` names the first of the two labels.
bool is_first_label_event(const Model& model) {
  const std::string& event = model.options.event.value();
  if (model.labels.size() != 2) {
    fail("@event names the positive one of two classes, but {} has {}; drop it",
         describe_target(model.options),
         model.is_classifier() ? format_count(model.labels.size(), "label")
                               : "no classes under this loss");
  }
  const auto index = table::LevelIndex(model.labels).find(event, table::parse_cell(event));
  if (!index) {
    fail("@event({}) is not a label of {}; its labels are {}", quote(event),
         describe_target(model.options), quote_list(model.labels));
  }
  return index == 0;
}

/// Sets `split_size` in each stratum to `fraction` of its remaining rows, leaving at least one row
/// on each side unless the stratum has only one. `option` is named in errors.
void allocate_held_out_rows(double fraction, std::size_t SplitPlan::Stratum::* split_size,
                            const Diagnostic& option, std::span<SplitPlan::Stratum> strata) {
  for (SplitPlan::Stratum& stratum : strata) {
    const std::size_t remaining_count =
        stratum.row_count - stratum.test_count - stratum.validation_count;
    const std::size_t rounded_count = std::llround(fraction * static_cast<double>(remaining_count));
    if (remaining_count > 1)
      stratum.*split_size = std::clamp<std::size_t>(rounded_count, 1, remaining_count - 1);
  }
  if (std::ranges::max(strata, {}, split_size).*split_size == 0)
    fail("there are too few rows to hold any out; drop {}", option);
}

/// Sets the test, validation and fold sizes in `split_plan`. Returns the number of training rows.
std::size_t plan_splits(const TargetSummary& target_summary, Options& options,
                        SplitPlan& split_plan) {
  std::vector<SplitPlan::Stratum> strata;
  for (const std::size_t row_count : split_plan.count_rows_per_stratum(target_summary))
    strata.push_back({row_count});
  if (options.test_size)
    allocate_held_out_rows(*options.test_size, &SplitPlan::Stratum::test_count,
                           make_diagnostic("@test_size"), strata);
  if (options.early_stopping == true) {
    allocate_held_out_rows(options.validation_size.value(), &SplitPlan::Stratum::validation_count,
                           make_diagnostic("@early_stopping"), strata);
  }
  std::size_t training_row_count = 0;
  std::int64_t max_fold_count = 0;
  for (const SplitPlan::Stratum& stratum : strata) {
    const std::size_t remaining_count =
        stratum.row_count - stratum.test_count - stratum.validation_count;
    training_row_count += remaining_count;
    max_fold_count += remaining_count > 1 ? static_cast<std::int64_t>(remaining_count) : 0;
  }
  if (uses_cross_validation(options) && options.plan.folds.empty()) {
    options.folds =
        options.folds.value_or(std::clamp<std::int64_t>(max_fold_count, 2, default_fold_count));
    if (*options.folds > max_fold_count)
      fail("{} folds need as many rows to hold out, and there are {}; lower @folds, or add rows",
           *options.folds, max_fold_count);
    split_plan.fold_count = *options.folds;
  }
  split_plan.seed = options.seed.value();
  if (split_plan.fold_count > 0 || training_row_count < target_summary.positive_weight_row_count)
    split_plan.strata = std::move(strata);
  return training_row_count;
}

}  // namespace

TargetSummarySpec make_target_summary_spec(const Options& options, std::size_t label_count) {
  const Loss kind = get_loss(options);
  const std::size_t max_distinct_count =
      !options.loss ? (options.event ? max_class_count : max_integer_class_count)
      : loss::get_traits(options).is_classification ? max_class_count
                                                    : 0;
  return {
      max_distinct_count,
      label_count,
      {kind, kind == Loss::tweedie ? options.tweedie_power.value_or(default_tweedie_power) : 0}};
}

FitPlan::FitPlan(const TargetSummary& target_summary, const Options& options,
                 std::vector<std::string> labels) {
  check_total_weight(target_summary);
  Options& resolved = model.options = options;
  model.labels = std::move(labels);
  resolved.seed = options.seed.value_or(0);
  resolved.solver = options.solver.value_or(Solver::automatic);
  resolved.intercept = options.intercept.value_or(true);
  if (target_summary.has_offsets && !model.has_offsets() && !options.formula)
    resolved.offset = "offset";
  resolved.loss = choose_loss(target_summary, options, model.is_classifier());
  resolve_loss_options(resolved);
  if (!options.loss && resolved.loss == Loss::squared && has_class_like_values(target_summary)) {
    target_warning = make_diagnostic(
        "{} to {} is treated as a continuous target; if these are classes, add @loss(logistic)",
        target_summary.classes.front().value, target_summary.classes.back().value);
  }
  if (loss::get_traits(resolved).is_classification) {
    if (!model.is_classifier()) assign_class_labels(target_summary, model);
    for (const TargetSummary::Class& entry : target_summary.classes) {
      split_plan.class_values.push_back(entry.value);
      is_class_present.push_back(entry.row_count > 0);
    }
    check_classes(target_summary, model, is_class_present);
  } else if (model.is_classifier()) {
    fail("{} has labels, not numbers; use @loss(logistic)", describe_target(options));
  }
  if (options.event && is_first_label_event(model)) {
    std::ranges::reverse(model.labels);
    std::ranges::reverse(split_plan.class_values);
  }
  if (options.early_stopping == true)
    resolved.validation_size = options.validation_size.value_or(default_validation_size);
  if (!options.group && !options.split_by)
    training_row_count = plan_splits(target_summary, resolved, split_plan);
  has_default_l2 = !options.l2 && resolved.solver == Solver::automatic && options.stats != true;
  if (!has_default_l2 || !model.is_classifier()) resolved.l2 = options.l2.value_or(0);
}

}  // namespace gradfit::model
