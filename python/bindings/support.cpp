#include "support.hpp"

#include <unistd.h>

#include <chrono>

#include "progress.hpp"

namespace gradfit::python {
namespace {

/// Calls `acquire`, which takes the GIL. During finalization, Python terminates a daemon thread
/// that requests the GIL. That forced stack unwinding would abort C++ code, so the thread blocks
/// until the process exits instead.
template <class Acquire>
void acquire_gil_or_block(const Acquire& acquire) {
  struct UnwindGuard {
    ~UnwindGuard() {
      while (is_unwinding) pause();
    }
    bool is_unwinding = true;
  } guard;
  acquire();
  guard.is_unwinding = false;
}

/// Returns `function()`, called with the GIL and with any pending Python exception set aside.
/// During finalization, it returns a default value instead.
template <class Function>
auto call_with_gil(const Function& function) {
  if (Py_IsInitialized() == 0) return decltype(function())();
  const ScopedGilAcquire gil;
  const nb::error_scope pending_error;
  return function();
}

/// Returns the progress output to `sys.stderr`. With `verbose`, iterations go to `sys.stdout`.
cli::ProgressOutput make_python_output(bool verbose) {
  static constexpr const char* module_name = "gradfit._progress";
  const auto find_screen = [] {
    return call_with_gil([] {
      return nb::cast<std::optional<std::tuple<std::size_t, bool>>>(
                 nb::module_::import_(module_name).attr("find_screen")())
          .transform([](auto members) { return std::make_from_tuple<cli::Screen>(members); });
    });
  };
  const auto write_text = [](const std::string& text) {
    call_with_gil([&] { nb::module_::import_(module_name).attr("write_text")(text); });
  };
  cli::ProgressOutput output{find_screen, write_text};
  if (verbose) {
    output.log_iteration = [](const std::string& line) {
      call_with_gil([&] { nb::print(line.c_str()); });
    };
  }
  return output;
}

/// The state of the monitor of one call.
class CallMonitor {
 public:
  explicit CallMonitor(bool verbose) : display_(make_python_output(verbose)) {}
  CallMonitor(const CallMonitor&) = delete;
  CallMonitor& operator=(const CallMonitor&) = delete;

  ~CallMonitor() {
    try {
      display_.erase_line();
    } catch (const nb::python_error& error) {
      // A signal handler ran during the write. A destructor cannot throw, so it runs again later.
      const ScopedGilAcquire gil;
      if (error.matches(PyExc_KeyboardInterrupt)) PyErr_SetInterrupt();
    }
  }

  void set_progress(const Progress& progress) {
    if (!try_display([&] { display_.set_progress(progress); })) throw Interrupted();
  }

  /// Periodically refreshes the progress line and runs Python's signal handlers. If a handler
  /// raises an exception, returns true and leaves the exception set.
  bool poll_interrupt() {
    if (Clock::now() < next_check_time_ || Py_IsInitialized() == 0) return false;
    const ScopedGilAcquire gil;
    next_check_time_ = Clock::now() + check_period;
    return PyErr_Occurred() != nullptr || PyErr_CheckSignals() != 0 ||
           !try_display([&] { display_.refresh_line(); });
  }

 private:
  using Clock = std::chrono::steady_clock;
  /// Acquiring the GIL from a busy thread can take 5 ms, so checks are at least this far apart.
  static constexpr std::chrono::milliseconds check_period{25};

  /// Calls `display`, during which a signal handler may raise an exception. Then it returns false
  /// and leaves the exception set, so that `poll_interrupt` also stops the threads that are
  /// blocked.
  template <class Display>
  static bool try_display(const Display& display) {
    try {
      display();
      return true;
    } catch (nb::python_error& error) {
      const ScopedGilAcquire gil;
      error.restore();
      return false;
    }
  }

  cli::ProgressDisplay display_;
  Clock::time_point next_check_time_ = Clock::now() + check_period;
};

}  // namespace

ScopedGilRelease::~ScopedGilRelease() {
  acquire_gil_or_block([this] { PyEval_RestoreThread(state_); });
}

ScopedGilAcquire::ScopedGilAcquire() {
  acquire_gil_or_block([this] { state_ = PyGILState_Ensure(); });
}

Options convert_options(const nb::dict& settings) {
  Options options;
  for (const auto [name, value] : settings) {
    if (!value.is_none())
      set_option(options, nb::cast<std::string_view>(name), nb::cast<OptionValue>(value));
  }
  return options;
}

DiagnosticParts to_parts(const Diagnostic& diagnostic) {
  DiagnosticParts parts;
  for (const auto& [text, option, flag_value] : diagnostic.parts)
    parts.emplace_back(escape_for_terminal(text), option, flag_value);
  return parts;
}

Monitor make_monitor(bool verbose) {
  const auto state = std::make_shared<CallMonitor>(verbose);
  return {[state](const Progress& progress) { state->set_progress(progress); },
          [state] { return state->poll_interrupt(); }};
}

}  // namespace gradfit::python
