#include "table/decoder.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdint>

#include "core/fail.hpp"
#include "core/text.hpp"

namespace gradfit::table {

Decoder::Decoder(const std::string& encoding) : converter_(iconv_open("UTF-8", encoding.c_str())) {
  if (reinterpret_cast<std::intptr_t>(converter_) == -1) {
    fail("@encoding({}) is not known; `iconv --list` shows the names", quote(encoding));
  }
}

Decoder::~Decoder() { iconv_close(converter_); }

bool Decoder::decode(std::string& bytes, std::string& text) {
  constexpr std::size_t max_slice_size = 2048;  // Its worst-case output fits in the L1 cache.
  char* input = bytes.data();
  bool is_valid = true;
  for (bool is_last_slice = false; is_valid && !is_last_slice;) {
    const std::size_t remaining = bytes.data() + bytes.size() - input;
    is_last_slice = remaining <= max_slice_size;
    is_valid = convert(&input, std::min(remaining, max_slice_size), text);
  }
  bytes.erase(0, input - bytes.data());
  return is_valid;
}

void Decoder::flush(std::string& text) { convert(nullptr, 0, text); }

bool Decoder::convert(char** input, std::size_t input_size, std::string& text) {
  // One TSCII byte gives up to four characters of three bytes, and glibc corrupts them if the
  // output ends among them. The extra byte is one that an earlier call may have buffered.
  constexpr std::size_t max_expansion = 12;
  std::size_t capacity = max_expansion * (input_size + 1);
  text.resize(text.size() + capacity);
  char* output = text.data() + text.size() - capacity;
  const bool is_invalid =
      iconv(converter_, input, &input_size, &output, &capacity) == SIZE_MAX && errno == EILSEQ;
  text.resize(text.size() - capacity);
  return !is_invalid;
}

}  // namespace gradfit::table
