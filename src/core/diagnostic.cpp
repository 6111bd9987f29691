#include "core/diagnostic.hpp"

#include <algorithm>

#include "gradfit/options.hpp"

namespace gradfit {

Diagnostic expand_pattern(fmt::string_view pattern, fmt::format_args arguments,
                          std::initializer_list<const Diagnostic*> diagnostics) {
  std::string_view remaining(pattern.data(), pattern.size());
  std::size_t argument_index = 0;
  const auto take_prefix = [&](std::size_t size) {
    std::string prefix(remaining.substr(0, size));
    remaining.remove_prefix(prefix.size());
    return prefix;
  };
  // Consumes and formats the next field, or else consumes `size` bytes of literal text.
  const auto take_text = [&](std::size_t size) {
    if (!remaining.starts_with('{')) return take_prefix(size);
    return fmt::vformat(
        take_prefix(remaining.find('}') + 1).insert(1, std::to_string(argument_index++)),
        arguments);
  };
  Diagnostic result;
  while (!remaining.empty()) {
    if (remaining.starts_with('@')) {
      take_prefix(1);
      Diagnostic::Part& part = result.parts.emplace_back();
      part.option = take_text(remaining.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_"));
      if (!remaining.starts_with('(')) continue;
      take_prefix(1);
      if (remaining.starts_with("true)") || remaining.starts_with("false)")) {
        part.flag_value = take_prefix(remaining.find(')')) == "true";
      } else {
        part.text = take_text(remaining.find(')'));
      }
      take_prefix(1);
    } else {
      const Diagnostic* nested =
          remaining.starts_with('{') ? diagnostics.begin()[argument_index] : nullptr;
      const Diagnostic text = take_text(remaining.find_first_of("@{"));
      result.parts.append_range((nested != nullptr ? *nested : text).parts);
    }
  }
  return result;
}

std::string flag_of(std::string_view name) {
  std::string flag = fmt::format("--{}", name);
  std::ranges::replace(flag, '_', '-');
  return flag;
}

std::string to_string(const Diagnostic& diagnostic) {
  std::string message;
  for (const auto& [text, option, flag_value] : diagnostic.parts) {
    if (!option.empty())
      message += flag_of(flag_value == false ? "no_" + option : option) + (text.empty() ? "" : " ");
    message += text;
  }
  return message;
}

}  // namespace gradfit
