#pragma once

#include <cmath>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "core/interval.hpp"
#include "table/columns/distinct_count.hpp"
#include "table/table.hpp"

/// Evidence that a numeric or date column contains labels instead. Each type is mergeable over
/// segments.
namespace gradfit::table {

/// Codes with leading zeros, such as the postcode `01960`.
struct PaddingEvidence {
  PaddingEvidence() = default;
  /// `plain_range` is the range of the field's plain numbers.
  PaddingEvidence(const Table& table, std::size_t field, Interval plain_range);
  void merge(const PaddingEvidence& other);
  [[nodiscard]] bool indicates_codes() const;

  std::size_t padded_count = 0;
  std::size_t min_padded_width = SIZE_MAX;
  Interval unpadded_range{HUGE_VAL, -HUGE_VAL};
  bool has_other_format = false;  ///< A number with a sign, a separator or a unit.
};

/// Version numbers such as `1.2.10`, which also parse as dates with a two-digit year.
struct VersionEvidence {
  VersionEvidence() = default;
  VersionEvidence(const Table& table, std::size_t field);
  void merge(const VersionEvidence& other);
  /// Whether the cells may be version numbers. `indicates_codes` needs its `distinct_count` only
  /// then.
  [[nodiscard]] bool is_possible() const { return has_one_digit_component && !has_certain_date; }
  [[nodiscard]] bool indicates_codes(double distinct_count) const;

  bool has_certain_date = false;  ///< Any other format, or a component with a leading zero.
  bool has_one_digit_component = false;
  bool has_first_component_above_12 = false;
};

/// A row index or an integer key. Collected only if the column's name suggests one.
struct IdentifierEvidence {
  IdentifierEvidence() = default;
  IdentifierEvidence(const Table& table, std::size_t field);
  void merge(const IdentifierEvidence& other);
  [[nodiscard]] bool indicates_identifier() const;

  std::size_t value_count = 0;
  bool has_fraction = false;
  DistinctCount values;
  std::size_t increment_count = 0;  ///< Values that are 1 more than the previous one.
  double first_value = NAN;
  double last_value = NAN;
};

}  // namespace gradfit::table
