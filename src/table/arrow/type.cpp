#include "table/arrow/type.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <cstring>
#include <functional>
#include <ranges>
#include <stdexcept>
#include <vector>

#include "core/text.hpp"

namespace gradfit::table {
namespace {

/// Reads the element at `position`. The Arrow C interface does not guarantee aligned buffers.
template <class Value>
Value load_unaligned(const void* buffer, std::int64_t position) {
  Value value{};
  std::memcpy(&value, static_cast<const char*>(buffer) + position * sizeof(Value), sizeof(Value));
  return value;
}

bool read_bit(const void* buffer, std::int64_t position) {
  return (load_unaligned<std::uint8_t>(buffer, position / 8) >> (position % 8) & 1) != 0;
}

/// Decodes IEEE 754 binary16: 1 sign bit, 5 exponent bits and 10 fraction bits.
double decode_float16(std::uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double magnitude = exponent == 31  ? (fraction == 0 ? INFINITY : NAN)
                           : exponent == 0 ? std::ldexp(fraction, -24)
                                           : std::ldexp(fraction + 1024, exponent - 25);
  return bits >> 15 != 0 ? -magnitude : magnitude;
}

/// Reads a 16-byte string view: the length, then either the inline text or a buffer index and
/// offset.
std::string_view read_string_view(const ArrowArray& array, std::int64_t position) {
  constexpr std::int32_t max_inline_size = 12;
  const char* view = static_cast<const char*>(array.buffers[1]) + 16 * position;
  const auto size = load_unaligned<std::int32_t>(view, 0);
  const char* text =
      size <= max_inline_size
          ? view + sizeof(size)
          : static_cast<const char*>(array.buffers[2 + load_unaligned<std::int32_t>(view, 2)]) +
                load_unaligned<std::int32_t>(view, 3);
  return {text, static_cast<std::size_t>(size)};
}

}  // namespace

bool is_marked_null(const ArrowArray& array, std::int64_t index) {
  return array.null_count != 0 && array.buffers[0] != nullptr &&
         !read_bit(array.buffers[0], array.offset + index);
}

ArrowType::ArrowType(const ArrowSchema& schema) {
  const std::string_view format = schema.format;
  const auto match_format = [&](std::string_view format_codes, Layout layout, int min_byte_width) {
    const std::size_t found =
        format.size() == 1 ? format_codes.find(format[0]) : std::string_view::npos;
    if (found == std::string_view::npos) return false;
    layout_ = layout;
    byte_width_ = min_byte_width << found;
    return true;
  };
  if (match_format("csil", Layout::integer, 1) ||
      match_format("CSIL", Layout::unsigned_integer, 1) || match_format("efg", Layout::floating, 2))
    cell_type_ = CellType::number;
  match_format("uU", Layout::string, 4);
  match_format("b", Layout::boolean, 0);
  match_format("n", Layout::null, 0);
  if (format == "vu") layout_ = Layout::string_view;
  if (format.starts_with("d:")) parse_decimal_format(format.substr(2));
  if (format.starts_with('t') && format.size() >= 3) parse_temporal_format(format);
  if (schema.dictionary == nullptr) return;
  dictionary_type_ = std::make_unique<ArrowType>(*schema.dictionary);
  cell_type_ = CellType::text;
}

/// `format` is "precision,scale", followed by the bit width if that is not 128.
void ArrowType::parse_decimal_format(std::string_view format) {
  std::array<int, 3> fields{0, 0, 128};
  const char* end = format.data() + format.size();
  const char* cursor = format.data();
  for (int& field : fields) {
    if (cursor < end) cursor = std::from_chars(cursor + (*cursor == ',' ? 1 : 0), end, field).ptr;
  }
  constexpr int max_scale = 300;  // 10^300 is still a finite double.
  if (fields[1] < -max_scale || fields[1] > max_scale) return;
  layout_ = Layout::decimal;
  cell_type_ = CellType::number;
  scale_ = fields[1];
  byte_width_ = fields[2] / 8;
  for (int k = 0; k < std::abs(scale_); ++k) {
    CompensatedSum next;
    next.add_product(scale_factor_, 10);
    scale_factor_ = next.to_normalized();
  }
}

/// `format[1]` selects date, time, timestamp or duration, and `format[2]` the unit.
void ArrowType::parse_temporal_format(std::string_view format) {
  constexpr std::array<std::int64_t, 5> ticks{0, 1, 1'000, 1'000'000, 1'000'000'000};
  const std::size_t unit = std::string_view("Dsmun").find(format[2]);
  if (format[1] == 'i' || unit == std::string_view::npos) return;
  layout_ = Layout::integer;
  cell_type_ = format[1] == 'd' || format[1] == 's' ? CellType::date : CellType::time;
  ticks_per_second_ = ticks[unit];
  byte_width_ = format == "tdD" || format == "tts" || format == "ttm" ? 4 : 8;
}

bool ArrowType::is_readable() const {
  return layout_ != Layout::unsupported && (!dictionary_type_ || dictionary_type_->is_readable());
}

bool ArrowType::is_null(const ArrowArray& array, std::int64_t index) const {
  return layout_ == Layout::null || is_marked_null(array, index);
}

std::int64_t ArrowType::read_integer(const ArrowArray& array, std::int64_t position) const {
  const void* buffer = array.buffers[1];
  if (byte_width_ == 8) return load_unaligned<std::int64_t>(buffer, position);
  if (layout_ == Layout::unsigned_integer) {
    if (byte_width_ == 4) return load_unaligned<std::uint32_t>(buffer, position);
    return byte_width_ == 2 ? load_unaligned<std::uint16_t>(buffer, position)
                            : load_unaligned<std::uint8_t>(buffer, position);
  }
  if (byte_width_ == 4) return load_unaligned<std::int32_t>(buffer, position);
  return byte_width_ == 2 ? load_unaligned<std::int16_t>(buffer, position)
                          : load_unaligned<std::int8_t>(buffer, position);
}

/// A decimal is stored as a little-endian two's complement integer, read here in 32-bit limbs.
double ArrowType::read_decimal(const ArrowArray& array, std::int64_t position) const {
  const std::int64_t limb_count = byte_width_ / 4;
  CompensatedSum unscaled{static_cast<double>(
      load_unaligned<std::int32_t>(array.buffers[1], (position + 1) * limb_count - 1))};
  for (std::int64_t limb = limb_count - 1; limb-- > 0;) {
    unscaled = {unscaled.high * 0x1p32, unscaled.low * 0x1p32};
    unscaled.add(load_unaligned<std::uint32_t>(array.buffers[1], position * limb_count + limb));
  }
  // Double-double arithmetic gives the same rounding as parsing the decimal text.
  if (scale_ < 0) {
    CompensatedSum product{0, unscaled.high * scale_factor_.low};
    product.add_product(unscaled, scale_factor_.high);
    return product.to_double();
  }
  const double quotient = unscaled.high / scale_factor_.high;
  if (unscaled.low == 0 && scale_factor_.low == 0) return quotient;
  unscaled.add_product(scale_factor_, -quotient);
  return quotient + unscaled.to_double() / scale_factor_.high;
}

/// Returns every digit of the value, without trailing zeros after the decimal point.
std::string ArrowType::format_decimal(const ArrowArray& array, std::int64_t position) const {
  std::vector<std::uint32_t> limbs(byte_width_ / 4);
  for (const auto [k, limb] : std::views::enumerate(limbs))
    limb = load_unaligned<std::uint32_t>(array.buffers[1], position * std::ssize(limbs) + k);
  const bool is_negative = static_cast<std::int32_t>(limbs.back()) < 0;
  if (is_negative) {
    bool has_carry = true;
    for (std::uint32_t& limb : limbs) {
      limb = ~limb + (has_carry ? 1 : 0);
      has_carry &= limb == 0;
    }
  }
  std::string text;
  while (std::ranges::any_of(limbs, std::identity())) {
    constexpr std::uint64_t divisor = 1'000'000'000;  // The largest power of 10 in a limb.
    std::uint64_t remainder = 0;
    for (std::uint32_t& limb : limbs | std::views::reverse) {
      remainder = remainder << 32 | limb;
      limb = static_cast<std::uint32_t>(remainder / divisor);
      remainder %= divisor;
    }
    text.insert(0, fmt::format("{:09}", remainder));
  }
  text.erase(0, text.find_first_not_of('0'));
  if (text.empty()) return "0";
  if (scale_ <= 0) {
    text.append(-scale_, '0');
  } else {
    text = fmt::format("{:0>{}}", text, scale_ + 1);
    text.insert(text.size() - scale_, ".");
    text.erase(text.find_last_not_of('0') + 1);
    if (text.ends_with('.')) text.pop_back();
  }
  return is_negative ? '-' + text : text;
}

/// Databases such as DuckDB store an infinite date as ± the maximum of its integer type.
bool ArrowType::is_infinite_date(const ArrowArray& array, std::int64_t position) const {
  const std::int64_t max_value = byte_width_ == 4 ? INT32_MAX : INT64_MAX;
  return read_integer(array, position) == max_value || read_integer(array, position) == -max_value;
}

Seconds ArrowType::read_seconds(const ArrowArray& array, std::int64_t position) const {
  const std::int64_t ticks = read_integer(array, position);
  if (ticks_per_second_ == 0) return {ticks * Seconds::per_day};
  const std::int64_t remainder = ticks % ticks_per_second_;
  const std::int64_t borrow = remainder < 0 ? 1 : 0;
  return {ticks / ticks_per_second_ - borrow,
          (remainder + borrow * ticks_per_second_) * (1'000'000'000 / ticks_per_second_)};
}

double ArrowType::read_number(const ArrowArray& array, std::int64_t index) const {
  const std::int64_t position = array.offset + index;
  const void* buffer = array.buffers[1];
  if (layout_ == Layout::floating) {
    if (byte_width_ == 8) return load_unaligned<double>(buffer, position);
    return byte_width_ == 4 ? load_unaligned<float>(buffer, position)
                            : decode_float16(load_unaligned<std::uint16_t>(buffer, position));
  }
  if (cell_type_ == CellType::date)
    return is_infinite_date(array, position) ? INFINITY : read_seconds(array, position).to_days();
  if (cell_type_ == CellType::time) return read_seconds(array, position).to_hours();
  if (layout_ == Layout::decimal) return read_decimal(array, position);
  if (layout_ == Layout::unsigned_integer && byte_width_ == 8)
    return static_cast<double>(load_unaligned<std::uint64_t>(buffer, position));
  return static_cast<double>(read_integer(array, position));
}

bool ArrowType::read_numbers(const ArrowArray& array, std::int64_t index, std::int64_t count,
                             double* out, std::size_t stride) const {
  const auto read_all = [&](const auto& read) {
    bool is_finite = true;
    for (std::int64_t k = 0; k < count; ++k, out += stride)
      is_finite &= std::isfinite(*out = read(index + k));
    return is_finite;
  };
  const auto read_as = [&, buffer = array.buffers[1], offset = array.offset]<class Value>() {
    return read_all([=](std::int64_t i) {
      return static_cast<double>(load_unaligned<Value>(buffer, offset + i));
    });
  };
  if (cell_type_ == CellType::number && byte_width_ == 8) {
    if (layout_ == Layout::floating) return read_as.operator()<double>();
    if (layout_ == Layout::integer) return read_as.operator()<std::int64_t>();
  }
  return read_all([&](std::int64_t i) { return read_number(array, i); });
}

void ArrowType::read_keys(const ArrowArray& array, std::int64_t index,
                          std::span<std::int64_t> keys) const {
  const auto read_as = [&, buffer = array.buffers[1],
                        position = array.offset + index]<class Key>() {
    for (const auto [k, key] : std::views::enumerate(keys))
      key = load_unaligned<Key>(buffer, position + k);  // NOLINT(*-signed-char-misuse)
  };
  if (layout_ == Layout::integer && byte_width_ == 4) {
    read_as.operator()<std::int32_t>();
  } else if (layout_ == Layout::integer && byte_width_ == 2) {
    read_as.operator()<std::int16_t>();
  } else if (layout_ == Layout::integer && byte_width_ == 1) {
    read_as.operator()<std::int8_t>();
  } else {
    for (const auto [k, key] : std::views::enumerate(keys)) key = read_key(array, index + k);
  }
  const std::int64_t key_count = get_key_count(array);
  if (array.null_count != 0) {
    for (const auto [k, key] : std::views::enumerate(keys))
      key = is_marked_null(array, index + k) ? key_count : key;
  }
  // The sign bit is set if a key is negative or too large.
  std::uint64_t bits = 0;
  for (const std::uint64_t key : keys) bits |= key | (key_count - key);
  if (static_cast<std::int64_t>(bits) < 0)
    throw std::out_of_range("an Arrow dictionary index is invalid");
}

std::int64_t ArrowType::get_key_count(const ArrowArray& array) const {
  return dictionary_type_ ? array.dictionary->length : layout_ == Layout::boolean ? 2 : 0;
}

std::int64_t ArrowType::read_key(const ArrowArray& array, std::int64_t index) const {
  const std::int64_t position = array.offset + index;
  return dictionary_type_ ? read_integer(array, position) : read_bit(array.buffers[1], position);
}

std::string_view ArrowType::read_text(const ArrowArray& array, std::int64_t index,
                                      std::string& scratch) const {
  const std::int64_t position = array.offset + index;
  if (is_null(array, index)) return "";
  if (dictionary_type_)
    return dictionary_type_->read_text(*array.dictionary, read_integer(array, position), scratch);
  if (layout_ == Layout::string_view) return read_string_view(array, position);
  if (layout_ == Layout::string) {
    const std::int64_t first = read_integer(array, position);
    const auto size = static_cast<std::size_t>(read_integer(array, position + 1) - first);
    return size == 0 ? ""
                     : std::string_view(static_cast<const char*>(array.buffers[2]) + first, size);
  }
  if (layout_ == Layout::boolean) return read_bit(array.buffers[1], position) ? "true" : "false";
  if (cell_type_ == CellType::date && is_infinite_date(array, position))
    return read_integer(array, position) > 0 ? "infinity" : "-infinity";
  if (cell_type_ == CellType::date) return scratch = format_date(read_seconds(array, position));
  if (cell_type_ == CellType::time) return scratch = format_time(read_seconds(array, position));
  if (layout_ == Layout::integer) return scratch = std::to_string(read_integer(array, position));
  if (layout_ == Layout::unsigned_integer)
    return scratch = std::to_string(static_cast<std::uint64_t>(read_integer(array, position)));
  if (layout_ == Layout::decimal) return scratch = format_decimal(array, position);
  const double value = read_number(array, index);
  if (std::isnan(value)) return "";
  if (layout_ == Layout::floating && byte_width_ == 4)
    return scratch = fmt::format("{}", static_cast<float>(value));
  return scratch = format_class_label(value);
}

}  // namespace gradfit::table
