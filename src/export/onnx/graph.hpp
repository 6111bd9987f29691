#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace gradfit::exporting::onnx {

/// The values of `TensorProto.DataType` in onnx.proto.
enum class ElementType : std::uint8_t { int64 = 7, string = 8, boolean = 9, float64 = 11 };

using Integers = std::vector<std::int64_t>;
using Strings = std::vector<std::string>;

/// In the shape of an input or output, the symbolic number of rows `N`.
constexpr std::int64_t batch_dimension = -1;

/// An input or output of a graph.
struct TensorInfo {
  std::string name;
  ElementType type = ElementType::float64;
  Integers shape = {batch_dimension};
  std::string_view description = {};
};

struct Attribute {
  std::string_view name;
  std::variant<std::int64_t, Integers, Strings> value;
};

/// Throws `Error` if a serialized model cannot have `byte_count` bytes.
void check_byte_count(std::size_t byte_count);

/// Serializes an ONNX graph as its parts are added. A tensor is identified by its name.
///
/// Only operators whose signature is the same in all opsets from 11 on may be added, so that the
/// nodes are also valid inside a graph of a later opset.
class Graph {
 public:
  /// Throws `Error` if one of `input_names` is empty or duplicated.
  explicit Graph(const Strings& input_names);

  /// Declares an input, whose name must be one of `input_names`, and returns that name.
  std::string add_input(const TensorInfo& input);
  /// Declares `tensor` as an output. Underscores are appended to a name that an input has.
  void add_output(const std::string& tensor, TensorInfo output);

  // These functions return the name of a constant. An empty `shape` is a scalar.
  std::string add_doubles(std::span<const double> values, const Integers& shape);
  std::string add_integers(const Integers& values, const Integers& shape);
  std::string add_strings(const Strings& values);
  std::string add_double(double value) { return add_doubles({&value, 1}, {}); }
  std::string add_integer(std::int64_t value) { return add_integers({value}, {}); }

  /// Adds a node of the operator `type`, and returns the name of its first output.
  std::string add_node(std::string_view type, const Strings& inputs,
                       const std::vector<Attribute>& attributes = {});
  /// Adds a node of the binary operator `type` whose right operand is a scalar.
  std::string add_scalar_node(std::string_view type, const std::string& left, double right) {
    return add_node(type, {left, add_double(right)});
  }
  std::string add_cast(const std::string& tensor, ElementType type);
  std::string add_reshape(const std::string& tensor, const Integers& shape);

  /// Returns the serialized `ModelProto`, with the lowest opsets that define its operators.
  [[nodiscard]] std::string serialize_model(
      const std::map<std::string, std::string>& metadata) const;

 private:
  std::string make_tensor_name(std::string_view suffix);
  /// Adds an initializer. `values` is its serialized data field.
  std::string add_initializer(ElementType type, const Integers& shape, std::string values);
  void write_node(std::string_view type, const Strings& inputs, const Strings& outputs,
                  const std::vector<Attribute>& attributes);

  Strings input_names_;  ///< Sorted.
  std::string prefix_;   ///< The prefix of internal tensor names, which no input name has.
  std::size_t tensor_count_ = 0;
  std::map<std::string, std::string> small_initializers_;  ///< Names by serialized tensor.
  bool has_string_operators_ = false;
  std::string message_;  ///< The serialized `GraphProto`.
};

}  // namespace gradfit::exporting::onnx
