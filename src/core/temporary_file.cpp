#include "core/temporary_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "core/fail.hpp"

namespace gradfit {

TemporaryFile::~TemporaryFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void TemporaryFile::check_success(bool succeeded) const {
  if (succeeded) return;
  fail(
      "{}: cannot keep the rows in a temporary file there ({}); free some disk space, set TMPDIR "
      "to another directory, or raise @memory",
      directory_, std::generic_category().message(errno));
}

void TemporaryFile::open() {
  const char* tmpdir = std::getenv("TMPDIR");  // NOLINT(concurrency-mt-unsafe)
  // Prefers /var/tmp: /tmp is often a tmpfs, and this file exists because memory is insufficient.
  directory_ = tmpdir != nullptr && *tmpdir != 0 ? tmpdir
               : access("/var/tmp", W_OK) == 0   ? "/var/tmp"
                                                 : "/tmp";
  std::string name = directory_ + "/gradfit-XXXXXX";
  descriptor_ = mkostemp(name.data(), O_CLOEXEC);
  check_success(descriptor_ >= 0 && unlink(name.c_str()) == 0);
}

void TemporaryFile::write(std::span<const std::byte> bytes) {
  if (descriptor_ < 0 && !bytes.empty()) open();
  while (!bytes.empty()) {
    const ssize_t byte_count =
        pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(size_));
    check_success(byte_count >= 0 || errno == EINTR);
    if (byte_count < 0) continue;
    bytes = bytes.subspan(byte_count);
    size_ += byte_count;
  }
}

void TemporaryFile::read_bytes(std::size_t offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    errno = EIO;
    const ssize_t byte_count =
        pread(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    check_success(byte_count > 0 || errno == EINTR);
    if (byte_count < 0) continue;
    bytes = bytes.subspan(byte_count);
    offset += byte_count;
  }
}

void TemporaryFile::punch_hole([[maybe_unused]] std::size_t offset,
                               [[maybe_unused]] std::size_t byte_count) const {
#ifdef FALLOC_FL_PUNCH_HOLE
  fallocate(descriptor_, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, static_cast<off_t>(offset),
            static_cast<off_t>(byte_count));
#endif
}

}  // namespace gradfit
