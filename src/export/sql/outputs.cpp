#include "export/sql/outputs.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/text.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::exporting::sql {
namespace {

/// Returns `expression`, which calls `exp` on plus or minus `margin` and tends to 0 for a low one.
/// Where `exp` would abort the query, the result is its limit: 0, or `upper_limit`.
std::string guard_exp(const Dialect& dialect, const std::string& margin,
                      const std::string& expression, std::string_view upper_limit) {
  constexpr int max_exponent = 708;  // exp(-709) is subnormal, and exp(710) overflows.
  if (!dialect.has_range_errors) return expression;
  return fmt::format("CASE WHEN {0} < -{1} THEN 0 WHEN {0} > {1} THEN {2} ELSE {3} END", margin,
                     max_exponent, upper_limit, expression);
}

std::string format_mean(const Dialect& dialect, std::string_view inverse_link,
                        const std::string& margin, const std::string& exposure) {
  std::string mean = Pattern{inverse_link}(margin);
  if (mean != margin) mean = guard_exp(dialect, margin, mean, "NULL");
  if (exposure.empty()) return mean;
  return fmt::format("CASE WHEN {} = 0 AND {} IS NOT NULL THEN 0e0 ELSE {} END", exposure, margin,
                     mean);
}

/// Returns an expression for the largest of two or more `values`.
std::string format_maximum(const Dialect& dialect, std::span<const std::string> values) {
  if (dialect.greatest) return dialect.greatest(fmt::format("{}", fmt::join(values, ", ")));
  std::string cases = "CASE";
  for (; values.size() > 1; values = values.subspan(1)) {
    const auto comparisons = values.subspan(1) | std::views::transform([&](const auto& other) {
                               return fmt::format("{} >= {}", values[0], other);
                             });
    cases += fmt::format(" WHEN {} THEN {}\n     ", fmt::join(comparisons, " AND "), values[0]);
  }
  return fmt::format("{} ELSE {} END", cases, values[0]);
}

/// Returns a reference to the largest of `values`.
std::string define_maximum(Query& query, std::vector<std::string> values) {
  const Dialect& dialect = query.get_dialect();
  // SQLite's functions take at most 127 arguments, and a CASE grows with the square of their count.
  const std::ptrdiff_t group_size = dialect.greatest ? 100 : 8;
  while (values.size() > 1) {
    std::vector<std::string> maxima;
    for (const std::span<const std::string> group : values | std::views::chunk(group_size)) {
      maxima.push_back(group.size() == 1
                           ? group[0]
                           : query.define_value("max_margin", "", format_maximum(dialect, group)));
    }
    values = std::move(maxima);
  }
  return values[0];
}

/// Expressions for the predicted class and the probability of each class.
struct ClassOutputs {
  std::string prediction;
  std::vector<std::string> probabilities = {};
};

/// `margin` belongs to the second class, which also wins a tie.
ClassOutputs format_binary_outputs(const Dialect& dialect, std::span<const std::string> labels,
                                   const std::string& margin) {
  return {fmt::format("CASE WHEN {0} < 0 THEN {1} WHEN {0} >= 0 THEN {2} END", margin, labels[0],
                      labels[1]),
          {guard_exp(dialect, "-" + margin, fmt::format("1 / (1 + exp({}))", margin), "1"),
           guard_exp(dialect, margin, fmt::format("1 / (1 + exp(-{}))", margin), "1")}};
}

/// The first of several largest margins wins.
ClassOutputs format_softmax_outputs(Query& query, std::span<const std::string> labels,
                                    const std::vector<std::string>& margins) {
  query.start_section("softmax");
  const std::string maximum = define_maximum(query, margins);
  ClassOutputs outputs{"CASE " + maximum};
  for (const auto& [label, margin] : std::views::zip(labels, margins)) {
    outputs.prediction += fmt::format("\n    WHEN {} THEN {}", margin, label);
    const std::string difference = fmt::format("{} - {}", margin, maximum);
    outputs.probabilities.push_back(
        guard_exp(query.get_dialect(), difference, "exp(" + difference + ")", "NULL"));
  }
  outputs.prediction += " END";
  const std::string total = query.define_value("total", "", join_terms(outputs.probabilities, "+"));
  for (std::string& probability : outputs.probabilities) probability += " / " + total;
  return outputs;
}

}  // namespace

std::vector<std::string> list_outputs(Query& query, const std::vector<std::string>& labels,
                                      const ExportModel& export_model,
                                      const std::vector<std::string>& margins,
                                      const std::string& exposure) {
  const Dialect& dialect = query.get_dialect();
  if (labels.empty())
    return {format_mean(dialect, export_model.inverse_link, margins[0], exposure) +
            " AS prediction"};
  const bool has_numeric_labels = std::ranges::all_of(labels, [](const std::string& label) {
    return table::parse_plain_number(label).transform(format_class_label) == label;
  });
  std::vector<std::string> literals;
  std::vector<std::string> names;
  for (const std::string& label : labels) {
    literals.push_back(has_numeric_labels ? label : dialect.quote_string(label));
    names.push_back("p_" + label);
  }
  const ClassOutputs outputs = margins.size() == 1
                                   ? format_binary_outputs(dialect, literals, margins[0])
                                   : format_softmax_outputs(query, literals, margins);
  std::vector items{outputs.prediction + " AS prediction"};
  if (!export_model.has_probabilities) return items;
  dialect.check_distinct_names(names, false);
  for (const auto& [probability, name] : std::views::zip(outputs.probabilities, names))
    items.push_back(fmt::format("{} AS {}", probability, dialect.quote_identifier(name)));
  return items;
}

}  // namespace gradfit::exporting::sql
