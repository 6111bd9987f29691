#include "model/json/model_parser.hpp"

#include <new>
#include <utility>

#include "core/fail.hpp"
#include "core/memory.hpp"

namespace gradfit::model {

ModelParser::ModelParser(std::string text) : text_(std::move(text)) {
  constexpr std::string_view byte_order_mark = "\xEF\xBB\xBF";
  if (text_.starts_with(byte_order_mark)) text_.erase(0, byte_order_mark.size());
  text_.reserve(text_.size() + padding);
}

nlohmann::json ModelParser::parse_metadata() {
  nlohmann::json members = nlohmann::json::object();
  try {
    document_ = parser_.iterate(text_.data(), text_.size(), text_.capacity());
    for (auto member : document_.get_object()) {
      const std::string key(member.unescaped_key().value());
      if (key != "coefficients")
        members[key] = nlohmann::json::parse(simdjson::to_json_string(member.value()).value());
    }
    const bool has_trailing_text = document_.current_location().error() == simdjson::SUCCESS;
    if (has_trailing_text) throw simdjson::simdjson_error(simdjson::TAPE_ERROR);
  } catch (const simdjson::simdjson_error& error) {
    throw_parse_error(error, "it has no \"format\": \"gradfit-model\" member");
  } catch (const nlohmann::json::parse_error& error) {
    throw_parse_error(simdjson::simdjson_error(simdjson::TAPE_ERROR), error.what());
  }
  return members;
}

std::vector<std::string> ModelParser::read_coefficients(std::span<Equation> equations) {
  std::vector<std::string> names;
  std::size_t entry_count = 0;
  try {
    document_.rewind();
    simdjson::ondemand::array entries = document_["coefficients"].get_array();
    reserve_large(names, entries.count_elements());
    for (Equation& equation : equations) reserve_large(equation.coefficients, names.capacity());
    for (auto entry : entries) {
      std::size_t item_count = 0;
      for (auto item : entry.get_array()) {
        if (item_count == 0) names.emplace_back(item.get_string().value());
        if (item_count > 0 && item_count <= equations.size())
          equations[item_count - 1].coefficients.push_back(item.get_double());
        ++item_count;
      }
      if (item_count != 1 + equations.size())
        throw simdjson::simdjson_error(simdjson::INCORRECT_TYPE);
      ++entry_count;
    }
  } catch (const simdjson::simdjson_error& error) {
    throw_parse_error(error,
                      fmt::format("entry {} of the coefficients is not a name and a number{}",
                                  entry_count + 1, equations.size() > 1 ? " for each class" : ""));
  }
  return names;
}

void ModelParser::throw_parse_error(const simdjson::simdjson_error& error,
                                    std::string_view cause) const {
  if (error.error() == simdjson::MEMALLOC) throw std::bad_alloc();
  // On a syntax error this throws with the line number, which simdjson does not report.
  [[maybe_unused]] const nlohmann::json parsed = nlohmann::json::parse(text_);
  fail("{}", cause);
}

}  // namespace gradfit::model
