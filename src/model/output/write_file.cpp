#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>
#include <utility>

#include "core/fail.hpp"
#include "gradfit/files.hpp"

namespace gradfit {
namespace {

namespace fs = std::filesystem;

/// Whether `path` names an open file descriptor, as `/dev/fd/N` does.
bool is_descriptor(const fs::path& path) {
  std::error_code ignored;
  return fs::equivalent(path.parent_path(), "/dev/fd", ignored) && !fs::is_directory(path, ignored);
}

/// Follows symbolic links to their target, which need not exist. Stops at an open file descriptor,
/// whose file may be open for appending, or unlinked.
fs::path resolve_symlinks(fs::path path) {
  constexpr int max_link_count = 40;  // Linux's limit; longer chains fail with ELOOP.
  std::error_code error;
  for (int link_count = 0; link_count < max_link_count && !is_descriptor(path); ++link_count) {
    const fs::path next = fs::read_symlink(path, error);
    if (error) break;
    path = path.parent_path() / next;
  }
  return path;
}

/// Writes to a temporary file that `commit` renames to the target, and that is otherwise removed.
/// Descriptors, devices and pipes are written directly.
class AtomicFileWriter {
 public:
  explicit AtomicFileWriter(const fs::path& path)
      : name_(path.string()), target_path_(resolve_symlinks(path)) {
    struct stat existing{};
    const bool exists = stat(path.c_str(), &existing) == 0;
    check_system_call(exists || (errno == ENOENT && path.has_filename()));
    if (exists && is_descriptor(target_path_)) {
      descriptor_ = fcntl(std::stoi(target_path_.filename()), F_DUPFD_CLOEXEC, 0);
    } else if (exists && !S_ISREG(existing.st_mode)) {  // A device or pipe cannot be replaced.
      descriptor_ = open(path.c_str(), O_WRONLY | O_CLOEXEC);
    } else {
      check_system_call(!exists || access(path.c_str(), W_OK) == 0);
      constexpr mode_t permission_mask = 0777;
      constexpr mode_t default_mode = 0666;
      const mode_t mode = exists ? existing.st_mode & permission_mask : default_mode;
      open_temporary(mode);
      if (exists && descriptor_ >= 0) fchmod(descriptor_, mode);
    }
    check_system_call(descriptor_ >= 0);
  }

  ~AtomicFileWriter() {
    if (descriptor_ >= 0) close(descriptor_);
    if (is_named_) unlink(temporary_path_.c_str());
  }

  AtomicFileWriter(const AtomicFileWriter&) = delete;
  AtomicFileWriter& operator=(const AtomicFileWriter&) = delete;

  void append(std::string_view text) const {
    while (!text.empty()) {
      const ssize_t written = write(descriptor_, text.data(), text.size());
      check_system_call(written >= 0 || errno == EINTR);
      if (written > 0) text.remove_prefix(written);
    }
  }

  void commit() {
    if (temporary_path_.empty()) return;
    check_system_call(fsync(descriptor_) == 0);
    if (!is_named_) {
      const std::string descriptor_path = fmt::format("/proc/self/fd/{}", descriptor_);
      is_named_ = linkat(AT_FDCWD, descriptor_path.c_str(), AT_FDCWD, temporary_path_.c_str(),
                         AT_SYMLINK_FOLLOW) == 0;
      check_system_call(is_named_);
    }
    check_system_call(close(std::exchange(descriptor_, -1)) == 0);
    check_system_call(rename(temporary_path_.c_str(), target_path_.c_str()) == 0);
    is_named_ = false;
  }

 private:
  /// Opens an unnamed file (`O_TMPFILE`), so that a killed process leaves no partial file. Falls
  /// back to a named one where that is unsupported, as on network file systems.
  void open_temporary(mode_t mode) {
    target_path_ = fs::absolute(target_path_);
    temporary_path_ =
        target_path_.parent_path() / fmt::format(".gradfit-{:08x}.tmp", std::random_device()());
#ifdef O_TMPFILE
    if (access("/proc/self/fd", X_OK) == 0)
      descriptor_ =
          open(target_path_.parent_path().c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
    if (descriptor_ >= 0) return;
#endif
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    is_named_ = descriptor_ >= 0;
  }

  /// Throws `Error` with the message for `errno` unless `succeeded`.
  void check_system_call(bool succeeded) const {
    if (succeeded) return;
    const int code = errno;
    const bool is_disk_full = code == ENOSPC || code == EDQUOT || code == EFBIG;
    fail("{}: cannot write it ({}); {}", name_, std::generic_category().message(code),
         is_disk_full ? "free some disk space or write elsewhere"
                      : "check the path and its permissions");
  }

  std::string name_;
  fs::path target_path_;
  fs::path temporary_path_;
  bool is_named_ = false;
  int descriptor_ = -1;
};

}  // namespace

void write_file(const fs::path& path, const std::function<void(const TextSink&)>& write) {
  AtomicFileWriter output(path);
  write([&](std::string_view text) { output.append(text); });
  output.commit();
}

}  // namespace gradfit
