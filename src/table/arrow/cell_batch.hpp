#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "gradfit/source.hpp"
#include "table/arrow/abi.hpp"

namespace gradfit::table {

/// A copy of cells in the Arrow format. It owns its structures, which have no `release` callback.
class CellBatch {
 public:
  /// Refers to the names of `columns`. Throws `Error`, which names `table_name`, if their lengths
  /// differ or one of them mixes types.
  CellBatch(std::span<const CellColumn> columns, const std::string& table_name);
  CellBatch(const CellBatch&) = delete;
  CellBatch& operator=(const CellBatch&) = delete;
  ~CellBatch() = default;

  [[nodiscard]] const ArrowSchema& get_schema() const { return schema_; }
  [[nodiscard]] const ArrowArray& get_array() const { return array_; }

 private:
  struct Child {
    void copy_cells(const CellColumn& column, const std::string& table_name);

    ArrowSchema schema{};
    ArrowArray array{};
    std::array<const void*, 3> buffers{};
    std::vector<std::uint8_t> validity;
    std::vector<std::uint8_t> booleans;
    std::vector<std::int64_t> values;  ///< Integers, the bits of doubles, or offsets into `text`.
    std::string text;
  };

  std::vector<Child> children_;
  std::vector<ArrowSchema*> child_schemas_;
  std::vector<ArrowArray*> child_arrays_;
  ArrowSchema schema_{};
  ArrowArray array_{};
};

}  // namespace gradfit::table
