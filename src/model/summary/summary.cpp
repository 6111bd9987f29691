#include "gradfit/summary.hpp"
#include "core/diagnostic.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "core/text.hpp"
#include "design/smooth_terms.hpp"
#include "loss/loss.hpp"
#include "model/metrics.hpp"
#include "model/summary/columns.hpp"
#include "model/summary/sections.hpp"
#include "model/summary/terms.hpp"
#include "options/options.hpp"

namespace gradfit {
namespace {

using model::format_table;
using model::Line;

std::string format_metric(double value) {
  return std::isnan(value) ? "undefined" : fmt::format("{:.6g}", value);
}

bool has_log_link(const Options& options) { return loss::get_traits(options).has_log_link; }

bool is_imputed(const Column& column) { return column.is_quantity() && column.missing > 0; }

std::string get_metric_title(const std::string& name) {
  for (const auto& [key, title] : model::metric_titles) {
    if (key == name) return std::string(title);
  }
  return make_printable(name);
}

/// The title and metrics of each split, such as train and test.
using SplitMetrics = std::vector<std::pair<std::string, const Metrics*>>;

SplitMetrics list_split_metrics(const Model& model) {
  SplitMetrics splits;
  if (model.train) splits.emplace_back("train", &*model.train);
  if (model.test) splits.emplace_back("test", &*model.test);
  return splits;
}

std::vector<Line> make_metrics_table(const SplitMetrics& splits) {
  if (splits.empty()) return {};
  std::vector<Line> lines{{"Metrics"}, {"  rows"}};
  for (const Metrics::Entry& entry : splits.front().second->entries)
    lines.push_back({"  " + get_metric_title(entry.name)});
  for (const auto& [title, metrics] : splits) {
    lines[0].push_back(title);
    lines[1].push_back(std::to_string(metrics->rows));
    for (std::size_t k = 0; k < metrics->entries.size() && k + 2 < lines.size(); ++k)
      lines[k + 2].push_back(format_metric(metrics->entries[k].value));
  }
  return lines;
}

/// Returns the confusion matrix of the last of `splits`.
std::vector<Line> make_confusion_table(const SplitMetrics& splits, const Model& model) {
  constexpr std::size_t max_shown_class_count = 20;  // More would not fit a wide terminal.
  if (splits.empty() || !model.is_classifier() || model.labels.size() > max_shown_class_count)
    return {};

  const auto& [title, metrics] = splits.back();
  std::vector<Line> lines{{title.empty() ? "Confusion" : fmt::format("Confusion ({})", title)}};
  const bool is_binary = model.labels.size() == 2;
  for (std::size_t actual = 0; actual < model.labels.size(); ++actual) {
    lines[0].push_back((is_binary || actual == 0 ? "predicted " : "") +
                       make_printable(model.labels[actual]));
    Line& line = lines.emplace_back(1, "  actual " + make_printable(model.labels[actual]));
    for (const double weight : metrics->confusion.at(actual))
      line.push_back(fmt::format("{:.10g}", weight));
  }
  return lines;
}

std::string describe_sparsity(const Model& model) {
  const std::vector<bool> is_unlisted = model::find_unlisted_features(model);
  std::size_t zero_count = 0;
  for (const Equation& equation : model.equations()) {
    for (std::size_t j = 0; j < is_unlisted.size(); ++j)
      zero_count += !is_unlisted[j] && equation.coefficients[j] == 0 ? 1 : 0;
  }
  return fmt::format("the L1 penalty leaves {} of {} at exactly 0", zero_count,
                     format_count(std::ranges::count(is_unlisted, false) * model.equations().size(),
                                  "coefficient"));
}

std::string describe_model(const Model& model) {
  const Options& options = model.options;
  const std::string target =
      model::get_response_name(options).transform(quote).value_or("the label");
  std::string text;
  if (!model.class_equations.empty()) {
    text = fmt::format("softmax regression for {} classes of {}", model.labels.size(), target);
  } else if (model.is_classifier()) {
    text = options.loss == Loss::logistic ? "logistic regression" : "linear classifier";
    text += fmt::format(" for {} = {}", target, quote(model.labels.back()));
  } else {
    text = has_log_link(options) ? to_string(options.loss.value()) : "linear";
    text += " regression of " + target;
  }
  text += " on " + (options.formula ? format_count(model.design.terms.size(), "term")
                                    : format_count(model.features.size(), "feature"));
  if (options.l2 > 0) text += fmt::format(", l2 {:.4g}", options.l2.value_or(0));
  if (options.l1 > 0) text += fmt::format(", l1 {:.4g}", options.l1.value_or(0));
  if ((options.l2 > 0 || options.l1 > 0) && options.standardize == true) text += " (standardised)";
  if (!options.penalty_factor.empty())
    text += ", penalty factors " + quote_list(options.penalty_factor);
  if (options.loss > Loss::logistic && !has_log_link(options))
    text += fmt::format(", {} loss", to_string(options.loss.value()));
  if (options.epsilon) text += fmt::format(", epsilon {:.4g}", *options.epsilon);
  if (options.tweedie_power) text += fmt::format(", power {}", *options.tweedie_power);
  if (options.offset) text += ", offset by " + quote(*options.offset);
  if (options.exposure) text += ", per unit of " + quote(*options.exposure);
  if (options.weight) text += ", weighted by " + quote(*options.weight);
  if (options.class_weight == ClassWeight::balanced) text += ", classes balanced";
  return text;
}

/// Describes the variant of gradient descent and its learning rate schedule.
std::string describe_method(const Options& options) {
  std::string text = options.batch_size == 1 ? "stochastic gradient descent"
                     : options.batch_size    ? fmt::format("gradient descent on mini-batches of {}",
                                                           *options.batch_size)
                                             : "batch gradient descent";
  if (options.self_tuning == true) return text + ", self-tuning";
  text +=
      options.standardize == true ? " on standardised columns, rate " : " on raw columns, rate ";
  text += options.t0 ? fmt::format("{:.4g}/(t + {:.4g})", *options.t0, options.t1.value_or(0))
                     : fmt::format("{:.4g}", options.learning_rate.value_or(0));
  if (options.power) text += fmt::format("/(t + 1)^{}", *options.power);
  if (options.schedule == Schedule::adaptive) text += ", reduced on plateau";
  if (options.momentum > 0) text += fmt::format(", momentum {}", options.momentum.value_or(0));
  return text;
}

std::string describe_status(const Model& model) {
  const Report& report = model.report;
  const char* unit = is_stochastic(model.options)         ? "epoch"
                     : model.options.solver == Solver::gd ? "step"
                                                          : "iteration";
  std::string text = fmt::format("{} after {}, objective {:.10g}", to_string(report.status),
                                 format_count(report.iterations, unit), report.objective);
  if (report.gap) text += fmt::format(", relative gap {:.1e}", *report.gap);
  return text;
}

std::string describe_shrinkage(const Model& model) {
  if (design::has_smooth_terms(model.design)) {
    std::string text = "REML estimated the smoothness of each smooth term";
    if (model.options.l2) return text;
    return to_string(make_diagnostic(
        "{}; the other terms are shrunk against overfitting (@l2(0) turns that off)", text));
  }
  const std::span<const Shrinkage> groups = model.shrinkage;
  constexpr std::size_t max_shown = 12;  // The same limit as for other lists of names.
  std::string text = to_string(
      make_diagnostic("shrunk against overfitting (@l2(0) turns it off), with l2 by REML:"));
  for (std::size_t k = 0; k < std::min(groups.size(), max_shown); ++k) {
    const std::string name = groups[k].column ? quote(groups[k].column.value_or(""))
                             : k > 0          ? "the other features"
                                              : "all features";
    text += fmt::format("{} {:g} for {}", k > 0 ? "," : "", groups[k].l2, name);
  }
  if (groups.size() > max_shown) text += fmt::format(" and {} more", groups.size() - max_shown);
  return text;
}

/// Describes the penalty that cross-validation selected, and whether it is at an end of its path.
std::string describe_selected_penalty(const CrossValidation& validation,
                                      std::optional<CvRule> rule) {
  const auto& candidates = validation.candidates;
  const CrossValidation::Candidate& chosen = candidates[validation.chosen];
  std::string text = fmt::format(
      "{}the best of {} in {}-fold cross-validation, with a held-out loss of {:.6g} ± {:.2g}",
      rule == CvRule::one_standard_error ? "the strongest within one standard error of " : "",
      candidates.size(), validation.folds, chosen.loss, chosen.error);
  const auto is_outside_path = [&](std::size_t index) {
    return index >= candidates.size() || candidates[index].path != chosen.path;
  };
  if (is_outside_path(validation.chosen - 1))
    text += "; it is the strongest tried, so the features predict little";
  if (is_outside_path(validation.chosen + 1))
    text += "; it is the weakest tried, so a penalty gains little";
  if (validation.unfinished > 0)
    text += fmt::format("; {} did not converge", format_count(validation.unfinished, "trial"));
  return text;
}

}  // namespace

std::vector<Line> model::make_overview_lines(const Model& model) {
  const Report& report = model.report;
  std::vector<Line> lines;
  const auto add_line = [&](const char* title, const std::string& line) {
    lines.push_back({title, make_printable(line)});
  };
  add_line("Model", describe_model(model));
  if (model.options.formula) add_line("Formula", *model.options.formula);
  if (const std::string effects = describe_fixed_effects(model); !effects.empty())
    add_line("Absorbed", effects);
  if (!model.split_description.empty()) add_line("Split", model.split_description);
  if (is_first_order(model.options)) add_line("Method", describe_method(model.options));
  if (model.cross_validation)
    add_line("Penalty", describe_selected_penalty(*model.cross_validation, model.options.cv_rule));
  if (!model.shrinkage.empty()) add_line("Penalty", describe_shrinkage(model));
  add_line("Status", describe_status(model));
  if (!report.message.empty()) add_line("Note", report.message);
  if (!model.is_classifier() && get_response_name(model.options) != model.options.target)
    add_line("Note", "predictions and metrics are of " +
                         get_response_name(model.options).value_or("") +
                         ", and are not transformed back");
  for (const std::string& note : reading_notes(model)) add_line("Note", note);
  if (model.options.l1 > 0) add_line("Note", describe_sparsity(model));
  if (const auto power = model.options.tweedie_power; power && (power < 1 || power > 2))
    add_line("Note", "the loss is not convex at this power, so another optimum may be better");
  if (const auto& statistics = model.statistics) {
    if (!statistics->withheld.empty()) add_line("Omitted", statistics->withheld);
    if (!statistics->infinite_terms.empty()) add_line("Infinite", describe_infinite_terms(model));
    if (std::ranges::any_of(model.columns, is_imputed))
      add_line("Note",
               "missing numbers are imputed, which biases the estimates of correlated columns");
    if (model.options.robust == true)
      add_line("Note", "the intervals and p-values use the robust errors");
  }
  if (!report.collinear_features.empty()) {
    add_line("Note", fmt::format("collinear, so these coefficients are {} solution among many: ",
                                 has_bounds(model.options) ? "one" : "the least-norm") +
                         quote_list(model.features, report.collinear_features));
  }
  if (!report.constant_features.empty())
    add_line("Note", "constant, so without effect: " +
                         quote_list(model.features, report.constant_features));
  return lines;
}

std::vector<Line> model::make_metric_lines(const Model& model) {
  return make_metrics_table(list_split_metrics(model));
}

std::vector<Line> model::make_confusion_lines(const Model& model) {
  return make_confusion_table(list_split_metrics(model), model);
}

std::string summary(const Model& model, std::size_t max_coefficient_count) {
  std::string text;
  for (const Line& line : model::make_overview_lines(model))
    text += fmt::format("{:<9}{}\n", line[0], line[1]);
  std::string footer;
  text += format_table(model::make_column_lines(model.columns, max_coefficient_count, footer), 3);
  if (!footer.empty()) text += "  " + footer + '\n';
  return text + format_table(model::make_metric_lines(model)) +
         format_table(model::make_confusion_lines(model)) +
         format_table(model::make_likelihood_lines(model)) +
         format_table(model::make_smooth_lines(model)) +
         model::format_coefficients(model, max_coefficient_count);
}

std::string summary(const Metrics& metrics, const Model& model) {
  const SplitMetrics splits{{"", &metrics}};
  return format_table(make_metrics_table(splits)).substr(1) +
         format_table(make_confusion_table(splits, model));
}

}  // namespace gradfit
