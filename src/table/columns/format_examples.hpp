#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "table/table.hpp"

namespace gradfit::table {

/// One cell of each format in a column, for `Column::format_examples`. Two cells have the same
/// format if they differ only in their runs of digits. The result of a merge does not depend on how
/// the rows were split.
struct FormatExamples {
  struct Entry {
    std::string format;
    std::string text;  ///< The first in byte order.
  };

  FormatExamples() = default;
  FormatExamples(const Table& table, std::size_t field);
  void add(std::string_view format, std::string_view text);
  void merge(const FormatExamples& other);
  [[nodiscard]] std::vector<std::string> list_texts() const;

  std::vector<Entry> entries;  ///< Sorted by `format`.
};

}  // namespace gradfit::table
