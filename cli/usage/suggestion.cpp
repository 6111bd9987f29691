#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "usage.hpp"

namespace gradfit::cli {
namespace {

/// Returns `name` without leading hyphens, in lower case, and with `-` for `_`.
std::string normalize_name(std::string_view name) {
  std::string normalized(name.substr(std::min(name.find_first_not_of('-'), name.size())));
  for (char& character : normalized) {
    const int lower_case = std::tolower(static_cast<unsigned char>(character));
    character = character == '_' ? '-' : static_cast<char>(lower_case);
  }
  return normalized;
}

/// Returns the least number of insertions, deletions, substitutions and swaps of adjacent
/// characters that turn `first` into `second`.
std::size_t compute_edit_distance(std::string_view first, std::string_view second) {
  std::vector distance(first.size() + 1, std::vector<std::size_t>(second.size() + 1));
  for (std::size_t i = 0; i <= first.size(); ++i) {
    for (std::size_t j = 0; j <= second.size(); ++j) {
      if (i == 0 || j == 0) {
        distance[i][j] = i + j;
        continue;
      }
      distance[i][j] = std::min({distance[i - 1][j] + 1, distance[i][j - 1] + 1,
                                 distance[i - 1][j - 1] + (first[i - 1] != second[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && first[i - 1] == second[j - 2] && first[i - 2] == second[j - 1])
        distance[i][j] = std::min(distance[i][j], distance[i - 2][j - 2] + 1);
    }
  }
  return distance.back().back();
}

/// Returns the candidate that `name` most likely misspells or abbreviates, if any is near.
std::optional<std::string> find_nearest_name(std::string_view name,
                                             const std::vector<std::string>& candidates) {
  // One edit in three characters separates a typo from another word, and an abbreviation of fewer
  // characters is too ambiguous.
  constexpr std::size_t characters_per_edit = 3;
  const std::string typed = normalize_name(name);
  const std::size_t max_distance = typed.size() / characters_per_edit;
  std::optional<std::string> nearest;
  std::size_t best_distance = max_distance + 1;
  for (const std::string& candidate : candidates) {
    const std::string expected = normalize_name(candidate);
    if (typed.size() > 2 * expected.size()) continue;
    std::size_t distance = compute_edit_distance(typed, expected);
    if (max_distance > 0 && expected.starts_with(typed))
      distance = std::min(distance, max_distance);
    if (distance < best_distance) {
      best_distance = distance;
      nearest = candidate;
    }
  }
  return nearest;
}

std::vector<std::string> list_flags(const CommandSpec& command) {
  std::vector<std::string> flags;
  for (const ParameterSpec& option : command.options) flags.append_range(option.list_all_flags());
  return flags;
}

std::string format_suggestion(std::string_view name, const std::vector<std::string>& candidates) {
  const std::optional<std::string> nearest = find_nearest_name(name, candidates);
  return nearest ? fmt::format(" (did you mean {}?)", *nearest) : "";
}

}  // namespace

std::string describe_unknown_argument(const CommandSpec& program, const CommandSpec& command,
                                      std::string_view argument) {
  if (!argument.starts_with('-') || argument == "-") {
    if (command.commands.empty())
      return fmt::format("'{}' is one argument too many for {}", argument, command.name);
    std::vector<std::string> names;
    names.reserve(command.commands.size());
    for (const CommandSpec& subcommand : command.commands) names.push_back(subcommand.name);
    return fmt::format("there is no command '{}'{}", argument, format_suggestion(argument, names));
  }
  const std::string flag(argument.substr(0, argument.find('=')));
  std::vector<std::string> accepting_commands;
  for (const CommandSpec& other : program.commands) {
    if (std::ranges::contains(list_flags(other), flag)) accepting_commands.push_back(other.name);
  }
  if (!accepting_commands.empty()) {
    return fmt::format(
        "{} is an option of {}{}", flag, fmt::join(accepting_commands, ", "),
        command.commands.empty() ? ", not of " + command.name : "; it must follow the command");
  }
  return fmt::format("there is no option {}{}", flag, format_suggestion(flag, list_flags(command)));
}

}  // namespace gradfit::cli
