#include "progress.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <utility>
#include <vector>

namespace gradfit::cli {
namespace {

using namespace std::chrono_literals;
using Stage = Progress::Stage;

constexpr auto initial_delay = 500ms;  // Avoids flicker when the work is short.
constexpr auto update_period = 100ms;

/// Ignores write errors, which must not stop the command.
void write_to_stderr(const std::string& text) {
  static_cast<void>(std::fputs(text.c_str(), stderr));
}

std::optional<Screen> find_stderr_screen() {
  if (isatty(STDERR_FILENO) == 0) return std::nullopt;
  winsize size{};
  return Screen{ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 ? size.ws_col : 0U};
}

std::string_view get_stage_title(Stage stage) {
  switch (stage) {
    case Stage::reading:
      return "Reading";
    case Stage::encoding:
      return "Encoding";
    case Stage::initializing:
    case Stage::fitting:
      return "Fitting";
    case Stage::cross_validating:
      return "Cross-validating";
    case Stage::shrinking:
      return "Estimating shrinkage";
    case Stage::inferring:
      return "Computing statistics";
    case Stage::scoring:
      return "Scoring";
    case Stage::predicting:
      return "Predicting";
  }
  std::unreachable();
}

/// Returns the details of `progress`, the most important first.
std::vector<std::string> list_details(const Progress& progress) {
  std::vector<std::string> details;
  if (progress.fold_count > 0)
    details.push_back(fmt::format("fold {}/{}", progress.fold_index + 1, progress.fold_count));
  if (progress.penalty_count > 0) {
    details.push_back(
        fmt::format("penalty {}/{}", progress.penalty_index + 1, progress.penalty_count));
  }
  const bool counts_rows = progress.stage == Stage::reading || progress.stage == Stage::predicting;
  if (counts_rows && progress.count > 0)
    details.push_back(fmt::format("{} row{}", progress.count, progress.count == 1 ? "" : "s"));
  if (progress.stage == Stage::fitting)
    details.push_back(fmt::format("iteration {}", progress.count));
  // An early estimate may exceed 1, which the relative gap of a nonnegative loss cannot.
  if (progress.gap) details.push_back(fmt::format("gap {:.1e}", std::min(1.0, *progress.gap)));
  if (progress.stage == Stage::fitting)
    details.push_back(fmt::format("loss {:.8g}", progress.objective));
  return details;
}

std::string format_elapsed_time(double seconds) {
  constexpr int seconds_per_minute = 60;
  if (seconds < seconds_per_minute) return fmt::format("{:.1f} s", seconds);
  const auto whole_seconds = static_cast<int>(seconds);
  return fmt::format("{} min {:02} s", whole_seconds / seconds_per_minute,
                     whole_seconds % seconds_per_minute);
}

}  // namespace

std::string format_progress(const Progress& progress, double elapsed_seconds,
                            std::size_t max_width) {
  std::vector<std::string> parts = list_details(progress);
  parts.push_back(format_elapsed_time(elapsed_seconds));
  while (true) {
    const std::string line =
        fmt::format("{}: {}", get_stage_title(progress.stage), fmt::join(parts, ", "));
    if (line.size() <= max_width || parts.size() == 1) return line.substr(0, max_width);
    parts.erase(parts.end() - 2);
  }
}

ProgressOutput make_stderr_output(bool verbose, bool allows_line) {
  ProgressOutput output{[=] { return allows_line ? find_stderr_screen() : std::nullopt; },
                        write_to_stderr};
  if (verbose) output.log_iteration = [](const std::string& line) { write_to_stderr(line + '\n'); };
  return output;
}

ProgressDisplay::ProgressDisplay(ProgressOutput output)
    : output_(std::move(output)), next_update_time_(start_time_ + initial_delay) {}

ProgressDisplay::~ProgressDisplay() { erase_line(); }

Monitor ProgressDisplay::make_monitor() {
  return {.progress = [this](const Progress& progress) { set_progress(progress); },
          .interrupted =
              [this] {
                refresh_line();
                return false;
              }};
}

void ProgressDisplay::set_progress(const Progress& progress) {
  progress_ = progress;
  if (output_.log_iteration && progress.stage == Stage::fitting) {
    erase_line();
    output_.log_iteration(
        fmt::format("epoch {}: loss {:.12g}", progress.count, progress.objective));
    // The line appears only when the log pauses.
    next_update_time_ = std::max(next_update_time_, Clock::now() + initial_delay);
  }
  refresh_line();
}

void ProgressDisplay::refresh_line() {
  if (next_update_time_ == Clock::time_point::max()) return;
  const Clock::time_point now = Clock::now();
  if (now < next_update_time_) return;
  const std::optional<Screen> screen = output_.find_screen();
  next_update_time_ = screen ? now + update_period : Clock::time_point::max();
  if (!screen) return;
  screen_ = *screen;
  constexpr std::size_t default_width = 80;
  // Some terminals wrap as soon as their last column is written.
  const std::size_t max_width = (screen_.width > 0 ? screen_.width : default_width) - 1;
  const std::string line = format_progress(
      progress_, std::chrono::duration<double>(now - start_time_).count(), max_width);
  const std::string text = format_erase_sequence() + line;
  visible_length_ = line.size();
  output_.write_text(text);
}

void ProgressDisplay::erase_line() {
  if (visible_length_ == 0) return;
  const std::string text = format_erase_sequence();
  visible_length_ = 0;
  output_.write_text(text);
}

std::string ProgressDisplay::format_erase_sequence() const {
  if (visible_length_ == 0) return "";
  return screen_.has_escape_sequences ? "\r\x1b[K" : fmt::format("\r{:{}}\r", "", visible_length_);
}

}  // namespace gradfit::cli
