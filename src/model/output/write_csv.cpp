#include "model/output/write_csv.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>

#include "core/fail.hpp"
#include "core/text.hpp"
#include "gradfit/generate.hpp"
#include "model/output/write_chunks.hpp"
#include "table/values/numbers.hpp"

namespace gradfit {
namespace {

/// Quotes `text` as a CSV cell where needed, and prefixes `'` if a spreadsheet would evaluate it as
/// a formula.
std::string escape_cell(std::string_view text) {
  const std::string_view start = text.substr(std::min(text.size(), text.find_first_not_of(" \n")));
  const bool is_formula = start.find_first_of("=+-@\t\r") == 0 && !table::parse_plain_number(text);
  std::string cell = is_formula ? "'" : "";
  for (const char character : text) cell.append(character == '"' ? 2 : 1, character);
  // Some spreadsheets also split at semicolons and tabs.
  return text.find_first_of(",;\"\t\r\n") == std::string_view::npos ? cell
                                                                    : fmt::format("\"{}\"", cell);
}

void append_number(fmt::memory_buffer& text, double number, char terminator) {
  constexpr std::size_t max_length = 32;
  const std::size_t old_size = text.size();
  text.resize(old_size + max_length);
  char* end = fmt::format_to(text.data() + old_size, FMT_COMPILE("{}"), number);
  *end++ = terminator;
  text.resize(end - text.data());
}

std::string format_header(std::span<const std::string> names, char separator) {
  return fmt::format("{}\n", fmt::join(names | std::views::transform(escape_cell),
                                       std::string_view(&separator, 1)));
}

}  // namespace

std::vector<std::string> list_output_columns(const Model& model, const Predictions& predictions) {
  std::vector names(std::from_range, predictions.kept | std::views::transform(&KeptColumn::name));
  names.emplace_back("prediction");
  if (!predictions.probabilities.empty()) {
    for (const std::string& label : model.labels) names.push_back("p_" + label);
  }
  for (const KeptColumn& column : predictions.kept) {
    if (std::ranges::contains(std::span(names).subspan(predictions.kept.size()), column.name))
      fail("the output has its own column {}; rename the one to keep", quote(column.name));
  }
  return names;
}

void write_predictions(const Model& model, const Predictions& predictions, const TextSink& sink,
                       std::size_t thread_count) {
  ThreadPool thread_pool(thread_count);
  model::write_predicted_rows(model, predictions, true, ',', sink, thread_pool);
}

void model::write_predicted_rows(const Model& model, const Predictions& predictions,
                                 bool has_header, char separator, const TextSink& sink,
                                 ThreadPool& thread_pool) {
  if (has_header) sink(format_header(list_output_columns(model, predictions), separator));
  const bool has_probabilities = !predictions.probabilities.empty();
  std::vector<std::string> labels;
  labels.reserve(model.labels.size());
  for (const std::string& label : model.labels)
    labels.push_back(escape_cell(label) + (has_probabilities ? separator : '\n'));
  const auto append_row = [&](std::size_t row, fmt::memory_buffer& text) {
    for (const KeptColumn& column : predictions.kept)
      text.append(escape_cell(column.cells[row]) + separator);
    if (labels.empty()) return append_number(text, predictions.values[row], '\n');
    text.append(labels[predictions.classes[row]]);
    for (std::size_t k = 0; k < labels.size() && has_probabilities; ++k) {
      append_number(text, predictions.probabilities[row * labels.size() + k],
                    k + 1 < labels.size() ? separator : '\n');
    }
  };
  const std::size_t row_count = std::max(predictions.values.size(), predictions.classes.size());
  write_in_chunks<fmt::memory_buffer>(row_count, labels.size() + predictions.kept.size() + 1,
                                      append_row, sink, thread_pool);
}

void write_sample(const Sample& sample, const TextSink& sink, char separator) {
  sink(format_header(sample.names, separator));
  const std::size_t feature_count = sample.names.size() - 1;
  const auto append_row = [&](std::size_t row, fmt::memory_buffer& text) {
    for (std::size_t j = 0; j < feature_count; ++j)
      append_number(text, sample.x[row * feature_count + j], separator);
    append_number(text, sample.y[row], '\n');
  };
  ThreadPool thread_pool;
  write_in_chunks<fmt::memory_buffer>(sample.y.size(), feature_count + 1, append_row, sink,
                                      thread_pool);
}

}  // namespace gradfit
