#pragma once

#include <simdjson.h>

#include <nlohmann/json.hpp>
#include <span>
#include <string>
#include <vector>

#include "gradfit/equation.hpp"

namespace gradfit::model {

/// Parses a model file. There can be millions of coefficients, so they are streamed directly into
/// the equations; only the other members are parsed into a JSON tree.
class ModelParser {
 public:
  /// The text is not reallocated if it has this many bytes of spare capacity.
  static constexpr std::size_t padding = simdjson::SIMDJSON_PADDING;

  explicit ModelParser(std::string text);

  /// Returns every member except `coefficients`. `nlohmann::ordered_json` would take quadratic time
  /// in the number of keys, and overflow the stack on deep nesting.
  nlohmann::json parse_metadata();
  /// Appends each feature's coefficient to each of `equations`, and returns the feature names.
  std::vector<std::string> read_coefficients(std::span<Equation> equations);

 private:
  /// Throws the syntax error with its line number if there is one, otherwise `Error` with `cause`.
  [[noreturn]] void throw_parse_error(const simdjson::simdjson_error& error,
                                      std::string_view cause) const;

  std::string text_;
  simdjson::ondemand::parser parser_;
  simdjson::ondemand::document document_;
};

}  // namespace gradfit::model
