#include "model/summary/columns.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "core/diagnostic.hpp"
#include "core/text.hpp"
#include "gradfit/summary.hpp"
#include "table/values/dates.hpp"

namespace gradfit {
namespace {

/// Formats `value` for display: a date to the day, a time to the second, a non-integer to 6 digits.
std::string format_rounded_value(double value, ColumnKind kind) {
  if (kind == ColumnKind::date) return table::format_cell_value(std::floor(value), kind);
  if (kind == ColumnKind::time)
    return table::format_cell_value(std::round(value * 3600) / 3600, kind);
  constexpr double max_integer = 1e15;
  const bool is_integer = value == std::round(value) && std::abs(value) < max_integer;
  return is_integer ? format_class_label(value) : fmt::format("{:.6g}", value);
}

std::string describe_numeric_column(const Column& column) {
  constexpr std::array date_order_names{"year first", "day first", "month first"};
  std::string text = column.kind == ColumnKind::boolean
                         ? "as 0 and 1"
                         : fmt::format("{} to {}", format_rounded_value(column.low, column.kind),
                                       format_rounded_value(column.high, column.kind));
  if (!column.unit.empty())
    text += column.unit == "%" ? ", percentages as fractions" : ", in " + quote(column.unit);
  if (column.kind == ColumnKind::date) text += ", as days";
  if (column.kind == ColumnKind::time) text += ", as hours";
  if (column.date_order)
    text += fmt::format("; written {}",
                        date_order_names.at(static_cast<std::size_t>(*column.date_order)));
  if (column.missing == 0) return text;
  return text + fmt::format("; {} missing, imputed with the mean {}, plus an indicator",
                            column.missing,
                            format_rounded_value(column.mean.value_or(0), column.kind));
}

std::string describe_category(const Column& column) {
  constexpr std::size_t max_length = 50;  // In bytes, so that the line fits a terminal.
  std::string text = format_count(column.levels.size(), "level");
  for (std::size_t k = 0; k < column.levels.size(); ++k) {
    const bool fits = k == 0 || text.size() + column.levels[k].size() < max_length;
    text += (k == 0 ? ": " : ", ") + (fits ? quote(column.levels[k]) : "...");
    if (!fits) break;
  }
  return column.missing == 0 ? text
                             : text + fmt::format("; {} missing, as a level", column.missing);
}

std::string describe_column(const Column& column) {
  if (column.kind == ColumnKind::text) return "excluded: nearly all distinct";
  if (!column.is_used()) return "excluded";
  const std::string text =
      column.is_quantity() ? describe_numeric_column(column) : describe_category(column);
  return column.note.empty() ? text : text + "; " + make_printable(column.note);
}

bool is_plain_numeric(const Column& column) {
  return column.kind == ColumnKind::number && column.missing == 0 && column.note.empty();
}

}  // namespace

std::vector<model::Line> model::make_column_lines(std::span<const Column> columns,
                                                  std::size_t max_count, std::string& footer) {
  if (columns.empty()) return {};
  const std::size_t non_plain_count =
      columns.size() - std::ranges::count_if(columns, is_plain_numeric);
  std::size_t remaining_plain_count = max_count - std::min(max_count, non_plain_count);
  std::vector<Line> lines{{"Columns", "", ""}};
  for (const Column& column : columns) {
    if (lines.size() > max_count || (is_plain_numeric(column) && remaining_plain_count == 0))
      continue;
    remaining_plain_count -= is_plain_numeric(column) ? 1 : 0;
    lines.push_back({"  " + make_printable(column.name), std::string(to_string(column.kind)),
                     describe_column(column)});
  }
  const std::size_t omitted_count = columns.size() + 1 - lines.size();
  if (omitted_count > 0) {
    footer = to_string(
        make_diagnostic("And {} more{}; `gradfit show` and @json list all.", omitted_count,
                        non_plain_count <= max_count ? " plain numeric columns" : ""));
  }
  return lines;
}

std::vector<Diagnostic> model::describe_dropped_rows(const DroppedRows& dropped) {
  std::vector<Diagnostic> notes;
  const auto add_note = [&](std::size_t count, const Diagnostic& cause) {
    if (count > 0)
      notes.push_back(make_diagnostic("dropped {} {}", format_count(count, "row"), cause));
  };
  add_note(dropped.without_target, "without a target");
  add_note(dropped.without_exposure, "with exposure 0 and target 0");
  add_note(dropped.incomplete,
           make_diagnostic("with a missing value (@missing_rows(impute) keeps them)"));
  return notes;
}

std::vector<Diagnostic> make_reading_diagnostics(const Model& model) {
  const Report& report = model.report;
  std::vector<Diagnostic> notes = model::describe_dropped_rows(
      {report.rows_without_target, report.rows_without_exposure, report.incomplete_rows});
  if (!report.target_note.empty())
    notes.push_back(make_diagnostic(
        "the target: {}", get_diagnostic(report.target_note, report.structured_target_note)));
  const auto add_exclusion_note = [&](ColumnKind kind, const Diagnostic& reason) {
    std::vector<std::string> names;
    for (const Column& column : model.columns) {
      if (column.kind == kind) names.push_back(column.name);
    }
    if (!names.empty())
      notes.push_back(make_diagnostic("excluded {}: {}", reason, quote_list(names)));
  };
  add_exclusion_note(
      ColumnKind::text,
      make_diagnostic("as text that is nearly all distinct (@categorical keeps one)"));
  add_exclusion_note(ColumnKind::identifier,
                     make_diagnostic("as a row index or identifier (@features keeps one)"));
  add_exclusion_note(ColumnKind::empty, "as empty");
  if (!report.leaking_columns.empty()) {
    notes.push_back(
        make_diagnostic("likely target leakage: {} {} the target almost perfectly alone; if it is "
                        "not known at prediction time, exclude it with @ignore",
                        quote_list(report.leaking_columns),
                        report.leaking_columns.size() == 1 ? "predicts" : "each predict"));
  }
  return notes;
}

std::vector<std::string> reading_notes(const Model& model) {
  std::vector<std::string> notes;
  for (const Diagnostic& note : make_reading_diagnostics(model)) notes.push_back(to_string(note));
  return notes;
}

}  // namespace gradfit
