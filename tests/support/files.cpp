#include "support/files.hpp"

#include <fmt/format.h>
#include <sys/wait.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <gradfit/error.hpp>
#include <sstream>

namespace gradfit::test {

namespace fs = std::filesystem;

fs::path get_source_path(std::string_view relative_path) {
  return fs::path(GRADFIT_SOURCE) / relative_path;
}
fs::path get_example_path(std::string_view name) { return get_source_path("examples") / name; }
fs::path get_third_party_path(std::string_view relative_path) {
  return fs::path(GRADFIT_THIRD_PARTY_DATA) / relative_path;
}

std::string read_text(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::vector<std::string> split_text(std::string_view text, char separator) {
  std::vector<std::string> parts;
  std::istringstream stream{std::string(text)};
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

std::string get_error_message(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "(nothing was thrown)";
}

TemporaryDirectory::TemporaryDirectory() {
  std::string pattern = (fs::temp_directory_path() / "gradfit-test-XXXXXX").string();
  if (mkdtemp(pattern.data()) == nullptr)
    throw std::runtime_error("cannot create the directory " + pattern);
  root_ = pattern;
  working_directory_ = root_ / "work";
  fs::create_directory(working_directory_);
  fs::create_directory_symlink(get_source_path("examples"), working_directory_ / "examples");
}

TemporaryDirectory::~TemporaryDirectory() {
  std::error_code ignored_error;
  fs::remove_all(root_, ignored_error);
}

fs::path TemporaryDirectory::write_file(std::string_view name, std::string_view text) {
  std::ofstream(working_directory_ / name, std::ios::binary) << text;
  return working_directory_ / name;
}

std::vector<std::string> TemporaryDirectory::list_files() const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(working_directory_))
    names.push_back(entry.path().filename());
  std::erase(names, "examples");
  std::sort(names.begin(), names.end());
  return names;
}

CommandResult TemporaryDirectory::run_shell(const std::string& script) const {
  const std::string command = fmt::format(
      "cd '{}' && PATH='{}':\"$PATH\" && (\n{}\n) >../out 2>../err </dev/null",
      working_directory_.string(), fs::path(GRADFIT_COMMAND).parent_path().string(), script);
  // NOLINTNEXTLINE(bugprone-command-processor): the tests run shell commands, as users do.
  const int status = std::system(command.c_str());
  return {WEXITSTATUS(status), read_text(root_ / "out"), read_text(root_ / "err")};
}

}  // namespace gradfit::test
