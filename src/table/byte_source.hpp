#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/thread_pool.hpp"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib names it.

namespace gradfit::table {

/// Reads the bytes of a file, a pipe or standard input, and decompresses gzip data. Unlike zlib's
/// `gzFile`, it can be interrupted while it waits for input.
class ByteSource {
 public:
  ByteSource(const std::filesystem::path& path, std::string name, const ThreadPool& thread_pool);
  ~ByteSource();
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;

  /// Returns the number of bytes read, which is less than `bytes.size()` only at the end of the
  /// input.
  std::size_t read(std::span<char> bytes);

 private:
  struct InflateDeleter {
    void operator()(z_stream_s* stream) const;
  };

  std::size_t read_raw(std::span<char> bytes);
  /// Reads until `unread_` has `min_size` bytes. Returns false if the input ends first.
  bool fill_buffer(std::size_t min_size);
  bool is_at_gzip_header();
  /// Skips zero padding. Returns false at the end of the input, and throws at any other data.
  bool find_next_gzip_member();
  std::size_t decompress(std::span<char> bytes);

  std::string name_;
  const ThreadPool& thread_pool_;
  std::vector<char> buffer_;
  std::span<char> unread_;  ///< The part of `buffer_` that is not yet consumed.
  int descriptor_;
  std::size_t raw_byte_count_ = 0;  ///< Read from `descriptor_` so far.
  bool has_started_ = false;
  bool is_at_eof_ = false;
  std::unique_ptr<z_stream_s, InflateDeleter> gzip_;
  bool is_gzip_finished_ = false;
};

}  // namespace gradfit::table
