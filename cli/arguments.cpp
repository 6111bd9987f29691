#include "arguments.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <array>
#include <cstdio>
#include <functional>
#include <ranges>
#include <utility>

#include "usage/usage.hpp"

namespace gradfit::cli {
namespace {

// A footer has one example per line, then optionally an empty line and remarks.
constexpr const char* main_footer =
    R"(gradfit fit houses.csv --target price -o houses.json
gradfit predict houses.json new.csv -o prices.csv
gradfit generate blobs | gradfit fit - --report blobs.html
gradfit demo

`gradfit COMMAND --help` has more. The exit code is 0 for success, 2 for bad usage or input, )"
    "and 3 for a fit that diverged, stalled or has no finite optimum.";

constexpr const char* fit_footer =
    R"(gradfit fit houses.csv --target price -o houses.json      # the optimum, saved
gradfit fit churn.csv --target Churn --test-size 0.2      # with held-out metrics
gradfit fit train.libsvm --test test.libsvm --l2 1e-4     # sparse data, with a penalty
gradfit fit churn.csv --target Churn --l1 cv              # the penalty by cross-validation
gradfit fit claims.csv --loss poisson --exposure years --stats
gradfit fit houses.csv --formula 'log(price) ~ s(area) + town * rooms'
gradfit fit line.csv --solver gd --learning-rate 0.01 --no-standardize --verbose
gradfit fit line.csv --solver sgd --t0 5 --t1 50 --steps 1000)";

constexpr const char* table_output_help =
    "The file to write. Its extension selects CSV, TSV, gzip, Parquet or Feather. Default: CSV on "
    "standard output";
constexpr const char* model_help = "A file saved by `gradfit fit -o`";
constexpr const char* data_help = "Tables or LIBSVM files, plain or gzipped; - is standard input";

const char* get_group_title(OptionGroup group) {
  constexpr std::array titles{"Model",
                              "Inference",
                              "Gradient descent (--solver gd or sgd)",
                              "Stochastic descent (--solver sgd or --batch-size)",
                              "Columns",
                              "Reading",
                              "Output",
                              "Options"};
  return titles.at(std::to_underlying(group));
}

/// Returns the index of the parenthesis that closes the one at `open_index`, or `open_index` if
/// none does.
std::size_t find_closing_parenthesis(std::string_view text, std::size_t open_index) {
  int depth = 0;
  for (std::size_t index = open_index; index < text.size(); ++index) {
    if (text[index] == '(') ++depth;
    if (text[index] == ')' && --depth == 0) return index;
  }
  return open_index;
}

/// Splits each of `arguments` at the commas outside parentheses, so `bs(age, df=6)` is one item.
/// Drops the empty items of an argument that has such a comma.
std::vector<std::string> split_list_arguments(const std::vector<std::string>& arguments) {
  std::vector<std::string> items;
  for (const std::string& argument : arguments) {
    std::size_t first = 0;
    for (std::size_t index = 0; index < argument.size(); ++index) {
      if (argument[index] == '(') index = find_closing_parenthesis(argument, index);
      if (argument[index] != ',') continue;
      if (index > first) items.push_back(argument.substr(first, index - first));
      first = index + 1;
    }
    if (first == 0 || first < argument.size()) items.push_back(argument.substr(first));
  }
  return items;
}

/// Registers the flag for `info` on `command`. Its parsed value is stored in `options`.
void add_option(CLI::App& command, const OptionInfo& info, Options& options) {
  std::string flags = flag_of(info.name);
  const std::string help(info.help);
  const auto set_value = [&info, &options](const auto& value) {
    set_option(options, info.name, value);
  };
  if (info.name == "max_iter") flags += ",--epochs";
  CLI::Option* option = nullptr;
  if (info.type == OptionType::flag) {
    flags += ",!--no-" + flags.substr(2);
    option = command.add_flag_function(
        flags, [set_value](std::int64_t count) { set_value(count > 0); }, help);
  } else if (info.type == OptionType::list) {
    const auto set_list = [&info, set_value](const std::vector<std::string>& arguments) {
      // The commas of `missing` may be decimal separators.
      set_value(info.name == "missing" ? arguments : split_list_arguments(arguments));
    };
    option = command.add_option_function<std::vector<std::string>>(flags, set_list, help);
    option->allow_extra_args(false);
  } else {
    option = command.add_option_function<std::string>(flags, set_value, help);
  }
  option->type_name(std::string(info.placeholder))->group(get_group_title(info.group));
}

/// Registers each entry of `option_table()` for which `is_applicable` returns true.
void add_options(CLI::App& command, Options& options,
                 const std::function<bool(const OptionInfo&)>& is_applicable) {
  for (const OptionInfo& info : option_table()) {
    if (is_applicable(info)) add_option(command, info, options);
  }
}

/// Restricts `option` to the alternatives in `placeholder`, which are joined by `|`.
void restrict_to_choices(CLI::Option& option, const std::string& placeholder) {
  option.type_name(placeholder)->check([placeholder](const std::string& value) -> std::string {
    if (std::ranges::contains(ParameterSpec{.placeholder = placeholder}.list_choices(), value))
      return "";
    return fmt::format("'{}' is not one of {}", value, placeholder);
  });
}

ParameterSpec describe_parameter(const CLI::Option& option) {
  ParameterSpec parameter{.help = option.get_description(), .group = option.get_group()};
  if (parameter.group == "OPTIONS") parameter.group = "Options";  // The default since CLI11 2.5.
  for (const std::string& name : option.get_snames()) parameter.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) {
    if (name.starts_with("no-")) {
      parameter.negated_flag = "--" + name;
    } else {
      parameter.flags.push_back("--" + name);
    }
  }
  if (option.get_items_expected_max() > 0) parameter.placeholder = option.get_type_name();
  return parameter;
}

CommandSpec describe_command(const CLI::App& app) {
  CommandSpec command{.name = app.get_name(), .summary = app.get_description()};
  for (const CLI::Option* option : app.get_options()) {
    (option->get_positional() ? command.positionals : command.options)
        .push_back(describe_parameter(*option));
  }
  const std::string footer = app.get_footer();
  const std::size_t examples_end = footer.find("\n\n");
  command.examples = footer.substr(0, examples_end) | std::views::split('\n') |
                     std::ranges::to<std::vector<std::string>>();
  if (examples_end != std::string::npos) command.remarks = footer.substr(examples_end + 2);
  for (const CLI::App* subcommand : app.get_subcommands(nullptr))
    command.commands.push_back(describe_command(*subcommand));
  return command;
}

/// Rephrases the messages of CLI11 that are in its own terms.
std::string describe_parse_error(const CLI::ParseError& error) {
  std::string message = error.what();
  const std::string subject = message.substr(0, message.find(':'));
  if (message.ends_with(" missing")) return subject + " needs a value";
  if (message.contains(" required but received ")) return subject + " is given more than once";
  if (message.starts_with("Could not convert: "))
    return message.substr(subject.size() + 2) + " is not a valid number";
  return message;
}

void print_text(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    throw Error("standard output: cannot write to it");
}

/// Defines the subcommands and their flags, and parses a command line into `Arguments`.
class ArgumentParser {
 public:
  ArgumentParser()
      : app_("Linear and logistic regression: the optimum from raw data, or the reason why not",
             "gradfit") {
    app_.set_help_flag("-h,--help", "Print this help");
    app_.set_version_flag("--version", "", "Print the version");
    app_.footer(main_footer);
    app_.require_subcommand(0, 1);
    add_fit_command();
    add_model_commands();
    add_export_command();
    add_generate_command();
    add_demo_command();
    add_documentation_commands();
  }

  std::optional<Arguments> parse(int argc, const char* const* argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::CallForVersion&) {
      print_text(fmt::format("gradfit {}\n", version()));
      return std::nullopt;
    } catch (const CLI::Success&) {
      print_text(format_help(describe_command(get_selected_command())));
      return std::nullopt;
    } catch (const CLI::ParseError& error) {
      reject_usage(error);
    }
    const CLI::App& command = get_selected_command();
    if (&command == &app_)
      throw Error("a command is required\n\n" + format_help(describe_command(app_)));
    if (command.get_name() == "man") {
      print_text(format_man_page(describe_command(app_)));
    } else if (command.get_name() == "completion") {
      print_text(format_completion_script(describe_command(app_), shell_));
    } else {
      return arguments_;
    }
    return std::nullopt;
  }

 private:
  /// Returns the parsed subcommand, or the program if there is none.
  [[nodiscard]] const CLI::App& get_selected_command() const {
    const auto subcommands = app_.get_subcommands();
    return subcommands.empty() ? app_ : *subcommands.front();
  }

  /// Throws `Error`. An unknown argument takes precedence over `error`, which it often causes.
  [[noreturn]] void reject_usage(const CLI::ParseError& error) const {
    const CLI::App& command = get_selected_command();
    std::string message = describe_parse_error(error);
    for (const CLI::App* app : {&command, &app_}) {
      std::vector<std::string> unknown_arguments = app->remaining();
      std::erase(unknown_arguments, "--");
      if (unknown_arguments.empty()) continue;
      message = describe_unknown_argument(describe_command(app_), describe_command(*app),
                                          unknown_arguments.front());
    }
    throw Error(fmt::format("{}; see `gradfit {}--help`", message,
                            &command == &app_ ? "" : command.get_name() + " "));
  }

  CLI::App& add_command(Command command, const char* name, const char* help,
                        const std::string& footer) {
    return *app_.add_subcommand(name, help)->footer(footer)->callback([this, command] {
      arguments_.command = command;
    });
  }

  template <class Value>
  static CLI::Option* add_positional(CLI::App& command, const char* name, Value& value,
                                     const std::string& help) {
    const char* repetition = std::is_same_v<Value, std::string> ? "" : "...";
    return command.add_option(name, value, help)
        ->required()
        ->type_name(name + std::string(repetition));
  }

  template <class Value>
  static CLI::Option* add_optional(CLI::App& command, const char* flags,
                                   std::optional<Value>& value, const char* placeholder,
                                   const char* help) {
    const auto set_value = [&value](const Value& parsed) { value = parsed; };
    return command.add_option_function<Value>(flags, set_value, help)->type_name(placeholder);
  }

  void add_output_option(CLI::App& command, const char* help) {
    add_optional(command, "-o,--output", arguments_.output_path, "FILE", help);
  }

  void add_json_flag(CLI::App& command) {
    command.add_flag("--json", arguments_.json, "Print one JSON object instead of the summary");
  }

  void add_fit_command() {
    CLI::App& fit = add_command(Command::fit, "fit", "Fit a model to a data file", fit_footer);
    add_positional(fit, "DATA", arguments_.data_paths, data_help);
    add_optional(fit, "-o,--output", arguments_.output_path, "MODEL",
                 "Save the model; without it nothing is saved");
    add_optional(fit, "--test", arguments_.test_path, "FILE",
                 "Report metrics on this held-out file");
    add_optional(fit, "--report", arguments_.report_path, "FILE.html",
                 "Write an HTML page with the summary and plots, even if the fit fails");
    add_json_flag(fit);
    fit.add_flag("--verbose", arguments_.verbose, "Print the loss each epoch, on standard error");
    add_options(fit, arguments_.options,
                [](const OptionInfo& info) { return info.group != OptionGroup::predicting; });
  }

  /// Adds `predict`, `score` and `show`, which read a saved model.
  void add_model_commands() {
    CLI::App& predict = add_command(Command::predict, "predict", "Write a prediction for each row",
                                    "gradfit predict houses.json new.csv --keep id -o prices.csv");
    CLI::App& score =
        add_command(Command::score, "score", "Compute a model's metrics on rows with known targets",
                    "gradfit score houses.json sold.csv --json");
    CLI::App& show =
        add_command(Command::show, "show", "Print a saved model", "gradfit show houses.json");
    for (CLI::App* command : {&predict, &score, &show})
      add_positional(*command, "MODEL", arguments_.model_path, model_help);
    for (CLI::App* command : {&predict, &score})
      add_positional(*command, "DATA", arguments_.data_paths, data_help);
    add_output_option(predict, table_output_help);
    add_json_flag(score);
    add_json_flag(show);
    add_options(predict, arguments_.options, [](const OptionInfo& info) {
      return is_about_reading(info) || info.group == OptionGroup::predicting;
    });
    add_options(score, arguments_.options, [](const OptionInfo& info) {
      return is_about_reading(info) || info.name == "target" || info.name == "weight";
    });
  }

  void add_export_command() {
    CLI::App& command = add_command(
        Command::export_model, "export", "Export a model as an SQL query, a C header or ONNX",
        "gradfit export churn.json --to sql --dialect postgresql --table customers --keep id\n"
        "gradfit export churn.json --to c -o churn.h\n"
        "gradfit export churn.json --to onnx -o churn.onnx");
    add_positional(command, "MODEL", arguments_.model_path, model_help);
    restrict_to_choices(
        *command.add_option("--to", arguments_.export_format, "The format. Required")->required(),
        "sql|c|onnx");
    add_output_option(command, "The file to write. Default: standard output");
    add_optional(command, "--dialect", arguments_.dialect, "sqlite|duckdb|postgresql|spark",
                 "The database. Default: one query for SQLite and DuckDB");
    add_optional(command, "--table", arguments_.table, "NAME",
                 "The input table of the query. Default: data");
    add_optional(command, "--prefix", arguments_.prefix, "NAME",
                 "The prefix of the header's identifiers. Default: gradfit");
    add_options(command, arguments_.options,
                [](const OptionInfo& info) { return info.name == "keep"; });
  }

  void add_generate_command() {
    std::vector<std::string> kinds;
    std::vector<std::string> descriptions;
    for (const SampleKind& kind : sample_kinds()) {
      kinds.emplace_back(kind.name);
      descriptions.push_back(fmt::format("{}: {}", kind.name, kind.help));
    }
    CLI::App& generate = add_command(Command::generate, "generate", "Write sample data",
                                     "gradfit generate line --rows 1000 -o line.csv");
    SampleOptions& sample = arguments_.sample_options;
    const CLI::Validator non_negative_validator(
        [](const std::string& text) { return text.starts_with('-') ? "must not be negative" : ""; },
        "");
    add_positional(generate, "KIND", arguments_.sample_kind,
                   fmt::to_string(fmt::join(descriptions, ". ")))
        ->type_name(fmt::to_string(fmt::join(kinds, "|")));
    add_output_option(generate, table_output_help);
    add_optional(generate, "--rows", sample.rows, "COUNT",
                 "The number of rows. Default: depends on the kind")
        ->check(non_negative_validator);
    add_optional(generate, "--columns", sample.columns, "COUNT",
                 "The number of features. Default: depends on the kind")
        ->check(non_negative_validator);
    add_optional(generate, "--noise", sample.noise, "NUMBER",
                 "The standard deviation of the noise. Default: 1, or 0 for logistic");
    generate.add_option("--seed", sample.seed, "The random seed. Default: 0")
        ->type_name("NUMBER")
        ->check(non_negative_validator);
  }

  void add_demo_command() {
    CLI::App& demo =
        add_command(Command::demo, "demo", "Run the reference examples, and plot gradient descent",
                    "gradfit demo");
    add_optional(demo, "--report,-o", arguments_.report_path, "FILE.html",
                 "The page to write. Default: gradfit-demo.html");
    add_optional(demo, "--pictures", arguments_.plot_directory, "DIRECTORY",
                 "Also write each row of plots as an SVG file");
  }

  /// Adds `completion` and `man`, which `parse` runs because they describe the parser itself.
  void add_documentation_commands() {
    CLI::App& completion = *app_.add_subcommand("completion", "Print a shell's completion script");
    completion.footer(
        "source <(gradfit completion bash)  # in ~/.bashrc\n"
        "source <(gradfit completion zsh)   # in ~/.zshrc, after compinit\n"
        "gradfit completion fish > ~/.config/fish/completions/gradfit.fish");
    restrict_to_choices(*add_positional(completion, "SHELL", shell_, "The shell"), "bash|zsh|fish");
    app_.add_subcommand("man", "Print the manual page")->footer("gradfit man | man -l -");
  }

  CLI::App app_;
  Arguments arguments_;
  std::string shell_;
};

}  // namespace

std::optional<Arguments> parse_arguments(int argc, const char* const* argv) {
  return ArgumentParser().parse(argc, argv);
}

}  // namespace gradfit::cli
