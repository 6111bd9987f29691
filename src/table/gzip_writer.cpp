#include <zlib.h>

#include <new>
#include <vector>

#include "gradfit/files.hpp"

namespace gradfit {
namespace {

class GzipWriter {
 public:
  explicit GzipWriter(const TextSink& output) : output_(output), buffer_(block_bytes) {
    constexpr int gzip_window_bits = MAX_WBITS + 16;  // Adding 16 selects the gzip container.
    constexpr int memory_level = 8;                   // zlib's default.
    // Digits have few repeats, so higher levels take several times longer and save little.
    if (deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, gzip_window_bits, memory_level,
                     Z_DEFAULT_STRATEGY) != Z_OK)
      throw std::bad_alloc();
  }
  ~GzipWriter() { deflateEnd(&stream_); }
  GzipWriter(const GzipWriter&) = delete;
  GzipWriter& operator=(const GzipWriter&) = delete;

  void append(std::string_view text) {
    for (std::size_t offset = 0; offset < text.size(); offset += block_bytes)
      compress_block(text.substr(offset, block_bytes), Z_NO_FLUSH);
  }

  void finish() { compress_block("", Z_FINISH); }

 private:
  static constexpr std::size_t block_bytes = 256 << 10;  // Amortizes a system call.

  void compress_block(std::string_view text, int flush_mode) {
    stream_.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(text.data()));
    stream_.avail_in = text.size();
    do {
      stream_.next_out = reinterpret_cast<Bytef*>(buffer_.data());
      stream_.avail_out = buffer_.size();
      deflate(&stream_, flush_mode);
      if (stream_.avail_out < buffer_.size())
        output_({buffer_.data(), buffer_.size() - stream_.avail_out});
    } while (stream_.avail_out == 0);
  }

  const TextSink& output_;
  std::vector<char> buffer_;
  z_stream stream_{};
};

}  // namespace

void write_gzip(const TextSink& output, const std::function<void(const TextSink&)>& write) {
  GzipWriter writer(output);
  write([&](std::string_view text) { writer.append(text); });
  writer.finish();
}

}  // namespace gradfit
