#pragma once

#include <chrono>
#include <functional>
#include <gradfit/report.hpp>
#include <optional>
#include <string>

namespace gradfit::cli {

/// Formats `progress` as one ASCII line of at most `max_width` characters. The least important
/// details are omitted first.
std::string format_progress(const Progress& progress, double elapsed_seconds,
                            std::size_t max_width);

/// A terminal or a notebook cell, on which a line can be overwritten after a carriage return.
struct Screen {
  std::size_t width = 0;  ///< In characters, or 0 if unknown.
  bool has_escape_sequences = true;
};

/// Where a `ProgressDisplay` writes.
struct ProgressOutput {
  /// Returns the screen that `write_text` writes to, or `std::nullopt` to show no line.
  std::function<std::optional<Screen>()> find_screen;
  std::function<void(const std::string&)> write_text;
  /// If set, it is called with a line, without a line break, for each iteration of the final fit.
  std::function<void(const std::string&)> log_iteration = {};
};

/// Returns the output to standard error. It shows a line only if that is a terminal and
/// `allows_line` is set, and logs iterations if `verbose`.
ProgressOutput make_stderr_output(bool verbose, bool allows_line);

/// Shows progress as one line that appears after a delay, is updated in place, and is erased by the
/// destructor.
class ProgressDisplay {
 public:
  explicit ProgressDisplay(ProgressOutput output);
  ~ProgressDisplay();
  ProgressDisplay(const ProgressDisplay&) = delete;
  ProgressDisplay& operator=(const ProgressDisplay&) = delete;

  /// Returns a monitor that reports to this object, and must not outlive it.
  Monitor make_monitor();

  void set_progress(const Progress& progress);
  /// Redraws the line if that is due, so that the time advances while no progress is reported.
  void refresh_line();
  void erase_line();

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] std::string format_erase_sequence() const;

  ProgressOutput output_;
  Progress progress_{Progress::Stage::initializing};
  Clock::time_point start_time_ = Clock::now();
  Clock::time_point next_update_time_;
  Screen screen_;
  std::size_t visible_length_ = 0;
};

}  // namespace gradfit::cli
