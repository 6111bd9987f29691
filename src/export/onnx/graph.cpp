#include "export/onnx/graph.hpp"

#include <algorithm>
#include <limits>
#include <protozero/pbf_builder.hpp>
#include <utility>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace gradfit::exporting::onnx {
namespace {

// The field numbers of the messages in onnx.proto. protozero requires their underlying type.
// NOLINTBEGIN(performance-enum-size)
using Tag = protozero::pbf_tag_type;
enum class ModelField : Tag { ir_version = 1, producer = 2, graph = 7, opset = 8, metadata = 14 };
enum class OpsetField : Tag { domain = 1, version = 2 };
enum class MetadataField : Tag { key = 1, value = 2 };
enum class GraphField : Tag { node = 1, name = 2, initializer = 5, input = 11, output = 12 };
enum class NodeField : Tag { input = 1, output = 2, type = 4, attribute = 5, domain = 7 };
enum class AttributeField : Tag { name = 1, integer = 3, integers = 8, strings = 9, type = 20 };
enum class TensorField : Tag {
  dims = 1,
  type = 2,
  strings = 6,
  int64s = 7,
  name = 8,
  doubles = 10
};
enum class ValueInfoField : Tag { name = 1, type = 2, description = 3 };
enum class TypeField : Tag { tensor = 1 };
enum class TensorTypeField : Tag { element_type = 1, shape = 2 };
enum class ShapeField : Tag { dimension = 1 };
enum class DimensionField : Tag { value = 1, symbol = 2 };
// NOLINTEND(performance-enum-size)

/// The values of `AttributeProto.AttributeType`.
enum class AttributeType : std::uint8_t { integer = 2, integers = 7, strings = 8 };

template <class Field>
using Message = protozero::pbf_builder<Field>;

constexpr std::string_view ml_domain = "ai.onnx.ml";

void write_tensor_info(const TensorInfo& info, GraphField field, std::string& graph_message) {
  Message<GraphField> graph(graph_message);
  Message<ValueInfoField> value_info(graph, field);
  value_info.add_string(ValueInfoField::name, info.name);
  if (!info.description.empty())
    value_info.add_string(ValueInfoField::description, std::string(info.description));
  Message<TypeField> type(value_info, ValueInfoField::type);
  Message<TensorTypeField> tensor_type(type, TypeField::tensor);
  tensor_type.add_int32(TensorTypeField::element_type, std::to_underlying(info.type));
  Message<ShapeField> shape(tensor_type, TensorTypeField::shape);
  for (const std::int64_t size : info.shape) {
    Message<DimensionField> dimension(shape, ShapeField::dimension);
    if (size == batch_dimension) {
      dimension.add_string(DimensionField::symbol, "N");
    } else {
      dimension.add_int64(DimensionField::value, size);
    }
  }
}

void write_attribute(const Attribute& attribute, Message<NodeField>& node) {
  Message<AttributeField> message(node, NodeField::attribute);
  message.add_string(AttributeField::name, std::string(attribute.name));
  AttributeType type = AttributeType::integer;
  if (const auto* integers = std::get_if<Integers>(&attribute.value)) {
    type = AttributeType::integers;
    for (const std::int64_t value : *integers) message.add_int64(AttributeField::integers, value);
  } else if (const auto* strings = std::get_if<Strings>(&attribute.value)) {
    type = AttributeType::strings;
    for (const std::string& value : *strings) message.add_string(AttributeField::strings, value);
  } else {
    message.add_int64(AttributeField::integer, std::get<std::int64_t>(attribute.value));
  }
  message.add_enum(AttributeField::type, std::to_underlying(type));
}

void write_opset(std::string_view domain, std::int64_t version, Message<ModelField>& model) {
  Message<OpsetField> opset(model, ModelField::opset);
  opset.add_string(OpsetField::domain, std::string(domain));
  opset.add_int64(OpsetField::version, version);
}

}  // namespace

void check_byte_count(std::size_t byte_count) {
  // Protocol Buffers parsers store the size of a message in a signed 32-bit integer.
  if (std::cmp_less(byte_count, std::numeric_limits<std::int32_t>::max())) return;
  fail(
      "the ONNX model needs at least {} bytes, and the format's limit is 2 GB; fit again with "
      "fewer features, levels or classes",
      byte_count);
}

Graph::Graph(const Strings& input_names) : input_names_(input_names), prefix_("gradfit_") {
  std::ranges::sort(input_names_);
  if (std::ranges::contains(input_names_, ""))
    fail("a column has an empty name, which an ONNX input cannot have; rename it and fit again");
  if (const auto found = std::ranges::adjacent_find(input_names_); found != input_names_.end())
    fail("two ONNX inputs would be named {}; rename one column and fit again", quote(*found));
  const auto has_prefix = [&](const std::string& name) { return name.starts_with(prefix_); };
  while (std::ranges::any_of(input_names_, has_prefix)) prefix_ += '_';
  Message<GraphField>(message_).add_string(GraphField::name, "gradfit");
}

std::string Graph::add_input(const TensorInfo& input) {
  write_tensor_info(input, GraphField::input, message_);
  return input.name;
}

void Graph::add_output(const std::string& tensor, TensorInfo output) {
  while (std::ranges::binary_search(input_names_, output.name)) output.name += '_';
  write_node("Identity", {tensor}, {output.name}, {});
  write_tensor_info(output, GraphField::output, message_);
}

std::string Graph::add_doubles(std::span<const double> values, const Integers& shape) {
  check_byte_count(message_.size() + values.size_bytes());
  std::string data;
  Message<TensorField>(data).add_packed_double(TensorField::doubles, values.begin(), values.end());
  return add_initializer(ElementType::float64, shape, std::move(data));
}

std::string Graph::add_integers(const Integers& values, const Integers& shape) {
  std::string data;
  Message<TensorField>(data).add_packed_int64(TensorField::int64s, values.begin(), values.end());
  return add_initializer(ElementType::int64, shape, std::move(data));
}

std::string Graph::add_strings(const Strings& values) {
  std::string data;
  for (const std::string& value : values)
    Message<TensorField>(data).add_string(TensorField::strings, value);
  return add_initializer(ElementType::string, {std::ssize(values)}, std::move(data));
}

std::string Graph::add_node(std::string_view type, const Strings& inputs,
                            const std::vector<Attribute>& attributes) {
  Strings outputs{make_tensor_name(type)};
  if (type == "StringSplit") outputs.push_back(make_tensor_name("count"));
  write_node(type, inputs, outputs, attributes);
  return outputs.front();
}

std::string Graph::add_cast(const std::string& tensor, ElementType type) {
  return add_node("Cast", {tensor}, {{"to", std::int64_t{std::to_underlying(type)}}});
}

std::string Graph::add_reshape(const std::string& tensor, const Integers& shape) {
  return add_node("Reshape", {tensor, add_integers(shape, {std::ssize(shape)})});
}

std::string Graph::serialize_model(const std::map<std::string, std::string>& metadata) const {
  // `Equal` accepts doubles from opset 11, and `StringSplit` exists from opset 20. Each IR version
  // is the one that was released with its opset.
  const auto [opset_version, ir_version] =
      has_string_operators_ ? std::pair(20, 9) : std::pair(11, 6);
  constexpr std::int64_t ml_opset_version = 2;  // The first with `LabelEncoder.keys_strings`.
  check_byte_count(message_.size());
  std::string bytes;
  Message<ModelField> model(bytes);
  model.add_int64(ModelField::ir_version, ir_version);
  model.add_string(ModelField::producer, "gradfit");
  write_opset("", opset_version, model);
  if (has_string_operators_) write_opset(ml_domain, ml_opset_version, model);
  for (const auto& [key, value] : metadata) {
    Message<MetadataField> entry(model, ModelField::metadata);
    entry.add_string(MetadataField::key, key);
    entry.add_string(MetadataField::value, value);
  }
  model.add_message(ModelField::graph, message_);
  check_byte_count(bytes.size());
  return bytes;
}

std::string Graph::make_tensor_name(std::string_view suffix) {
  return fmt::format("{}{}_{}", prefix_, tensor_count_++, suffix);
}

std::string Graph::add_initializer(ElementType type, const Integers& shape, std::string values) {
  constexpr std::size_t max_shared_size = 64;  // Covers the scalars and shapes, which repeat.
  Message<TensorField> tensor(values);
  for (const std::int64_t size : shape) tensor.add_int64(TensorField::dims, size);
  tensor.add_int32(TensorField::type, std::to_underlying(type));
  std::string name = make_tensor_name("constant");
  if (values.size() <= max_shared_size) {
    const auto [found, is_new] = small_initializers_.try_emplace(values, name);
    if (!is_new) return found->second;
  }
  tensor.add_string(TensorField::name, name);
  Message<GraphField>(message_).add_message(GraphField::initializer, values);
  return name;
}

void Graph::write_node(std::string_view type, const Strings& inputs, const Strings& outputs,
                       const std::vector<Attribute>& attributes) {
  Message<GraphField> graph(message_);
  Message<NodeField> node(graph, GraphField::node);
  for (const std::string& name : inputs) node.add_string(NodeField::input, name);
  for (const std::string& name : outputs) node.add_string(NodeField::output, name);
  node.add_string(NodeField::type, std::string(type));
  for (const Attribute& attribute : attributes) write_attribute(attribute, node);
  if (type == "LabelEncoder") node.add_string(NodeField::domain, std::string(ml_domain));
  has_string_operators_ |= type == "LabelEncoder" || type == "StringSplit";
}

}  // namespace gradfit::exporting::onnx
