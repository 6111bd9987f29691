#pragma once

#include <bit>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "table/values/parsed_cell.hpp"

/// A cell is one double: either a finite "plain" number, or a NaN whose payload is the index of a
/// token (NaN boxing). A file is therefore parsed once, and column types are inferred after its
/// last row.
namespace gradfit::table {

constexpr std::uint64_t quiet_nan = 0x7FF8'0000'0000'0000;

inline bool is_token(double cell) { return std::isnan(cell); }
inline double make_token_cell(std::size_t token_index) {
  return std::bit_cast<double>(quiet_nan | token_index);
}
inline std::size_t get_token_index(double cell) {
  return std::bit_cast<std::uint64_t>(cell) & ~quiet_nan;
}

/// The interned text of cells that are not plain numbers. `offset` and `size` locate it in its
/// owner's `text`.
struct Token {
  std::size_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t field = 0;
  std::size_t cell_count = 0;  ///< The number of cells that refer to it.
  ParsedCell parsed = {};
};

/// A hash set of tokens, keyed by field and text. It uses open addressing with linear probing,
/// because every text cell is looked up here and a node allocation per token would cost more than
/// parsing.
class Dictionary {
 public:
  /// Inserts the token if it is new, adds `cell_count` to its count, and returns its index.
  std::size_t add(std::size_t field, std::string_view token_text, std::size_t cell_count = 1);
  /// Calls `add(0, get_text(k), get_count(k))` for each k below `count` while `should_continue()`.
  /// It loads the buckets of later names early, because a large table misses the cache.
  template <class GetText, class GetCount, class Predicate>
  void add_names(std::size_t count, const GetText& get_text, const GetCount& get_count,
                 const Predicate& should_continue) {
    constexpr std::size_t prefetch_distance = 8;
    constexpr std::size_t max_cached_count = 1 << 14;
    for (std::size_t k = 0; k < count && should_continue(); ++k) {
      if (tokens.size() > max_cached_count && k + prefetch_distance < count)
        prefetch_name(get_text(k + prefetch_distance));
      if (const std::size_t cell_count = get_count(k); cell_count > 0)
        add(0, get_text(k), cell_count);
    }
  }
  /// For use as a set of names. Returns whether `name` is new.
  bool add_name(std::string_view name) { return tokens[add(0, name)].cell_count == 1; }
  [[nodiscard]] std::optional<std::size_t> find_name(std::string_view name) const;
  [[nodiscard]] std::string_view get_text(const Token& token) const {
    return {text.data() + token.offset, token.size};
  }

  std::vector<Token> tokens;
  std::string text;

 private:
  struct Bucket {
    std::uint32_t hash = 0;
    std::uint32_t token_number = 0;  ///< The token index plus 1, or 0 if the bucket is empty.
  };

  static std::uint32_t compute_hash(std::size_t field, std::string_view token_text);
  /// Returns the index of the token's bucket, or of the empty bucket where it would be inserted.
  [[nodiscard]] std::size_t find_bucket(std::uint32_t hash, std::size_t field,
                                        std::string_view token_text) const;
  void prefetch_name(std::string_view name) const;
  void rehash();

  std::vector<Bucket> buckets_;
};

}  // namespace gradfit::table
