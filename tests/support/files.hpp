#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace gradfit::test {

/// Resolves `relative_path` against the repository root.
std::filesystem::path get_source_path(std::string_view relative_path);
/// Returns the path of the file `name` in `examples/`.
std::filesystem::path get_example_path(std::string_view name);
/// Resolves `relative_path` against the third-party data directory. The path may not exist, in
/// which case the test should be skipped.
std::filesystem::path get_third_party_path(std::string_view relative_path);

std::string read_text(const std::filesystem::path& path);
std::vector<std::string> split_text(std::string_view text, char separator);

/// Returns the message of the `Error` that `action` throws, or a placeholder if it throws none.
std::string get_error_message(const std::function<void()>& action);

/// The exit code and captured output of a shell script.
struct CommandResult {
  int exit_code = 0;
  std::string stdout_text;
  std::string stderr_text;
};

/// A temporary directory that the destructor removes. It contains a symbolic link to `examples/`.
class TemporaryDirectory {
 public:
  TemporaryDirectory();
  ~TemporaryDirectory();
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  std::filesystem::path operator/(std::string_view name) const { return working_directory_ / name; }
  /// Writes `text` to the file `name`, and returns its path.
  std::filesystem::path write_file(std::string_view name, std::string_view text);
  /// Returns the sorted names of the directory's entries, excluding `examples`.
  [[nodiscard]] std::vector<std::string> list_files() const;

  /// Runs `script` in this directory, with the built `gradfit` executable on `PATH`.
  [[nodiscard]] CommandResult run_shell(const std::string& script) const;

 private:
  std::filesystem::path root_;
  std::filesystem::path working_directory_;
};

}  // namespace gradfit::test
