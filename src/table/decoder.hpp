#pragma once

#include <iconv.h>

#include <cstddef>
#include <string>

namespace gradfit::table {

/// Converts bytes from a given encoding to UTF-8.
class Decoder {
 public:
  explicit Decoder(const std::string& encoding);
  ~Decoder();
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;

  /// Moves complete characters from `bytes` to `text`. Returns false at an invalid byte sequence.
  bool decode(std::string& bytes, std::string& text);
  /// Call at the end of the input. Appends the character that an encoding such as CP1258 buffers in
  /// case a combining mark follows.
  void flush(std::string& text);

 private:
  /// Appends the output of `iconv` to `text`. Returns false at an invalid byte sequence.
  bool convert(char** input, std::size_t input_size, std::string& text);

  iconv_t converter_;
};

}  // namespace gradfit::table
