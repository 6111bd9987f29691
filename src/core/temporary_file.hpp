#pragma once

#include <cstddef>
#include <span>
#include <string>

namespace gradfit {

/// An unlinked temporary file, which the system removes however the process exits. It is created on
/// the first write. Concurrent reads are thread-safe.
class TemporaryFile {
 public:
  TemporaryFile() = default;
  ~TemporaryFile();
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;

  [[nodiscard]] std::size_t size() const { return size_; }
  template <class Value>
  void append(std::span<Value> values) {
    write(std::as_bytes(values));
  }
  /// Fills `values` from the byte `offset`, and returns the offset after them.
  template <class Value>
  std::size_t read(std::size_t offset, std::span<Value> values) const {
    read_bytes(offset, std::as_writable_bytes(values));
    return offset + values.size_bytes();
  }
  /// Deallocates `byte_count` bytes at `offset`, if the file system supports it.
  void punch_hole(std::size_t offset, std::size_t byte_count) const;

 private:
  void open();
  void write(std::span<const std::byte> bytes);
  void read_bytes(std::size_t offset, std::span<std::byte> bytes) const;
  /// Throws `Error` with the description of `errno` unless `succeeded`.
  void check_success(bool succeeded) const;

  std::string directory_;
  int descriptor_ = -1;
  std::size_t size_ = 0;
};

}  // namespace gradfit
