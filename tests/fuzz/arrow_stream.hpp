#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "table/arrow/abi.hpp"

namespace gradfit::test {

/// A valid Arrow stream of one batch, whose types, offsets, nulls and values come from `bytes`.
/// Each buffer has its minimum size, so that AddressSanitizer detects an out-of-bounds read.
class FuzzArrowStream {
 public:
  explicit FuzzArrowStream(std::string_view bytes);
  FuzzArrowStream(const FuzzArrowStream&) = delete;
  FuzzArrowStream& operator=(const FuzzArrowStream&) = delete;

  /// Resets the stream to its start, and returns it.
  ArrowArrayStream* rewind();

 private:
  struct Field {
    ArrowSchema schema{};
    ArrowArray array{};
    std::array<const void*, 4> buffers{};
  };

  std::uint8_t consume_byte();
  /// Copies `buffer` into memory that this object owns, and returns its address.
  const void* store_buffer(const std::string& buffer);
  /// Returns the next `count` input bytes, padded with zeros if the input is exhausted.
  std::string consume_bytes(std::size_t count);
  /// Creates a column of `length` values, with a type and contents that the input selects.
  Field& make_field(std::int64_t length, bool may_be_dictionary);
  /// Fills the buffers of `field` with `count` strings. `offset_bytes` of 16 selects string views.
  void make_strings(Field& field, std::size_t count, int offset_bytes);

  std::string_view remaining_bytes_;
  std::deque<std::vector<char>> buffers_;
  std::deque<Field> fields_;
  std::array<ArrowSchema*, 3> schemas_{};
  std::array<ArrowArray*, 3> arrays_{};
  Field batch_;
  ArrowArrayStream stream_{};
  bool is_exhausted_ = false;
};

}  // namespace gradfit::test
