#include <fmt/format.h>
#include <fmt/ranges.h>

#include "usage.hpp"

namespace gradfit::cli {
namespace {

/// Returns the first sentence of `help`, with a backslash before each of `special_characters`.
/// Quotes are omitted, so that the result can stand in single quotes in every shell.
std::string format_hint(std::string_view help, std::string_view special_characters = "") {
  std::string hint;
  for (const char character : help.substr(0, help.find(". "))) {
    if (special_characters.contains(character)) hint += '\\';
    if (character != '\'' && character != '`') hint += character;
  }
  return hint;
}

std::string join_choices(const ParameterSpec& parameter) {
  return fmt::format("{}", fmt::join(parameter.list_choices(), " "));
}

/// Returns the statement that selects what bash offers as the value of `parameter`.
std::string format_bash_action(const ParameterSpec& parameter) {
  return parameter.takes_path() ? "return" : fmt::format("words='{}'", join_choices(parameter));
}

std::string format_bash_script(const CommandSpec& program) {
  std::string value_cases;
  std::string flag_cases;
  std::string positional_cases;
  std::vector<std::string> program_words;
  for (const CommandSpec& command : program.commands) {
    program_words.push_back(command.name);
    std::vector<std::string> flags;
    for (const ParameterSpec& option : command.options) {
      flags.append_range(option.list_all_flags());
      if (option.placeholder.empty()) continue;
      value_cases += fmt::format("    {0}:{1}) {2} ;;\n", command.name,
                                 fmt::join(option.flags, fmt::format(" | {}:", command.name)),
                                 format_bash_action(option));
    }
    flag_cases +=
        fmt::format("        {}:-*) words='{}' ;;\n", command.name, fmt::join(flags, " "));
    if (!command.positionals.empty()) {
      positional_cases += fmt::format("        {}:*) {} ;;\n", command.name,
                                      format_bash_action(command.positionals.back()));
    }
  }
  for (const ParameterSpec& option : program.options) program_words.append_range(option.flags);
  return fmt::format(R"script(_gradfit() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local command= words=
  ((COMP_CWORD > 1)) && command=${{COMP_WORDS[1]}}
  # Bash splits --flag=value into three words.
  [[ $previous == = ]] && previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  [[ $current == = ]] && current=
  # With no reply, bash completes a path.
  COMPREPLY=()
  case $command:$previous in
{}    *)
      case $command:$current in
        :*) words='{}' ;;
{}{}      esac ;;
  esac
  compopt +o default 2>/dev/null
  COMPREPLY=($(compgen -W "$words" -- "$current"))
}}
complete -o default -F _gradfit gradfit
)script",
                     value_cases, fmt::join(program_words, " "), flag_cases, positional_cases);
}

/// Returns the `:message:action` part of a specification for zsh's `_arguments`.
std::string format_zsh_action(const ParameterSpec& parameter) {
  if (parameter.takes_path()) return ":file:_files";
  const std::string choices = join_choices(parameter);
  return choices.empty() ? ":value: " : fmt::format(":value:({})", choices);
}

std::string format_zsh_arguments(const CommandSpec& command) {
  std::string arguments = "_arguments";
  for (const ParameterSpec& option : command.options) {
    for (const std::string& flag : option.list_all_flags()) {
      const bool takes_value = !option.placeholder.empty();
      const char* value_marker = !takes_value ? "" : flag.starts_with("--") ? "=" : "+";
      arguments += fmt::format(" \\\n        '*{}{}[{}]{}'", flag, value_marker,
                               format_hint(option.help, "[]:\\"),
                               takes_value ? format_zsh_action(option) : "");
    }
  }
  for (const ParameterSpec& positional : command.positionals) {
    arguments +=
        fmt::format(" \\\n        '{}{}'", positional.placeholder.ends_with("...") ? "*" : "",
                    format_zsh_action(positional));
  }
  return arguments;
}

std::string format_zsh_script(const CommandSpec& program) {
  std::string commands;
  std::string cases;
  for (const CommandSpec& command : program.commands) {
    commands += fmt::format("      '{}:{}'\n", command.name, format_hint(command.summary));
    cases += fmt::format("    {})\n      {} ;;\n", command.name, format_zsh_arguments(command));
  }
  return fmt::format(R"script(#compdef gradfit
_gradfit() {{
  if ((CURRENT == 2)); then
    local -a subcommands=(
{}    )
    _describe command subcommands || {}
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
# The file is either loaded from fpath as the function's body, or sourced.
if [[ $funcstack[1] == _gradfit ]]; then _gradfit "$@"; else compdef _gradfit gradfit; fi
)script",
                     commands, format_zsh_arguments(program), cases);
}

/// Returns the options of fish's `complete` that select the value of `parameter`.
std::string format_fish_action(const ParameterSpec& parameter) {
  return parameter.takes_path() ? " -F" : fmt::format(" -f -a '{}'", join_choices(parameter));
}

/// Returns the `complete` lines for the parameters of `command`, which apply under `condition`.
std::string format_fish_lines(const CommandSpec& command, std::string_view condition) {
  const std::string prefix = fmt::format("complete -c gradfit -n '{}'", condition);
  std::string lines;
  for (const ParameterSpec& option : command.options) {
    lines += prefix;
    for (const std::string& flag : option.list_all_flags())
      lines += flag.starts_with("--") ? " -l " + flag.substr(2) : " -s " + flag.substr(1);
    if (!option.placeholder.empty()) lines += " -r" + format_fish_action(option);
    lines += fmt::format(" -d '{}'\n", format_hint(option.help, "\\"));
  }
  return lines + prefix +
         (command.positionals.empty() ? " -f" : format_fish_action(command.positionals.back())) +
         '\n';
}

std::string format_fish_script(const CommandSpec& program) {
  std::string script = format_fish_lines(program, "__fish_use_subcommand");
  for (const CommandSpec& command : program.commands) {
    script += fmt::format("complete -c gradfit -n __fish_use_subcommand -a {} -d '{}'\n",
                          command.name, format_hint(command.summary, "\\"));
    script += format_fish_lines(command, "__fish_seen_subcommand_from " + command.name);
  }
  return script;
}

}  // namespace

std::string format_completion_script(const CommandSpec& program, std::string_view shell) {
  if (shell == "bash") return format_bash_script(program);
  return shell == "zsh" ? format_zsh_script(program) : format_fish_script(program);
}

}  // namespace gradfit::cli
