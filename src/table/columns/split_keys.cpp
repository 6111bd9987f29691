#include "table/columns/split_keys.hpp"

#include "core/random.hpp"
#include "core/text.hpp"
#include "table/columns/levels.hpp"
#include "table/values/numbers.hpp"

namespace gradfit::table {
namespace {

constexpr std::size_t cycles_per_key = 16;  // Each cell is in another cache line.

std::uint64_t hash_group_value(double value) {
  return Random(encode_ordered_key(value)).draw_bits();
}

/// FNV-1a with its published constants, followed by a bit mixer. `std::hash` differs between
/// standard libraries, and a seed must give the same split on every platform.
std::uint64_t hash_group_text(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3U;
  return Random(hash).draw_bits();
}

std::uint64_t hash_group_token(std::string_view text, ParsedCell parsed) {
  if (parsed.type == CellType::missing) return missing_group_key;
  if (parsed.is_value() && !may_be_rounded_integer(parsed.value))
    return hash_group_value(parsed.value);
  const std::string level = normalize_level(text);
  // `true.` is the same level as `true`, which is hashed by value.
  if (text.ends_with('.')) parsed = parse_cell(level);
  return parsed.is_value() && !may_be_rounded_integer(parsed.value) ? hash_group_value(parsed.value)
                                                                    : hash_group_text(level);
}

std::vector<std::uint64_t> read_group_keys(const Table& table, std::size_t field,
                                           ThreadPool& thread_pool) {
  constexpr std::size_t cycles_per_token = 256;  // Mostly for the normalization of its text.
  const std::vector<std::uint32_t>& token_indices = table.fields[field].token_indices;
  std::vector<std::uint64_t> token_keys(token_indices.empty() ? 0 : table.tokens.size());
  thread_pool.for_each_slice(
      token_indices.size(), cycles_per_token, [&](std::size_t first, std::size_t last) {
        for (const std::uint32_t index : std::span(token_indices).subspan(first, last - first)) {
          const Token& token = table.get_token(index);
          token_keys[index] = hash_group_token(table.get_text(token), token.parsed);
        }
      });
  std::vector<std::uint64_t> keys(table.row_count);
  thread_pool.for_each_slice(keys.size(), cycles_per_key, [&](std::size_t first, std::size_t last) {
    for (std::size_t row = first; row < last; ++row) {
      const double cell = table.get_row(row)[field];
      keys[row] = is_token(cell) ? token_keys[get_token_index(cell)] : hash_group_value(cell);
    }
  });
  return keys;
}

/// Throws `Error` at the first token of `field` that has no value to sort by. The values of a
/// column that is not a quantity, such as a categorical feature, have not been resolved.
void check_ordered_tokens(const Table& table, std::size_t field, const Column& column) {
  for (const Token& token : table.get_tokens(field)) {
    if (token.parsed.type == CellType::missing) {
      table.reject_token(token,
                         "the value for @split_by is missing; fill it in, delete the row, or add "
                         "@missing_rows(drop)");
    }
    if (!token.parsed.is_value()) {
      table.reject_token(token, "@split_by needs numbers, dates or times, got {}; correct it",
                         quote(table.get_text(token)));
    }
    if (token.parsed.is_ambiguous && !column.is_quantity()) {
      table.reject_token(token,
                         "@split_by cannot order the category level {}, whose value is ambiguous; "
                         "write dates as 2024-01-31, and numbers without thousands separators",
                         quote(table.get_text(token)));
    }
  }
}

std::vector<std::uint64_t> read_ordered_keys(const Table& table, std::size_t field,
                                             ThreadPool& thread_pool) {
  std::vector<std::uint64_t> keys(table.row_count);
  thread_pool.for_each_slice(keys.size(), cycles_per_key, [&](std::size_t first, std::size_t last) {
    for (std::size_t row = first; row < last; ++row)
      keys[row] = encode_ordered_key(table.get_value(row, field));
  });
  return keys;
}

}  // namespace

std::vector<std::uint64_t> read_split_keys(const Table& table, std::span<const Column> columns,
                                           ThreadPool& thread_pool) {
  if (table.group) return read_group_keys(table, *table.group, thread_pool);
  if (!table.split_by) return {};
  check_ordered_tokens(table, *table.split_by, columns[*table.split_by]);
  return read_ordered_keys(table, *table.split_by, thread_pool);
}

}  // namespace gradfit::table
