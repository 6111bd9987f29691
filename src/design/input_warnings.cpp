#include "design/input_warnings.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "core/text.hpp"
#include "design/encode.hpp"
#include "design/encoder_stats.hpp"
#include "table/values/dates.hpp"

namespace gradfit::design {

using namespace table;

namespace {

using Occurrences = InputWarnings::Occurrences;

Occurrences count_unseen_or_missing(const Table& table, std::size_t field, const Column& column) {
  Occurrences occurrences;
  if (column.is_quantity() && column.missing > 0) return occurrences;
  for (const Token& token : table.get_tokens(field)) {
    if (column.is_quantity() ? token.parsed.type != CellType::missing
                             : token.parsed.value != unseen_level)
      continue;
    if (column.is_quantity() && !column.mean) {
      table.reject_token(token,
                         "the value is missing, and this model has no mean to impute; fill "
                         "it in, or fit the model again from a table");
    }
    if (occurrences.row_count == 0)
      occurrences.example =
          table.get_text(token).empty() ? "a blank" : quote(table.get_text(token));
    occurrences.row_count += token.cell_count;
  }
  return occurrences;
}

/// Counts the values outside the training range by more than its width. New rows often exceed it
/// slightly.
Occurrences count_out_of_range(const Table& table, std::size_t field, const Column& column,
                               const MeanAndRange& mean_and_range) {
  const double range_width = column.high - column.low;
  const auto is_out_of_range = [&](double value) {
    return value < column.low - range_width || value > column.high + range_width;
  };
  const auto [mean, low, high, weight] = mean_and_range;
  if (!column.mean || low > high || (!is_out_of_range(low) && !is_out_of_range(high))) return {};
  Occurrences occurrences{0, format_cell_value(is_out_of_range(high) ? high : low, column.kind)};
  for (std::size_t row = 0; row < table.row_count; ++row)
    occurrences.row_count += is_out_of_range(table.get_value(row, field)) ? 1 : 0;
  return occurrences;
}

}  // namespace

InputWarnings::InputWarnings(const Table& table, std::span<const Column> columns,
                             ThreadPool& thread_pool) {
  const std::vector<MeanAndRange> means_and_ranges =
      compute_means_and_ranges(table, columns, {}, thread_pool);
  for (std::size_t field = 0; field < table.feature_field_count; ++field) {
    unseen_or_missing.push_back(count_unseen_or_missing(table, field, columns[field]));
    out_of_range.push_back(
        count_out_of_range(table, field, columns[field], means_and_ranges[field]));
  }
}

void InputWarnings::merge(const InputWarnings& other) {
  for (const auto list : {&InputWarnings::unseen_or_missing, &InputWarnings::out_of_range}) {
    (this->*list).resize(std::max((this->*list).size(), (other.*list).size()));
    for (std::size_t field = 0; field < (other.*list).size(); ++field) {
      Occurrences& occurrences = (this->*list)[field];
      if (occurrences.row_count == 0) occurrences.example = (other.*list)[field].example;
      occurrences.row_count += (other.*list)[field].row_count;
    }
  }
}

std::vector<std::string> InputWarnings::format_warnings(std::span<const Column> columns) const {
  constexpr std::size_t max_warning_count = 20;
  std::vector<std::string> warnings;
  for (std::size_t field = 0; field < unseen_or_missing.size(); ++field) {
    const Column& column = columns[field];
    const auto add_warning = [&](const Occurrences& occurrences, const std::string& description) {
      if (occurrences.row_count == 0) return;
      warnings.push_back(fmt::format("column {}: {} with {}", quote(column.name),
                                     format_count(occurrences.row_count, "row"), description));
    };
    add_warning(unseen_or_missing[field],
                column.is_quantity()
                    ? "a missing value, which did not occur in training, imputed with the mean"
                    : "a category unseen in training, such as " + unseen_or_missing[field].example +
                          ", assigned the mean effect");
    if (out_of_range[field].row_count == 0) continue;
    add_warning(
        out_of_range[field],
        fmt::format("a value far outside the training range of {} to {}, such as {}",
                    format_cell_value(column.low, column.kind),
                    format_cell_value(column.high, column.kind), out_of_range[field].example));
  }
  if (warnings.size() <= max_warning_count + 1) return warnings;
  warnings[max_warning_count] =
      fmt::format("and {} more like these", warnings.size() - max_warning_count);
  warnings.resize(max_warning_count + 1);
  return warnings;
}

}  // namespace gradfit::design
