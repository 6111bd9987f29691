#include <fast_float/fast_float.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <ranges>
#include <type_traits>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "options/options.hpp"

namespace gradfit {
namespace {

/// The valid values of a numeric option, and their description for error messages.
struct Range {
  bool (*contains)(double);
  std::string_view description;
  bool accepts_cv = false;
};

constexpr Range any_value{[](double /*value*/) { return true; }, ""};
constexpr Range positive{[](double value) { return value > 0; }, "above 0"};
constexpr Range non_negative{[](double value) { return value >= 0; }, "of 0 or more"};
constexpr Range penalty{non_negative.contains, "of 0 or more, or cv", true};
constexpr Range at_least_two{[](double value) { return value >= 2; }, "of 2 or more"};
constexpr Range fraction{[](double value) { return value > 0 && value < 1; }, "between 0 and 1"};
constexpr Range below_one{[](double value) { return value >= 0 && value < 1; },
                          "from 0 to below 1"};

/// One option: its metadata, its valid range, and accessors for its member of `Options`.
struct Entry {
  OptionInfo info;
  Range range;
  OptionValue (*get)(const Entry&, const Options&);
  void (*set)(const Entry&, Options&, const OptionValue&);
};

/// Splits `info.placeholder` at each '|'.
std::vector<std::string_view> parse_choices(const OptionInfo& info) {
  return info.placeholder | std::views::split('|') |
         std::views::transform([](auto part) { return std::string_view(part); }) |
         std::ranges::to<std::vector>();
}

/// Throws `Error`, naming the option, the `expected` values and the actual `value`.
[[noreturn]] void reject_value(const Entry& entry, const OptionValue& value,
                               std::string_view expected) {
  const auto format_value = [](const auto& alternative) -> std::string {
    using Alternative = std::decay_t<decltype(alternative)>;
    if constexpr (std::is_same_v<Alternative, std::string>) return quote(alternative);
    if constexpr (std::is_arithmetic_v<Alternative>) return fmt::format("{}", alternative);
    return "that";
  };
  fail("@{} needs {}, not {}", entry.info.name, expected, std::visit(format_value, value));
}

/// Converts or parses `value`. Throws `Error` unless it is finite and within `entry.range`.
template <class Number>
Number to_number(const Entry& entry, const OptionValue& value) {
  std::optional<Number> number;
  if (const auto* typed_value = std::get_if<Number>(&value)) {
    number = *typed_value;
  } else if (const auto* integer = std::get_if<std::int64_t>(&value)) {
    number = static_cast<Number>(*integer);
  } else if (const auto* text = std::get_if<std::string>(&value)) {
    const char* end = text->data() + text->size();
    Number parsed{};
    const auto result = [&] {
      if constexpr (std::is_integral_v<Number>) {
        return std::from_chars(text->data(), end, parsed);
      } else {
        return fast_float::from_chars(text->data(), end, parsed);
      }
    }();
    if (result.ec == std::errc() && result.ptr == end) number = parsed;
  }
  if (!number || !std::isfinite(*number) || !entry.range.contains(static_cast<double>(*number))) {
    reject_value(entry, value,
                 fmt::format("{} {}", std::is_integral_v<Number> ? "an integer" : "a number",
                             entry.range.description));
  }
  return *number;
}

/// Returns the index of `value` among the option's choices. Throws `Error` if it is not one.
std::size_t to_choice(const Entry& entry, const OptionValue& value) {
  const auto choices = parse_choices(entry.info);
  const auto* text = std::get_if<std::string>(&value);
  const auto found = text ? std::find(choices.begin(), choices.end(), *text) : choices.end();
  if (found == choices.end())
    reject_value(entry, value, fmt::format("one of {}", entry.info.placeholder));
  return found - choices.begin();
}

/// Converts `value` to the option's type `Value`. Throws `Error` if it is invalid.
template <class Value>
Value convert_value(const Entry& entry, const OptionValue& value) {
  if constexpr (std::is_enum_v<Value>) {
    return static_cast<Value>(to_choice(entry, value));
  } else if constexpr (std::is_same_v<Value, double>) {
    return entry.range.accepts_cv && value == OptionValue("cv") ? cross_validated
                                                                : to_number<double>(entry, value);
  } else if constexpr (std::is_same_v<Value, std::int64_t>) {
    return to_number<Value>(entry, value);
  } else {
    if (const auto* typed_value = std::get_if<Value>(&value)) return *typed_value;
    if constexpr (std::is_same_v<Value, bool>) {
      if (value == OptionValue("true") || value == OptionValue("false"))
        return value == OptionValue("true");
    }
    reject_value(entry, value, std::is_same_v<Value, bool> ? "true or false" : "text");
  }
}

template <class Value>
constexpr OptionType get_option_type() {
  if (std::is_same_v<Value, bool>) return OptionType::flag;
  if (std::is_same_v<Value, std::int64_t>) return OptionType::integer;
  return std::is_same_v<Value, double> ? OptionType::number : OptionType::text;
}

/// Returns the entry for `Member`. For an enumeration, `placeholder` must list the choices in the
/// order of the enumerators. `help` is a `DiagnosticPattern` without fields.
template <auto Member>
constexpr Entry make_entry(std::string_view name, OptionGroup group, std::string_view placeholder,
                           std::string_view help, Range range = any_value) {
  using Field = std::decay_t<decltype(std::declval<Options>().*Member)>;
  using Value = Field::value_type;
  constexpr bool is_list = std::is_same_v<Field, std::vector<std::string>>;
  const auto get = [](const Entry& entry, const Options& options) -> OptionValue {
    const Field& field = options.*Member;
    if (field == Field()) return {};
    if constexpr (is_list) {
      return field;
    } else if constexpr (std::is_enum_v<Value>) {
      return std::string(parse_choices(entry.info).at(std::to_underlying(*field)));
    } else if constexpr (std::is_same_v<Value, double>) {
      return *field == cross_validated ? OptionValue("cv") : OptionValue(*field);
    } else {
      return *field;
    }
  };
  const auto set = [](const Entry& entry, Options& options, const OptionValue& value) {
    if (std::holds_alternative<std::monostate>(value)) {
      options.*Member = Field();
    } else {
      options.*Member = convert_value<std::conditional_t<is_list, Field, Value>>(entry, value);
    }
  };
  return {{name, group, is_list ? OptionType::list : get_option_type<Value>(), placeholder, help},
          range,
          get,
          set};
}

using Group = OptionGroup;

constexpr std::array entries{
    make_entry<&Options::loss>(
        "loss", Group::model,
        "squared|logistic|poisson|gamma|tweedie|huber|hinge|perceptron|squared-hinge|"
        "modified-huber|epsilon-insensitive|squared-epsilon-insensitive",
        "Default: logistic for a text or two-valued target, else squared. logistic supports any "
        "number of classes. The losses after huber need sgd"),
    make_entry<&Options::tweedie_power>("tweedie_power", Group::model, "NUMBER",
                                        "The variance is proportional to the mean to this power: 1 "
                                        "is poisson, 2 is gamma. Default: 1.5"),
    make_entry<&Options::epsilon>(
        "epsilon", Group::model, "NUMBER",
        "The residual threshold of the huber and epsilon-insensitive losses. "
        "Default: 1.345 robust standard deviations, or 0.1 for sgd",
        non_negative),
    make_entry<&Options::solver>("solver", Group::model, "auto|gd|sgd",
                                 "auto finds the optimum with no tuning; gd and sgd are batch and "
                                 "stochastic gradient descent"),
    make_entry<&Options::l2>(
        "l2", Group::model, "NUMBER|cv",
        "Adds l2/2 times the squared coefficients; cv chooses it. Default: 0 with "
        "@stats, gd and sgd; 1/max(rows, sum of weights) for logistic; else 0, or "
        "estimated for each category where 0 would overfit",
        penalty),
    make_entry<&Options::l1>(
        "l1", Group::model, "NUMBER|cv",
        "Adds l1 times the absolute coefficients, which makes some exactly 0; cv "
        "chooses it. Default: 0",
        penalty),
    make_entry<&Options::folds>("folds", Group::model, "COUNT",
                                "The number of cross-validation folds. Default: 5", at_least_two),
    make_entry<&Options::cv_rule>("cv_rule", Group::model, "min|1se",
                                  "1se chooses the strongest penalty within one standard error of "
                                  "the least cross-validated loss. Default: min"),
    make_entry<&Options::penalty_factor>(
        "penalty_factor", Group::model, "COLUMN=NUMBER,...",
        "Multiplies the penalty of a column, term or feature; 0 leaves it unpenalized. Default: 1"),
    make_entry<&Options::positive>("positive", Group::model, "",
                                   "Constrain all coefficients to be non-negative"),
    make_entry<&Options::lower>(
        "lower", Group::model, "[FEATURE=]NUMBER,...",
        "The lower bound on one coefficient, or on all, in the data's units"),
    make_entry<&Options::upper>(
        "upper", Group::model, "[FEATURE=]NUMBER,...",
        "The upper bound on one coefficient, or on all, in the data's units"),
    make_entry<&Options::standardize>("standardize", Group::model, "",
                                      "Scale features to unit variance for steps and penalties. "
                                      "Default: on for tables, off for LIBSVM"),
    make_entry<&Options::intercept>("intercept", Group::model, "", "Fit an intercept. Default: on"),
    make_entry<&Options::class_weight>("class_weight", Group::model, "none|balanced",
                                       "balanced gives each class the same total weight"),
    make_entry<&Options::event>(
        "event", Group::model, "LABEL",
        "The positive class of a binary target. Default: the last in sorted order"),
    make_entry<&Options::max_iter>(
        "max_iter", Group::model, "COUNT",
        "The maximum number of iterations or epochs. Default: 10000 for gd, else 1000", positive),
    make_entry<&Options::tol>("tol", Group::model, "NUMBER",
                              "auto: the tolerance on the relative gap (1e-10). gd, sgd: the "
                              "minimum change of the loss that counts as progress",
                              non_negative),
    make_entry<&Options::test_size>(
        "test_size", Group::model, "FRACTION",
        "Hold out this fraction of the rows as a test set, stratified by class", fraction),
    make_entry<&Options::seed>(
        "seed", Group::model, "NUMBER",
        "The random seed for splits, shuffles and @init(uniform). Default: 0", non_negative),

    make_entry<&Options::stats>("stats", Group::inference, "",
                                "Add standard errors, intervals, p-values, deviance and AIC"),
    make_entry<&Options::robust>("robust", Group::inference, "",
                                 "Base the intervals and p-values on robust standard errors"),
    make_entry<&Options::reference>(
        "reference", Group::inference, "COLUMN=LEVEL,...",
        "The reference level of a categorical column. Default: the most frequent"),

    make_entry<&Options::learning_rate>("learning_rate", Group::textbook, "NUMBER",
                                        "Default: a rate that converges", positive),
    make_entry<&Options::schedule>(
        "schedule", Group::textbook, "constant|inverse-time|inverse-power|adaptive",
        "The rate at step t: rate, t0/(t+t1), rate/(t+1)^power, or reduced when progress stops"),
    make_entry<&Options::t0>("t0", Group::textbook, "NUMBER", "Selects the schedule t0/(t+t1)",
                             positive),
    make_entry<&Options::t1>("t1", Group::textbook, "NUMBER", "Selects the schedule t0/(t+t1)",
                             positive),
    make_entry<&Options::power>("power", Group::textbook, "NUMBER",
                                "Selects the schedule rate/(t+1)^power. Default: 0.25",
                                non_negative),
    make_entry<&Options::momentum>(
        "momentum", Group::textbook, "NUMBER",
        "The fraction of the previous step added to the next. Default: 0", below_one),
    make_entry<&Options::batch_size>("batch_size", Group::textbook, "COUNT",
                                     "Rows per step. Default: all for gd, 1 for sgd", positive),
    make_entry<&Options::steps>("steps", Group::textbook, "COUNT",
                                "Run this many steps, even less than one epoch", positive),
    make_entry<&Options::init>("init", Group::textbook, "zeros|uniform",
                               "Start from zeros (default) or from uniform [0, 1) values"),
    make_entry<&Options::n_iter_no_change>(
        "n_iter_no_change", Group::textbook, "COUNT",
        "Stop after this many epochs without progress. Default: 5", positive),
    make_entry<&Options::early_stopping>(
        "early_stopping", Group::textbook, "",
        "Measure progress on a validation set, and keep the best epoch"),
    make_entry<&Options::validation_size>(
        "validation_size", Group::textbook, "FRACTION",
        "The fraction of rows held out for early stopping. Default: 0.1", fraction),

    make_entry<&Options::sampling>(
        "sampling", Group::stochastic, "shuffle|replacement|in-order",
        "How rows are sampled. Default: replacement for t0/(t+t1), else shuffle"),
    make_entry<&Options::average>("average", Group::stochastic, "STEP",
                                  "Return the mean of the parameters from this step on", positive),
    make_entry<&Options::self_tuning>(
        "self_tuning", Group::stochastic, "",
        "Choose the scaling and learning rates, treat @tol as relative to the loss, and "
        "finish with @solver(auto) if the run stops before the optimum"),

    make_entry<&Options::formula>(
        "formula", Group::columns, "FORMULA",
        "The response and terms, as in 'y ~ s(age) + fuel * log(power) | firm'. Default: one term "
        "for each column"),
    make_entry<&Options::target>("target", Group::columns, "COLUMN",
                                 "The column to predict. Default: the last"),
    make_entry<&Options::weight>("weight", Group::columns, "COLUMN", "A column of row weights"),
    make_entry<&Options::offset>(
        "offset", Group::columns, "COLUMN",
        "A column that is added to the linear predictor with a coefficient of 1"),
    make_entry<&Options::exposure>("exposure", Group::columns, "COLUMN",
                                   "With a log link, a column that multiplies the prediction"),
    make_entry<&Options::group>(
        "group", Group::columns, "COLUMN",
        "Keep rows with the same value of this column together in the test set and the folds"),
    make_entry<&Options::split_by>(
        "split_by", Group::columns, "COLUMN",
        "Hold out the rows with the latest values of this column, in the test set and the folds"),
    make_entry<&Options::features>(
        "features", Group::columns, "COLUMN,...",
        "Use only these columns, even identifiers. Default: all without another role"),
    make_entry<&Options::ignore>("ignore", Group::columns, "COLUMN,...", "Columns to exclude"),
    make_entry<&Options::categorical>("categorical", Group::columns, "COLUMN,...",
                                      "Columns to treat as categorical, whatever their values"),
    make_entry<&Options::numeric>(
        "numeric", Group::columns, "COLUMN,...",
        "Columns to treat as numeric, even if they resemble codes, identifiers or missing markers"),
    make_entry<&Options::missing>("missing", Group::columns, "[COLUMN=]VALUE,...",
                                  "Strings, numbers or dates that mean a missing value, in one "
                                  "column or in all, besides blank, NA, NaN, null and ?"),
    make_entry<&Options::missing_rows>(
        "missing_rows", Group::columns, "impute|drop",
        "How to handle a row with a missing feature. Default: drop with @stats, else impute"),

    make_entry<&Options::separator>(
        "separator", Group::reading, "CHARACTER",
        "The field delimiter of a table: , ; | tab or space. Default: detected"),
    make_entry<&Options::decimal>("decimal", Group::reading, "CHARACTER",
                                  "The decimal separator: . or , Default: detected"),
    make_entry<&Options::header>("header", Group::reading, "",
                                 "Whether the first row names the columns. Default: detected"),
    make_entry<&Options::encoding>("encoding", Group::reading, "NAME",
                                   "The text encoding, such as windows-1252 or gbk. Default: from "
                                   "the byte-order mark, else UTF-8"),
    make_entry<&Options::date_order>("date_order", Group::reading, "ymd|dmy|mdy",
                                     "The order of a date such as 01/02/2024. Default: detected"),
    make_entry<&Options::sheet>("sheet", Group::reading, "NAME",
                                "The sheet of a workbook. Default: the first with cells"),

    make_entry<&Options::keep>("keep", Group::predicting, "COLUMN,...",
                               "Columns to copy to the output, such as identifiers"),

    make_entry<&Options::memory>("memory", Group::machine, "SIZE",
                                 "The memory limit, such as 500MB. Larger data is streamed through "
                                 "a temporary file. Default: 3/4 of free memory"),
    make_entry<&Options::threads>("threads", Group::machine, "COUNT",
                                  "Default: all cores. The result is the same for any number",
                                  positive),
    make_entry<&Options::device>(
        "device", Group::machine, "cpu|cuda",
        "Where to fit. cuda needs an NVIDIA GPU and numeric columns. Default: cpu"),
};

/// Throws `Error` if no option is called `name`.
const Entry& find_entry(std::string_view name) {
  for (const Entry& entry : entries) {
    if (entry.info.name == name) return entry;
  }
  fail("there is no option {}", quote(name));
}

}  // namespace

std::span<const OptionInfo> option_table() {
  static const struct RenderedTable {
    RenderedTable() {
      for (std::size_t i = 0; i < entries.size(); ++i) {
        infos[i] = entries[i].info;
        infos[i].help = help_texts[i] = to_string(expand_pattern(infos[i].help));
      }
    }
    std::array<OptionInfo, entries.size()> infos{};
    std::array<std::string, entries.size()> help_texts;
  }& table = *new RenderedTable;  // Never destroyed, since other threads may run during exit.
  return table.infos;
}

OptionValue get_option(const Options& options, std::string_view name) {
  const Entry& entry = find_entry(name);
  return entry.get(entry, options);
}

void set_option(Options& options, std::string_view name, const OptionValue& value) {
  const Entry& entry = find_entry(name);
  entry.set(entry, options, value);
}

std::string_view to_string(Loss loss) {
  return parse_choices(find_entry("loss").info).at(std::to_underlying(loss));
}

std::string_view to_string(Solver solver) {
  return parse_choices(find_entry("solver").info).at(std::to_underlying(solver));
}

std::string_view to_string(DateOrder order) {
  return parse_choices(find_entry("date_order").info).at(std::to_underlying(order));
}

}  // namespace gradfit
