#pragma once

#include <string>
#include <vector>

namespace gradfit::cli {

/// An option or a positional argument, as the help, the man page and shell completion describe it.
struct ParameterSpec {
  std::vector<std::string> flags = {};  ///< Such as `-o` and `--output`. Empty for a positional.
  std::string negated_flag = {};        ///< Such as `--no-header`, or empty.
  /// The value's name, such as `FILE`, or its alternatives joined by `|`. Empty if it takes none.
  std::string placeholder = {};
  std::string help = {};
  std::string group = {};  ///< The title of its section.

  /// Returns `flags`, then any `negated_flag`.
  [[nodiscard]] std::vector<std::string> list_all_flags() const;
  /// Returns the literal values among the alternatives of `placeholder`: those in lower case.
  [[nodiscard]] std::vector<std::string> list_choices() const;
  /// Returns whether the value is a path.
  [[nodiscard]] bool takes_path() const;
  /// Returns the flags and the placeholder, as in `-o, --output FILE`.
  [[nodiscard]] std::string format_synopsis() const;
  /// Returns `help`, with the choices if there are too many for the synopsis.
  [[nodiscard]] std::string format_description() const;
};

/// The program or one of its commands.
struct CommandSpec {
  std::string name;
  std::string summary;
  std::vector<ParameterSpec> positionals = {};
  std::vector<ParameterSpec> options = {};
  std::vector<std::string> examples = {};  ///< Command lines.
  std::string remarks = {};                ///< A closing paragraph, or empty.
  std::vector<CommandSpec> commands = {};  ///< Empty except for the program.

  /// Returns the usage line, as in `gradfit show MODEL [options]`.
  [[nodiscard]] std::string format_usage() const;
  /// Returns the distinct groups of `options`, in order.
  [[nodiscard]] std::vector<std::string> list_groups() const;
};

}  // namespace gradfit::cli
