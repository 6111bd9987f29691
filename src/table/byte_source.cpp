#include "table/byte_source.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <system_error>
#include <utility>

#include "core/fail.hpp"

namespace gradfit::table {
namespace {

constexpr std::size_t buffer_bytes = 64 << 10;  // The default pipe capacity.

std::string format_errno() { return std::generic_category().message(errno); }

}  // namespace

void ByteSource::InflateDeleter::operator()(z_stream_s* stream) const {
  inflateEnd(stream);
  delete stream;
}

// Without O_NONBLOCK, opening a named pipe would wait for its writer.
ByteSource::ByteSource(const std::filesystem::path& path, std::string name,
                       const ThreadPool& thread_pool)
    : name_(std::move(name)),
      thread_pool_(thread_pool),
      buffer_(buffer_bytes),
      unread_(buffer_.data(), 0),
      descriptor_(path == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                              : open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  if (descriptor_ < 0) fail("{}: cannot open it ({}); check the path", name_, format_errno());
}

ByteSource::~ByteSource() { close(descriptor_); }

/// Reads from the descriptor, and checks for interrupts while it waits. Returns 0 only at the end
/// of the input.
std::size_t ByteSource::read_raw(std::span<char> bytes) {
  while (!is_at_eof_) {
    thread_pool_.check_interrupt();
    pollfd input{descriptor_, POLLIN, 0};
    const int poll_result = poll(&input, 1, static_cast<int>(interrupt_period.count()));
    if (poll_result == 0) continue;
    const ssize_t byte_count =
        poll_result < 0 ? poll_result : ::read(descriptor_, bytes.data(), bytes.size());
    if (byte_count > 0) {
      raw_byte_count_ += byte_count;
      return byte_count;
    }
    if (byte_count < 0 && errno != EINTR && errno != EAGAIN)
      fail("{}: cannot read it ({}); check the path", name_, format_errno());
    is_at_eof_ = byte_count == 0;
  }
  return 0;
}

bool ByteSource::fill_buffer(std::size_t min_size) {
  while (unread_.size() < min_size && !is_at_eof_) {
    const std::size_t unread_size = unread_.size();
    std::memmove(buffer_.data(), unread_.data(), unread_size);
    unread_ = {buffer_.data(), unread_size + read_raw(std::span(buffer_).subspan(unread_size))};
  }
  return unread_.size() >= min_size;
}

bool ByteSource::is_at_gzip_header() {
  return fill_buffer(2) && unread_[0] == '\x1F' && unread_[1] == '\x8B';
}

bool ByteSource::find_next_gzip_member() {
  while (fill_buffer(1) && unread_[0] == '\0') unread_ = unread_.subspan(1);
  if (unread_.empty()) return false;
  if (is_at_gzip_header()) return true;
  fail(
      "{}: the data at byte offset {} follows a gzip member but is not gzip; get the file again, "
      "or compress what was appended to it",
      name_, raw_byte_count_ - unread_.size());
}

std::size_t ByteSource::decompress(std::span<char> bytes) {
  z_stream& stream = *gzip_;
  stream.next_out = reinterpret_cast<Bytef*>(bytes.data());
  stream.avail_out = static_cast<uInt>(bytes.size());
  while (stream.avail_out > 0 && !is_gzip_finished_) {
    fill_buffer(1);
    stream.next_in = reinterpret_cast<Bytef*>(unread_.data());
    stream.avail_in = static_cast<uInt>(unread_.size());
    const int status = inflate(&stream, Z_NO_FLUSH);
    unread_ = unread_.last(stream.avail_in);
    if (status == Z_OK) continue;
    if (status == Z_MEM_ERROR) throw std::bad_alloc();
    if (status != Z_STREAM_END)
      fail("{}: the gzip data is corrupt or truncated; get the file again", name_);
    is_gzip_finished_ = !find_next_gzip_member();
    inflateReset(&stream);
  }
  return bytes.size() - stream.avail_out;
}

std::size_t ByteSource::read(std::span<char> bytes) {
  if (!std::exchange(has_started_, true) && is_at_gzip_header()) {
    constexpr int gzip_format = 16 + MAX_WBITS;
    gzip_.reset(new z_stream());
    if (inflateInit2(gzip_.get(), gzip_format) != Z_OK) throw std::bad_alloc();
  }
  if (gzip_) return decompress(bytes);
  std::size_t byte_count = std::min(bytes.size(), unread_.size());
  std::copy_n(unread_.data(), byte_count, bytes.data());
  unread_ = unread_.subspan(byte_count);
  while (byte_count < bytes.size() && !is_at_eof_)
    byte_count += read_raw(bytes.subspan(byte_count));
  return byte_count;
}

}  // namespace gradfit::table
