#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "core/thread_pool.hpp"
#include "table/arrow/type.hpp"
#include "table/table.hpp"

namespace gradfit::table {

/// One token for each dictionary key that a range of an Arrow array uses. All chunks of that range
/// share them, so a level is parsed once and a cell is never hashed.
class SharedTokens {
 public:
  /// Counts the keys of `count` entries from `index`. It borrows `type` and `array`.
  SharedTokens(const ArrowType& type, const ArrowArray& array, std::int64_t index,
               std::int64_t count);

  /// Parses the tokens, and appends them to `table` without indexing them.
  void append_to(Table& table, std::size_t field, const MissingValues& missing,
                 ThreadPool& thread_pool);
  /// Writes the cells of `count` entries from `index` to `out`, `stride` apart.
  void write_cells(std::int64_t index, std::int64_t count, double* out, std::size_t stride) const;

  [[nodiscard]] std::size_t get_max_text_size() const;

 private:
  /// Calls `visit` with the key of each of `count` entries from `index`.
  template <class Visitor>
  void for_each_key(std::int64_t index, std::int64_t count, const Visitor& visit) const;

  const ArrowType& type_;
  const ArrowArray& array_;
  std::vector<Token> tokens_;
  std::string text_;
  std::vector<std::uint32_t> token_indices_;  ///< By key.
  std::size_t first_token_ = 0;               ///< In the table.
};

}  // namespace gradfit::table
