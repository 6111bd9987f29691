#include <fmt/format.h>

#include <gradfit/gradfit.hpp>

#include "usage.hpp"

namespace gradfit::cli {
namespace {

/// Returns `text` as one line of roff. Hyphens and quotes stay ASCII, so that they can be copied.
std::string escape_roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char character : text) {
    escaped += character == '\\'   ? "\\e"
               : character == '-'  ? "\\-"
               : character == '\'' ? "\\(aq"
               : character == '`'  ? "\\(ga"
               : character == '^'  ? "\\(ha"
               : character == '~'  ? "\\(ti"
                                   : std::string(1, character);
  }
  return escaped;
}

std::string format_roff_item(std::string_view term, std::string_view description) {
  return fmt::format(".TP\n\\fB{}\\fR\n{}\n", escape_roff(term), escape_roff(description));
}

/// Returns the remarks and examples of `command`.
std::string format_roff_examples(const CommandSpec& command) {
  std::string text;
  if (!command.remarks.empty()) text += fmt::format(".PP\n{}\n", escape_roff(command.remarks));
  text += ".PP\n.EX\n";
  for (const std::string& example : command.examples) text += escape_roff(example) + '\n';
  return text + ".EE\n";
}

std::string format_roff_section(const CommandSpec& command) {
  std::string text = fmt::format(".SH \"{}\"\n{}.\n", escape_roff(command.format_usage()),
                                 escape_roff(command.summary));
  text += format_roff_examples(command);
  for (const ParameterSpec& positional : command.positionals)
    text += format_roff_item(positional.format_synopsis(), positional.format_description());
  for (const std::string& group : command.list_groups()) {
    text += fmt::format(".SS \"{}\"\n", escape_roff(group));
    for (const ParameterSpec& option : command.options) {
      if (option.group == group)
        text += format_roff_item(option.format_synopsis(), option.format_description());
    }
  }
  return text;
}

}  // namespace

std::string format_man_page(const CommandSpec& program) {
  // The page has no date, so that builds are reproducible.
  std::string page = fmt::format(
      ".TH GRADFIT 1 \"\" \"gradfit {}\" \"User Commands\"\n.nh\n.ad l\n"
      ".SH NAME\ngradfit \\- {}\n.SH SYNOPSIS\n{}\n.SH DESCRIPTION\n",
      version(), escape_roff(program.summary), escape_roff(program.format_usage()));
  for (const CommandSpec& command : program.commands)
    page += format_roff_item(command.name, command.summary);
  for (const ParameterSpec& option : program.options)
    page += format_roff_item(option.format_synopsis(), option.format_description());
  page += format_roff_examples(program);
  for (const CommandSpec& command : program.commands) page += format_roff_section(command);
  return page;
}

}  // namespace gradfit::cli
