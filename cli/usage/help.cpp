#include <fmt/format.h>

#include <ranges>
#include <utility>

#include "usage.hpp"

namespace gradfit::cli {
namespace {

constexpr std::size_t line_width = 100;
/// Leaves room for most synopses on the line of their description.
constexpr std::size_t option_indent = 30;
constexpr std::size_t command_indent = 14;

/// Returns `prefix` and the words of `text`, which is ASCII, in lines that start at `indent`.
std::string wrap_text(std::string prefix, std::string_view text, std::size_t indent) {
  std::string lines;
  std::string line = std::move(prefix);
  const auto end_line = [&] { lines += std::exchange(line, "") + '\n'; };
  if (!line.empty() && line.size() + 2 > indent) end_line();
  for (const auto word : text | std::views::split(' ')) {
    if (line.size() + 1 + word.size() > line_width) end_line();
    line.resize(line.size() > indent ? line.size() + 1 : indent, ' ');
    line.append_range(word);
  }
  end_line();
  return lines;
}

std::string format_parameter(const ParameterSpec& parameter) {
  return wrap_text("  " + parameter.format_synopsis(), parameter.format_description(),
                   option_indent);
}

}  // namespace

std::string format_help(const CommandSpec& command) {
  std::string help =
      fmt::format("{}\nUsage: {}\n", wrap_text("", command.summary, 0), command.format_usage());
  if (!command.commands.empty()) help += "\nCommands:\n";
  for (const CommandSpec& subcommand : command.commands)
    help += wrap_text("  " + subcommand.name, subcommand.summary, command_indent);
  if (!command.positionals.empty()) help += "\nArguments:\n";
  for (const ParameterSpec& positional : command.positionals) help += format_parameter(positional);
  for (const std::string& group : command.list_groups()) {
    help += fmt::format("\n{}:\n", group);
    for (const ParameterSpec& option : command.options) {
      if (option.group == group) help += format_parameter(option);
    }
  }
  help += "\nExamples:\n";
  for (const std::string& example : command.examples) help += fmt::format("  {}\n", example);
  if (!command.remarks.empty()) help += '\n' + wrap_text("", command.remarks, 0);
  return help;
}

}  // namespace gradfit::cli
