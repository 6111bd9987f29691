#include "program.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <gradfit/terminal.hpp>
#include <new>

#include "arguments.hpp"
#include "commands.hpp"

#ifdef __GLIBC__
#include <malloc.h>
#endif

namespace gradfit::cli {
namespace {

constexpr int exit_invalid_input = 2;
constexpr int exit_fit_failed = 3;
constexpr const char* out_of_memory_message =
    "out of memory; use fewer rows or columns, or a larger machine";

/// Prints `message` on standard error, and returns `exit_code`.
int print_error(const char* message, int exit_code) {
  static_cast<void>(std::fprintf(stderr, "gradfit: %s\n", message));
  return exit_code;
}

int print_exception(const std::exception& error, int exit_code) {
  return print_error(escape_for_terminal(error.what()).c_str(), exit_code);
}

/// The terminate handler. It reports `std::bad_alloc` like other input errors, because the JSON
/// library allocates in its destructors, where no exception can be caught.
[[noreturn]] void handle_terminate() {
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    std::_Exit(print_error(out_of_memory_message, exit_invalid_input));
  } catch (const std::exception& error) {
    print_exception(error, 0);
  }
  std::abort();
}

/// Makes glibc return large freed blocks to the system. By default its dynamic threshold keeps
/// blocks of up to 32 MB in the heap, where fragmentation increases the peak memory use.
void set_malloc_thresholds() {
#ifdef __GLIBC__
  // Twice the size of a table segment, so that the memory of segments is still reused.
  constexpr int mmap_threshold = 8 << 20;
  mallopt(M_MMAP_THRESHOLD, mmap_threshold);
  mallopt(M_TRIM_THRESHOLD, 2 * mmap_threshold);  // The ratio that glibc uses by default.
#endif
}

/// Opens /dev/null on each closed standard descriptor. Otherwise the next file opened would get
/// that descriptor, and receive the stream's output.
void reserve_standard_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    // The access mode is the opposite of the stream's, so that using it still fails.
    if (fcntl(descriptor, F_GETFD) < 0)
      open("/dev/null", descriptor == STDIN_FILENO ? O_WRONLY : O_RDONLY);
  }
}

}  // namespace

int run_program(int argc, const char* const* argv, const SourceOpener& open_source,
                const EncoderFactory& make_encoder) {
  // A write past the file size limit then fails like one to a full disk, and is cleaned up.
  static_cast<void>(std::signal(SIGXFSZ, SIG_IGN));
  reserve_standard_descriptors();
  set_malloc_thresholds();
  std::set_terminate(handle_terminate);
  try {
    if (const auto arguments = parse_arguments(argc, argv))
      run_command(*arguments, open_source, make_encoder);
    return 0;
  } catch (const FitFailure& failure) {
    return print_exception(failure, exit_fit_failed);
  } catch (const std::bad_alloc&) {
    return print_error(out_of_memory_message, exit_invalid_input);
  } catch (const std::exception& error) {
    return print_exception(error, exit_invalid_input);
  }
}

}  // namespace gradfit::cli
