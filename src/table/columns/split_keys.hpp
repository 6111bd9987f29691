#pragma once

#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "table/table.hpp"

/// A split key is a 64-bit integer per row that alone determines the row's split. It is computed
/// from the column that `Options::group` or `Options::split_by` names.
namespace gradfit::table {

/// The key of all rows whose group is missing.
constexpr std::uint64_t missing_group_key = 0;

constexpr std::uint64_t sign_bit = std::uint64_t{1} << 63U;

/// Returns a key that has the same order as the finite `value`.
inline std::uint64_t encode_ordered_key(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(value + 0.0);  // The sum converts −0 to 0.
  return (bits & sign_bit) != 0 ? ~bits : bits | sign_bit;
}

/// The inverse of `encode_ordered_key`.
inline double decode_ordered_key(std::uint64_t key) {
  return std::bit_cast<double>((key & sign_bit) != 0 ? key & ~sign_bit : ~key);
}

/// Returns the key of each row, or nothing if `table` has neither column. A group's key is a hash
/// that is equal for all formats of a value and all spellings of a level. The key of `split_by` is
/// `encode_ordered_key`, and a cell without a value throws `Error`. `columns` is the result of
/// `resolve_values`.
std::vector<std::uint64_t> read_split_keys(const Table& table, std::span<const Column> columns,
                                           ThreadPool& thread_pool);

}  // namespace gradfit::table
