#include "commands.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <gradfit/terminal.hpp>
#include <system_error>

#include "progress.hpp"

namespace gradfit::cli {
namespace {

namespace fs = std::filesystem;

/// Writes and flushes `text`. Throws `Error` on failure, except for a broken pipe, such as after
/// `head` exits.
void write_to_stdout(std::string_view text) {
  const bool is_written =
      std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0;
  if (is_written || errno == EPIPE) return;
  throw Error(fmt::format(
      "standard output: cannot write to it ({}); free some disk space or write elsewhere",
      std::generic_category().message(errno)));
}

/// Writes a summary or JSON to standard output. It is escaped even in a pipe, which often ends at a
/// terminal.
void print_escaped(std::string_view text) { write_to_stdout(escape_for_terminal(text)); }

bool is_terminal(const fs::path& path) {
  std::error_code ignored;
  // Opening and closing a named pipe would end the input of its reader.
  if (!fs::is_character_file(path, ignored)) return false;
  const int descriptor = open(path.c_str(), O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
  const bool result = isatty(descriptor) != 0;
  close(descriptor);
  return result;
}

/// As `write_file`, but escapes the text if `path` is a terminal, as `/dev/stdout` may be.
void write_to_path(const fs::path& path, const std::function<void(const TextSink&)>& write) {
  if (!is_terminal(path)) return write_file(path, write);
  write_file(path, [&](const TextSink& sink) {
    write([&](std::string_view text) { sink(escape_for_terminal(text)); });
  });
}

/// Writes escaped `text` to `stream`, ignoring write errors.
void print_notice(std::FILE* stream, const std::string& text) {
  static_cast<void>(std::fputs(escape_for_terminal(text).c_str(), stream));
}

/// Prevents a closed pipe from terminating the process before its output files are saved.
void ignore_sigpipe() { static_cast<void>(std::signal(SIGPIPE, SIG_IGN)); }

void print_warnings(std::span<const std::string> notes, std::string_view prefix = "") {
  for (const std::string& note : notes)
    print_notice(stderr, fmt::format("gradfit: {}{}\n", prefix, note));
}

std::vector<Source> open_data(const Arguments& arguments, const SourceOpener& open_source) {
  std::vector<Source> sources;
  sources.reserve(arguments.data_paths.size());
  for (const std::string& path : arguments.data_paths)
    sources.push_back(open_source(path, arguments.options.sheet));
  return sources;
}

/// Calls `write` with a sink for the `-o` file, or for standard output by default or for `-o -`.
void write_output(const Arguments& arguments, const std::function<void(const TextSink&)>& write) {
  if (arguments.output_path.value_or("-") == "-")
    return write(isatty(STDOUT_FILENO) != 0 ? print_escaped : write_to_stdout);
  write_to_path(arguments.output_path.value_or(""), write);
}

/// Whether `file` is `input`, or is below it if that is a directory.
bool is_part_of_input(const fs::path& file, const fs::path& input) {
  std::error_code ignored;
  if (!fs::is_directory(input, ignored)) return fs::equivalent(input, file, ignored);
  const fs::path directory = fs::canonical(input);
  return std::ranges::starts_with(fs::canonical(file), directory);
}

/// Throws `Error` if `output`, the value of `flag`, is an input or cannot be created. This catches
/// a typo before any computation, and before an input is overwritten.
void check_output_path(const Arguments& arguments, const std::string& output,
                       std::string_view flag) {
  std::error_code ignored;
  std::vector<std::string> inputs = arguments.data_paths;
  inputs.insert(inputs.end(), {arguments.model_path, arguments.test_path.value_or("")});
  for (const std::string& input : inputs) {
    if (fs::is_regular_file(output, ignored) &&
        is_part_of_input(output, input == "-" ? "/dev/stdin" : input)) {
      throw Error(
          fmt::format("{}: {} would overwrite an input; choose another name", output, flag));
    }
  }
  const fs::path directory = fs::path(output).parent_path();
  if (output.empty() || output == "-" || fs::is_directory(output, ignored) ||
      (!directory.empty() && !fs::is_directory(directory, ignored))) {
    throw Error(fmt::format("{}: {} needs a file name in a directory that exists", output, flag));
  }
  const bool is_new = !fs::exists(fs::symlink_status(output, ignored));
  if (is_new && access((directory / ".").c_str(), W_OK) != 0) {
    throw Error(fmt::format("{}: cannot write it ({}); check the path and its permissions", output,
                            std::generic_category().message(errno)));
  }
}

/// Validates the paths of `-o` and `--report`.
void check_output_paths(const Arguments& arguments) {
  if (arguments.output_path == "-" && arguments.command == Command::fit)
    throw Error("-o needs a file for the model; for standard output use --json");
  if (arguments.output_path && arguments.output_path != "-")
    check_output_path(arguments, *arguments.output_path, "-o");
  if (!arguments.report_path) return;
  check_output_path(arguments, *arguments.report_path, "--report");
  const auto resolve_path = [](const std::string& path) {
    return fs::weakly_canonical(fs::absolute(path));
  };
  if (arguments.output_path &&
      resolve_path(*arguments.output_path) == resolve_path(*arguments.report_path))
    throw Error("-o and --report name the same file; use different paths");
  // For example, `--report *.csv` would otherwise overwrite the first table.
  const fs::path extension = fs::path(*arguments.report_path).extension();
  if (fs::is_regular_file(*arguments.report_path) && extension != ".html" && extension != ".htm")
    throw Error(
        fmt::format("{}: --report would replace a file that is not HTML; end its name in .html",
                    *arguments.report_path));
}

void write_text(const fs::path& path, std::string_view text) {
  write_to_path(path, [&](const TextSink& sink) { sink(text); });
}

/// Returns the output for the progress of the command. A line is not shown while the data is typed
/// on the terminal, since it would erase that text.
ProgressOutput make_progress_output(const Arguments& arguments, bool allows_line = true) {
  const bool reads_terminal =
      std::ranges::contains(arguments.data_paths, "-") && isatty(STDIN_FILENO) != 0;
  return make_stderr_output(arguments.verbose, allows_line && !reads_terminal);
}

/// Fits the data files. On `FitFailure`, writes any requested JSON and report, then rethrows.
FileFit fit_with_progress(const Arguments& arguments, const SourceOpener& open_source) {
  std::vector<Source> test;
  if (arguments.test_path) test.push_back(open_source(*arguments.test_path, {}));
  try {
    ProgressDisplay display(make_progress_output(arguments));
    Options options = arguments.options;
    options.plots = arguments.report_path.has_value();
    return fit_table(open_data(arguments, open_source), options, test, display.make_monitor());
  } catch (const FitFailure& failure) {
    ignore_sigpipe();
    if (arguments.json) print_escaped(summary_json(failure.last()));
    if (arguments.report_path) write_text(*arguments.report_path, report_page(failure.last()));
    throw;
  }
}

/// Prints the summary of the fit as text or JSON, with warnings on standard error.
void print_fit(const Arguments& arguments, const FileFit& result) {
  if (result.model.test) print_warnings(result.model.test->notes, "in the test rows, ");
  if (arguments.json) {
    print_warnings(reading_notes(result.model));
    if (const auto& statistics = result.model.statistics;
        statistics && !statistics->withheld.empty())
      print_warnings({&statistics->withheld, 1}, "statistics omitted: ");
    return print_escaped(summary_json(result.model));
  }
  print_escaped(fmt::format("Read     {} row{} from {} ({})\n", result.rows,
                            result.rows == 1 ? "" : "s", result.name, result.format));
  print_escaped(summary(result.model));
}

void run_fit(const Arguments& arguments, const SourceOpener& open_source) {
  const FileFit result = fit_with_progress(arguments, open_source);
  ignore_sigpipe();
  std::string output_notice;
  // The model file is committed last, so that a failed command never writes one.
  if (arguments.report_path) write_text(*arguments.report_path, report_page(result.model));
  if (arguments.output_path) {
    output_notice = fmt::format("Saved to {}\n", *arguments.output_path);
    write_to_path(*arguments.output_path, [&](const TextSink& sink) {
      sink(result.model.to_json());
      print_fit(arguments, result);
    });
  } else {
    print_fit(arguments, result);
  }
  if (arguments.report_path)
    output_notice += fmt::format("The report is in {}\n", *arguments.report_path);
  if (!arguments.json && !output_notice.empty()) print_notice(stdout, '\n' + output_notice);
}

/// Whether the output goes to a regular file. Any other output may end at the terminal, where a
/// progress line would interleave with it.
bool has_file_output(const Arguments& arguments) {
  const std::string output_path = arguments.output_path.value_or("-");
  std::error_code ignored;
  const fs::file_status status =
      fs::status(output_path == "-" ? "/dev/stdout" : output_path, ignored);
  return !fs::exists(status) || fs::is_regular_file(status);
}

void run_predict(const Arguments& arguments, const SourceOpener& open_source,
                 const EncoderFactory& make_encoder) {
  const TableWriter writer(arguments.output_path.value_or("-"), arguments.data_paths, make_encoder);
  const Model model = Model::load(arguments.model_path);
  write_output(arguments, [&](const TextSink& sink) {
    ProgressDisplay display(make_progress_output(arguments, has_file_output(arguments)));
    const std::vector<std::string> notes = writer.write_predictions(
        model, open_data(arguments, open_source), arguments.options, display.make_monitor(), sink);
    display.erase_line();
    print_warnings(notes);
  });
}

void run_score(const Arguments& arguments, const SourceOpener& open_source) {
  const Model model = Model::load(arguments.model_path);
  const Metrics metrics =
      score_table(model, open_data(arguments, open_source), arguments.options,
                  ProgressDisplay(make_progress_output(arguments)).make_monitor());
  print_warnings(metrics.notes);
  print_escaped(arguments.json ? summary_json(metrics) : summary(metrics, model));
}

void run_show(const Arguments& arguments) {
  const Model model = Model::load(arguments.model_path);
  print_escaped(arguments.json ? summary_json(model) : summary(model, SIZE_MAX));
}

void run_export(const Arguments& arguments) {
  const std::string& format = arguments.export_format;
  if (format != "c" && arguments.prefix) throw Error("--prefix is for --to c; remove it");
  if (format != "sql" && (arguments.table || !arguments.options.keep.empty()))
    throw Error("--table and --keep are for --to sql; remove them");
  if (format != "sql" && arguments.dialect) throw Error("--dialect is for --to sql; remove it");
  const std::string output_path = arguments.output_path.value_or("-");
  if (format == "onnx" && is_terminal(output_path == "-" ? "/dev/stdout" : output_path))
    throw Error("an ONNX model is binary; name a file for it, as in -o model.onnx");
  const std::optional<SqlDialect> dialect = arguments.dialect.transform(parse_sql_dialect);
  const Model model = Model::load(arguments.model_path);
  const std::string content = format == "sql" ? to_sql(model, arguments.table.value_or("data"),
                                                       arguments.options.keep, dialect)
                              : format == "c" ? to_c(model, arguments.prefix.value_or("gradfit"))
                                              : to_onnx(model);
  write_output(arguments, [&](const TextSink& sink) { sink(content); });
}

void run_generate(const Arguments& arguments, const EncoderFactory& make_encoder) {
  const TableWriter writer(arguments.output_path.value_or("-"), {}, make_encoder);
  const Sample sample = generate(arguments.sample_kind, arguments.sample_options);
  write_output(arguments, [&](const TextSink& sink) { writer.write_sample(sample, sink); });
}

void run_demo_command(const Arguments& arguments) {
  const Demo demo = run_demo();
  ignore_sigpipe();
  print_escaped(demo.results);
  const std::string page_path = arguments.report_path.value_or("gradfit-demo.html");
  write_text(page_path, demo.page);
  if (arguments.plot_directory) {
    fs::create_directories(*arguments.plot_directory);
    for (const auto& [name, svg] : demo.pictures)
      write_text(fs::path(*arguments.plot_directory) / (name + ".svg"), svg);
  }
  print_escaped(fmt::format("\nOpen {} in a browser to see the plots.\n", page_path));
}

}  // namespace

void run_command(const Arguments& arguments, const SourceOpener& open_source,
                 const EncoderFactory& make_encoder) {
  check_output_paths(arguments);
  switch (arguments.command) {
    case Command::fit:
      return run_fit(arguments, open_source);
    case Command::predict:
      return run_predict(arguments, open_source, make_encoder);
    case Command::score:
      return run_score(arguments, open_source);
    case Command::show:
      return run_show(arguments);
    case Command::export_model:
      return run_export(arguments);
    case Command::generate:
      return run_generate(arguments, make_encoder);
    case Command::demo:
      return run_demo_command(arguments);
  }
}

}  // namespace gradfit::cli
