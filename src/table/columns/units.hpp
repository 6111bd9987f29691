#pragma once

#include <cstddef>
#include <string>

#include "table/table.hpp"

namespace gradfit::table {

/// The unit suffix that follows the number in every non-missing cell, such as `kg` in `5 kg`.
struct SharedUnit {
  std::string text;
  bool is_inconsistent = false;
  bool has_many_values = false;  ///< A few values, such as 2 doors and 4 doors, are levels.

  void merge(const SharedUnit& other);
  [[nodiscard]] bool indicates_numbers() const { return !is_inconsistent && has_many_values; }
};

/// Finds the suffix that the tokens of `field` share, or sets `is_inconsistent`.
SharedUnit find_shared_unit(const Table& table, std::size_t field);

/// Converts each token that is a number followed by `unit` to that number.
void strip_unit(Table& table, std::size_t field, const std::string& unit);

/// Sets `column.unit` from the cells of `field`, whose values are resolved. Throws `Error` if their
/// units differ from each other or from an existing `column.unit`.
void resolve_unit(const Table& table, std::size_t field, Column& column, bool is_for_fit);

}  // namespace gradfit::table
