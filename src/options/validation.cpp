#include <algorithm>
#include <cmath>

#include "core/fail.hpp"
#include "options/options.hpp"

namespace gradfit {
namespace {

/// Throws `Error` if the learning rate options conflict.
void check_schedule(const Options& options) {
  const bool uses_inverse_time = options.t0 || options.t1;
  if (uses_inverse_time &&
      options.schedule.value_or(Schedule::inverse_time) != Schedule::inverse_time)
    fail("@t0 and @t1 belong to the inverse-time schedule; drop them or @schedule");
  if (options.power && (uses_inverse_time || options.schedule.value_or(Schedule::inverse_power) !=
                                                 Schedule::inverse_power))
    fail("@power belongs to the inverse-power schedule; drop it or the other schedule");
  if (options.t0 && options.learning_rate)
    fail("@t0 and @learning_rate both set the initial learning rate; drop one");
  if (options.schedule == Schedule::adaptive && !is_stochastic(options)) {
    fail(
        "@schedule(adaptive) reduces the noise of stochastic steps; add @solver(sgd) or "
        "@batch_size");
  }
  if (options.self_tuning == true &&
      (options.learning_rate || options.schedule || uses_inverse_time || options.power))
    fail("@self_tuning chooses the rates; drop it, or the rate and schedule");
}

/// Throws `Error` if a stopping option would have no effect.
void check_stopping(const Options& options) {
  const bool early_stopping = options.early_stopping.value_or(false);
  if (options.validation_size && !early_stopping)
    fail("@validation_size has no effect alone; add @early_stopping(true)");
  if (options.n_iter_no_change && !early_stopping && !is_stochastic(options)) {
    fail(
        "@n_iter_no_change has no effect on batch descent; add @early_stopping(true) or "
        "@solver(sgd)");
  }
}

/// Throws `Error` if `options.resume` is combined with options that cannot be resumed.
void check_resume(const Options& options) {
  if (!options.resume) return;
  const bool has_rate = options.learning_rate || options.t0 || options.self_tuning == true;
  if (!is_stochastic(options) || !has_rate || options.standardize != false || options.max_iter ||
      options.steps || options.momentum || options.early_stopping == true) {
    fail(
        "resuming takes one stochastic epoch: it needs a rate or self_tuning, standardize off, and "
        "no max_iter, steps, momentum or early_stopping");
  }
}

/// Throws `Error` if a first-order solver is combined with an option that needs the optimum.
void check_default_solver(const Options& options) {
  const auto require_default_solver = [&](bool is_given, const Diagnostic& description) {
    if (is_given && is_first_order(options))
      fail("{} needs the optimum, which only @solver(auto) guarantees; drop one", description);
  };
  require_default_solver(uses_cross_validation(options), "cross-validation");
  require_default_solver(options.stats == true, make_diagnostic("@stats"));
  require_default_solver(has_bounds(options), "a bound on the coefficients");
}

/// Throws `Error` for invalid inference or cross-validation options.
void check_inference(const Options& options) {
  if (options.stats != true && options.robust == true)
    fail("@robust has no effect alone; add @stats(true)");
  if ((options.folds || !options.plan.folds.empty()) && !uses_cross_validation(options))
    fail("@folds has no effect alone; add @l2(cv) or @l1(cv)");
  if (options.cv_rule && !uses_cross_validation(options))
    fail("@cv_rule has no effect alone; add @l2(cv) or @l1(cv)");
  for (const std::vector<Penalty>& path : options.plan.paths) {
    const auto is_valid = [](Penalty penalty) {
      return penalty.l1 >= 0 && penalty.l2 >= 0 && std::isfinite(penalty.l1 + penalty.l2);
    };
    if (path.empty() || !std::ranges::all_of(path, is_valid))
      fail("each path of the plan needs penalties that are finite and 0 or more");
  }
}

/// Throws `Error` if `options.group` or `options.split_by` would have no effect, or they conflict.
void check_split_columns(const Options& options) {
  if (!options.group && !options.split_by) return;
  if (options.group && options.split_by) {
    fail(
        "@group and @split_by conflict, since a group may have both early and late rows; drop one, "
        "or give @split_by a column with one value per group, such as its first date");
  }
  const Diagnostic option =
      options.group ? make_diagnostic("@group") : make_diagnostic("@split_by");
  if (!options.plan.folds.empty())
    fail("{} and plan.folds both define the folds; drop one", option);
  if (!options.test_size && !uses_cross_validation(options) && options.early_stopping != true)
    fail("{} has no effect alone; add @test_size, @l2(cv), @l1(cv) or @early_stopping(true)",
         option);
}

}  // namespace

void check_decimal(const Options& options) {
  if (options.decimal && options.decimal != "." && options.decimal != ",")
    fail("@decimal needs . or , not {}", quote(*options.decimal));
}

void check_options(const Options& options) {
  Options validated;
  for (const OptionInfo& info : option_table()) {
    const OptionValue value = get_option(options, info.name);
    if (std::holds_alternative<std::monostate>(value)) continue;
    set_option(validated, info.name, value);
    if (info.group == OptionGroup::textbook && !is_first_order(options)) {
      fail("@{} is a setting of gradient descent; add @solver(gd) or @solver(sgd), or drop it",
           info.name);
    }
    if (info.group == OptionGroup::stochastic && !is_stochastic(options)) {
      fail("@{} is a setting of stochastic descent; add @solver(sgd), or drop it", info.name);
    }
  }
  check_decimal(options);
  if (options.init && !options.start.empty())
    fail("init and start both set the initial parameters; drop one");
  check_schedule(options);
  check_resume(options);
  check_stopping(options);
  check_default_solver(options);
  check_inference(options);
  check_split_columns(options);
}

}  // namespace gradfit
