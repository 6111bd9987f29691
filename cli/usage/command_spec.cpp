#include "command_spec.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

namespace gradfit::cli {
namespace {

/// Longer alternatives would not leave room for the flag in a line of 80 columns.
constexpr std::size_t max_placeholder_length = 32;

}  // namespace

std::vector<std::string> ParameterSpec::list_all_flags() const {
  std::vector<std::string> all_flags = flags;
  if (!negated_flag.empty()) all_flags.push_back(negated_flag);
  return all_flags;
}

std::vector<std::string> ParameterSpec::list_choices() const {
  return placeholder | std::views::split('|') |
         std::views::filter([](auto part) { return part.front() >= 'a' && part.front() <= 'z'; }) |
         std::ranges::to<std::vector<std::string>>();
}

bool ParameterSpec::takes_path() const {
  return std::ranges::any_of(std::array{"FILE", "DIRECTORY", "MODEL", "DATA"},
                             [this](const char* name) { return placeholder.starts_with(name); });
}

std::string ParameterSpec::format_synopsis() const {
  const std::string value = placeholder.size() > max_placeholder_length ? "NAME" : placeholder;
  return fmt::format("{}{}{}", fmt::join(list_all_flags(), ", "),
                     flags.empty() || value.empty() ? "" : " ", value);
}

std::string ParameterSpec::format_description() const {
  if (placeholder.size() <= max_placeholder_length) return help;
  return fmt::format("One of {}. {}", fmt::join(list_choices(), ", "), help);
}

std::string CommandSpec::format_usage() const {
  if (!commands.empty()) return name + " COMMAND [options]";
  std::string usage = "gradfit " + name;
  for (const ParameterSpec& positional : positionals) usage += ' ' + positional.format_synopsis();
  return usage + " [options]";
}

std::vector<std::string> CommandSpec::list_groups() const {
  std::vector<std::string> groups;
  for (const ParameterSpec& option : options) {
    if (!std::ranges::contains(groups, option.group)) groups.push_back(option.group);
  }
  return groups;
}

}  // namespace gradfit::cli
