#pragma once

#include <string>
#include <string_view>

#include "command_spec.hpp"

/// The texts that are generated from the description of the program.
namespace gradfit::cli {

/// Returns the output of `--help`, in lines of at most 100 columns.
std::string format_help(const CommandSpec& command);

/// Returns the manual page gradfit(1), in roff.
std::string format_man_page(const CommandSpec& program);

/// Returns the completion script for `shell`, which is `bash`, `zsh` or `fish`.
std::string format_completion_script(const CommandSpec& program, std::string_view shell);

/// Returns the error message for `argument`, which `command` does not accept, with the nearest flag
/// or command that it does. `command` is `program` or one of its commands.
std::string describe_unknown_argument(const CommandSpec& program, const CommandSpec& command,
                                      std::string_view argument);

}  // namespace gradfit::cli
