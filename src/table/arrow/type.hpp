#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "core/compensated.hpp"
#include "table/arrow/abi.hpp"
#include "table/values/dates.hpp"
#include "table/values/parsed_cell.hpp"

namespace gradfit::table {

/// Whether the validity bitmap of `array` marks the entry as null. `index` is relative to
/// `array.offset`.
bool is_marked_null(const ArrowArray& array, std::int64_t index);

/// Reads the values of Arrow arrays of one type. Each `index` is relative to `array.offset`.
class ArrowType {
 public:
  explicit ArrowType(const ArrowSchema& schema);

  /// False for list, struct, binary and run-end encoded types. An extension type is read as its
  /// storage type.
  [[nodiscard]] bool is_readable() const;
  [[nodiscard]] bool is_dictionary() const { return dictionary_type_ != nullptr; }
  /// `number`, `date` or `time` if `read_number` applies, and otherwise `text`.
  [[nodiscard]] CellType get_cell_type() const { return cell_type_; }

  [[nodiscard]] bool is_null(const ArrowArray& array, std::int64_t index) const;
  /// The entry as a number. A date is in days since 1970-01-01, and a time or duration in hours.
  [[nodiscard]] double read_number(const ArrowArray& array, std::int64_t index) const;
  /// Writes `read_number` of `count` entries from `index`, including null ones, to `out`, `stride`
  /// apart. Returns whether all are finite.
  bool read_numbers(const ArrowArray& array, std::int64_t index, std::int64_t count, double* out,
                    std::size_t stride) const;
  /// Writes the keys of a dictionary array from `index` to `keys`. A null entry has the key
  /// `get_key_count(array)`. Throws `std::out_of_range` for an invalid key.
  void read_keys(const ArrowArray& array, std::int64_t index, std::span<std::int64_t> keys) const;
  /// The text of a dictionary's `key`, as in `read_text`.
  std::string_view read_key_text(const ArrowArray& array, std::int64_t key,
                                 std::string& scratch) const {
    return key == get_key_count(array)
               ? ""
               : dictionary_type_->read_text(*array.dictionary, key, scratch);
  }

  /// The number of possible values of a boolean or dictionary array. 0 for other types.
  [[nodiscard]] std::int64_t get_key_count(const ArrowArray& array) const;
  /// The key of the entry, in [0, `get_key_count(array)`).
  [[nodiscard]] std::int64_t read_key(const ArrowArray& array, std::int64_t index) const;
  /// The entry as it would appear in a text file. The result may point into `scratch`.
  std::string_view read_text(const ArrowArray& array, std::int64_t index,
                             std::string& scratch) const;

 private:
  enum class Layout {
    unsupported,
    null,
    boolean,
    integer,
    unsigned_integer,
    floating,
    decimal,
    string,
    string_view
  };

  void parse_temporal_format(std::string_view format);
  void parse_decimal_format(std::string_view format);
  // Each `position` includes `array.offset`.
  [[nodiscard]] std::int64_t read_integer(const ArrowArray& array, std::int64_t position) const;
  [[nodiscard]] double read_decimal(const ArrowArray& array, std::int64_t position) const;
  [[nodiscard]] std::string format_decimal(const ArrowArray& array, std::int64_t position) const;
  [[nodiscard]] bool is_infinite_date(const ArrowArray& array, std::int64_t position) const;
  [[nodiscard]] Seconds read_seconds(const ArrowArray& array, std::int64_t position) const;

  Layout layout_ = Layout::unsupported;
  CellType cell_type_ = CellType::text;
  int byte_width_ = 0;                 ///< Of a value, or of a string's offset.
  int scale_ = 0;                      ///< Of a decimal type.
  CompensatedSum scale_factor_{1};     ///< 10^|`scale_`|.
  std::int64_t ticks_per_second_ = 0;  ///< 0 if the values are in days.
  std::unique_ptr<ArrowType> dictionary_type_;
};

}  // namespace gradfit::table
