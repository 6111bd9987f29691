// The outputs of the ONNX graph, as functions of its margins.

#include "gradfit/onnx.hpp"

#include <fmt/format.h>

#include <array>
#include <charconv>
#include <limits>
#include <ranges>
#include <set>

#include "core/text.hpp"
#include "export/onnx/margins.hpp"
#include "loss/loss.hpp"
#include "table/values/numbers.hpp"

namespace gradfit {
namespace exporting::onnx {
namespace {

std::string add_logistic_function(Graph& graph, const std::string& margins) {
  // ONNX Runtime's `Sigmoid` loses the relative precision of a small probability.
  const std::string one = graph.add_double(1);
  const std::string odds = graph.add_node("Exp", {graph.add_node("Neg", {margins})});
  return graph.add_node("Div", {one, graph.add_node("Add", {one, odds})});
}

std::string add_inverse_link(Graph& graph, const std::string& margins, loss::Link link) {
  switch (link) {
    case loss::Link::identity:
      break;
    case loss::Link::logit:
      return add_logistic_function(graph, margins);
    case loss::Link::log:
      return graph.add_node("Exp", {margins});
  }
  return margins;
}

/// Returns `values`, with `bound` where `comparison`, `Less` or `Greater`, holds against it. Unlike
/// `Min` and `Max`, this preserves NaN in every runtime.
std::string add_clamp(Graph& graph, const std::string& values, std::string_view comparison,
                      double bound) {
  const std::string constant = graph.add_double(bound);
  return graph.add_node("Where",
                        {graph.add_node(comparison, {values, constant}), constant, values});
}

std::string add_one_vs_rest_probabilities(Graph& graph, const std::string& margins) {
  // The softmax of log σ(m) = min(m, 0) + log σ(|m|) is defined even if every σ(m) underflows.
  const std::string logarithms = graph.add_node(
      "Add",
      {add_clamp(graph, margins, "Greater", 0),
       graph.add_node("Log", {add_logistic_function(graph, graph.add_node("Abs", {margins}))})});
  return graph.add_node("Softmax", {logarithms}, {{"axis", 1}});
}

std::string add_modified_huber_probabilities(Graph& graph, const std::string& margins,
                                             std::int64_t class_count) {
  const std::string clipped = add_clamp(graph, add_clamp(graph, margins, "Less", -1), "Greater", 1);
  const std::string scores = graph.add_node("Add", {clipped, graph.add_double(1)});
  const std::string totals = graph.add_node(
      "MatMul", {scores, graph.add_doubles(std::vector<double>(class_count, 1), {class_count, 1})});
  // If all scores are 0, the classes are equally likely.
  return graph.add_node("Where", {graph.add_node("Equal", {totals, graph.add_double(0)}),
                                  graph.add_double(1 / static_cast<double>(class_count)),
                                  graph.add_node("Div", {scores, totals})});
}

/// Returns the output `probabilities`, with shape [N, classes].
std::string add_scores(Graph& graph, std::string margins, const Model& model, OnnxScores scores) {
  const bool is_binary = model.equations().size() == 1;
  if (is_binary)
    margins = graph.add_node("Mul", {margins, graph.add_doubles(std::array{-1.0, 1.0}, {2})});
  switch (scores) {
    case OnnxScores::automatic:
      break;
    case OnnxScores::margins:
      return margins;
    case OnnxScores::one_vs_rest:
      return add_one_vs_rest_probabilities(graph, margins);
    case OnnxScores::modified_huber:
      return add_modified_huber_probabilities(graph, margins, std::ssize(model.labels));
  }
  return is_binary ? add_logistic_function(graph, margins)
                   : graph.add_node("Softmax", {margins}, {{"axis", 1}});
}

/// Returns the index of each row's class with shape [N], or the number of classes for NaN margins.
std::string add_class_indices(Graph& graph, const std::string& margins, const Model& model) {
  const std::string first_margins =
      graph.add_node("Gather", {margins, graph.add_integer(0)}, {{"axis", 1}});
  const std::string indices =
      model.equations().size() == 1
          ? graph.add_node("Where", {graph.add_node("Less", {first_margins, graph.add_double(0)}),
                                     graph.add_integer(0), graph.add_integer(1)})
          : graph.add_node("ArgMax", {margins}, {{"axis", 1}, {"keepdims", 0}});
  return graph.add_node("Where", {graph.add_node("IsNaN", {first_margins}),
                                  graph.add_integer(std::ssize(model.labels)), indices});
}

/// Returns a constant with `labels` and then the prediction for an invalid row, and its type. The
/// type is the first of boolean, int64, double and string that represents all labels.
std::pair<std::string, ElementType> add_labels(Graph& graph, Strings labels,
                                               bool has_string_labels) {
  Integers booleans;
  Integers integers;
  std::vector<double> numbers;
  for (const std::string& label : labels) {
    if (has_string_labels) break;
    const std::string lower = to_ascii_lower(label);
    if (lower == "true" || lower == "false") booleans.push_back(lower == "true" ? 1 : 0);
    std::int64_t integer = 0;
    std::from_chars(label.data(), label.data() + label.size(), integer);
    if (std::to_string(integer) == label) integers.push_back(integer);
    const std::optional<double> number = table::parse_plain_number(label);
    // Only a decimal fraction may have another spelling: `007` is a code.
    if (number && (label == format_class_label(*number) || label.contains('.')))
      numbers.push_back(*number);
  }
  const Integers shape{std::ssize(labels) + 1};
  if (labels.size() == 2 && booleans.size() == 2 && booleans[0] != booleans[1]) {
    booleans.push_back(0);
    return {graph.add_cast(graph.add_integers(booleans, shape), ElementType::boolean),
            ElementType::boolean};
  }
  if (integers.size() == labels.size()) {
    integers.push_back(std::numeric_limits<std::int64_t>::min());
    return {graph.add_integers(integers, shape), ElementType::int64};
  }
  // Labels such as 1.1 and 1.10 must stay distinct.
  if (std::set(std::from_range, numbers).size() == labels.size()) {
    numbers.push_back(std::numeric_limits<double>::quiet_NaN());
    return {graph.add_doubles(numbers, shape), ElementType::float64};
  }
  labels.emplace_back();
  return {graph.add_strings(labels), ElementType::string};
}

/// Returns `model` without the examples of its cell formats. `ExportModel` rejects some formats,
/// but an ONNX graph receives numbers that are already parsed.
Model remove_format_examples(Model model) {
  for (Column& column : model.columns) column.format_examples.clear();
  model.offset_format_examples.clear();
  return model;
}

}  // namespace
}  // namespace exporting::onnx

std::string to_onnx(const Model& model, const OnnxOptions& options) {
  using namespace exporting::onnx;
  const std::int64_t equation_count = std::ssize(model.equations());
  check_byte_count(sizeof(double) * model.features.size() * model.equations().size());
  const exporting::ExportModel export_model(remove_format_examples(model));
  const Integers matrix_indices = list_matrix_indices(model, options.has_matrix_input);
  const Strings input_names = list_input_names(export_model, matrix_indices);
  Graph graph(input_names);
  const std::string margins = add_margins(graph, model, export_model, matrix_indices);
  const std::int64_t row_count = input_names.empty() ? 1 : batch_dimension;

  std::map<std::string, std::string> metadata;
  if (model.options.formula) metadata.emplace("formula", *model.options.formula);

  if (!model.is_classifier()) {
    const std::string means =
        add_inverse_link(graph, margins, loss::get_link(get_loss_spec(model.options)));
    if (equation_count == 1) {
      graph.add_output(graph.add_reshape(means, {-1}),
                       {"prediction", ElementType::float64, {row_count}});
    } else {
      graph.add_output(means, {"prediction", ElementType::float64, {row_count, equation_count}});
    }
    return graph.serialize_model(metadata);
  }

  const auto [labels, label_type] = add_labels(graph, model.labels, options.has_string_labels);
  graph.add_output(graph.add_node("Gather", {labels, add_class_indices(graph, margins, model)}),
                   {"prediction", label_type, {row_count}});
  if (export_model.has_probabilities || options.scores != OnnxScores::automatic) {
    graph.add_output(add_scores(graph, margins, model, options.scores),
                     {"probabilities",
                      ElementType::float64,
                      {row_count, std::ssize(model.labels)},
                      "Column k belongs to the label in the metadata entry label_k."});
  }
  for (const auto [index, label] : std::views::enumerate(model.labels))
    metadata.emplace(fmt::format("label_{}", index), label);
  return graph.serialize_model(metadata);
}

}  // namespace gradfit
