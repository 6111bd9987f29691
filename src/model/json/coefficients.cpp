#include "model/json/coefficients.hpp"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "model/output/write_chunks.hpp"

namespace gradfit::model {
namespace {

/// Appends `number` as nlohmann::json would, without its serializer's overhead per value.
void append_number(double number, std::string& text) {
  if (!std::isfinite(number)) {
    text += "null";
    return;
  }
  constexpr std::size_t max_length = 32;
  std::array<char, max_length> digits{};
  char* end = fmt::format_to(digits.data(), FMT_COMPILE("{}"), number);
  text.append(digits.data(), end);
  if (number == std::trunc(number) && std::find(digits.data(), end, 'e') == end) text += ".0";
}

/// Appends `name` as a JSON string. Uses the serializer only if escaping may be needed.
void append_name(const std::string& name, std::string& text) {
  const auto is_unescaped = [](unsigned char c) {
    return c >= ' ' && c <= '~' && c != '"' && c != '\\';
  };
  if (std::ranges::all_of(name, is_unescaped)) {
    ((text += '"') += name) += '"';
  } else {
    text += nlohmann::json(name).dump();
  }
}

/// Writes one line per feature, formatted in parallel by `append_line(feature_index, text)`.
template <class AppendLine>
void write_feature_lines(const Model& model, const AppendLine& append_line, const TextSink& sink) {
  const auto append_entry = [&](std::size_t j, std::string& text) {
    append_line(j, text += j == 0 ? "\n" : ",\n");
  };
  ThreadPool thread_pool(model.options.threads.value_or(0));
  write_in_chunks<std::string>(model.features.size(), model.equations().size(), append_entry, sink,
                               thread_pool);
}

void write_coefficient_object(const Model& model, const Equation& equation, std::string_view indent,
                              const TextSink& sink) {
  const auto append_line = [&](std::size_t j, std::string& text) {
    append_name(model.features[j], (text += indent) += "  ");
    append_number(equation.coefficients.at(j), text += ": ");
  };
  sink("{");
  write_feature_lines(model, append_line, sink);
  sink(fmt::format("\n{}}}", indent));
}

}  // namespace

void write_coefficient_lists(const Model& model, const TextSink& sink) {
  const auto append_line = [&](std::size_t j, std::string& text) {
    append_name(model.features[j], text += "    [");
    for (const Equation& equation : model.equations())
      append_number(equation.coefficients.at(j), text += ", ");
    text += ']';
  };
  sink("[");
  write_feature_lines(model, append_line, sink);
  sink("\n  ]");
}

void write_coefficient_objects(const Model& model, const TextSink& sink) {
  if (model.class_equations.empty()) return write_coefficient_object(model, model, "  ", sink);
  for (std::size_t k = 0; k < model.class_equations.size(); ++k) {
    const std::string label = nlohmann::json(model.labels.at(k)).dump();
    sink(fmt::format("{}\n    {}: ", k == 0 ? '{' : ',', label));
    write_coefficient_object(model, model.class_equations[k], "    ", sink);
  }
  sink("\n  }");
}

}  // namespace gradfit::model
