#pragma once

#include <cstddef>
#include <map>
#include <set>
#include <span>
#include <string>

#include "gradfit/column.hpp"
#include "table/values/parsed_cell.hpp"

/// The lookup tables that replace gradfit's Unicode matching in exported code.
namespace gradfit::exporting {

/// Maps from a cell to its level index, in the order in which they are tried.
struct LevelLookup {
  /// Spellings that collide in `normalized`. The key is the cell, or else the trimmed cell.
  std::map<std::string, std::size_t> exact;
  /// The key is the trimmed cell in ASCII lower case, without a final full stop.
  std::map<std::string, std::size_t> normalized;
  std::map<double, std::size_t> numeric;  ///< The key is the cell parsed as a number.
  /// The key is the cell parsed as a date, in milliseconds since 1970. Only SQL uses it, because
  /// the text of a timestamp depends on the session's time zone.
  std::map<double, std::size_t> instants;

  static constexpr int milliseconds_per_day = 86'400'000;
};

/// Builds the level lookup tables of the categorical `column`.
LevelLookup build_level_lookup(const Column& column);

/// The cells of one column that are missing values.
struct MissingLookup {
  std::set<std::string> tokens;  ///< Trimmed, and in ASCII lower case.
  std::set<double> numbers;
  std::set<double> days;  ///< Integer days since 1970.
};

/// Builds the missing-value lookup tables of `column`. `entries` is `Options::missing`, and
/// `values` is the part of it that applies to `column`, parsed.
MissingLookup build_missing_lookup(const Column& column, const table::MissingValues& values,
                                   std::span<const std::string> entries);

}  // namespace gradfit::exporting
