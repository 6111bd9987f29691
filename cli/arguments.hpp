#pragma once

#include <gradfit/gradfit.hpp>
#include <optional>
#include <string>
#include <vector>

namespace gradfit::cli {

enum class Command { fit, predict, score, show, export_model, generate, demo };

/// The parsed command line. A member that `command` does not use has its default value.
struct Arguments {
  Command command = Command::fit;
  std::vector<std::string> data_paths;
  std::string model_path;
  std::optional<std::string> output_path;
  std::optional<std::string> test_path;
  std::optional<std::string> report_path;
  std::optional<std::string> plot_directory;
  Options options;
  bool json = false;
  bool verbose = false;

  std::string export_format;  ///< `sql`, `c` or `onnx`.
  std::optional<std::string> dialect;
  std::optional<std::string> table;
  std::optional<std::string> prefix;

  std::string sample_kind;
  SampleOptions sample_options;
};

/// Parses the command line. Returns `std::nullopt` after printing the help, the version, the manual
/// page or a completion script. Throws `Error` for invalid usage.
std::optional<Arguments> parse_arguments(int argc, const char* const* argv);

}  // namespace gradfit::cli
