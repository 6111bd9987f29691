#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "core/coded_columns.hpp"
#include "core/device_memory.hpp"
#include "core/memory.hpp"
#include "core/thread_pool.hpp"
#include "gradfit/data.hpp"

namespace gradfit {

/// A cached copy of a subset of columns, on which repeated passes are cheaper than on the full
/// matrix.
class ColumnCopy {
 public:
  /// Returns a matrix with the `columns` of `x`, valid until the next call. Copies only if
  /// `columns` differ from the previous call's. Many computed features give a view of `x` instead.
  const Matrix& select_columns(const Matrix& x, std::span<const std::size_t> columns,
                               ThreadPool& thread_pool);

 private:
  void copy_dense(const Matrix& x, ThreadPool& thread_pool);
  void copy_sparse(const Matrix& x, ThreadPool& thread_pool);

  std::vector<std::size_t> selected_columns_;
  Matrix copy_;
  std::shared_ptr<const void> device_values_;
  std::shared_ptr<const CodedColumns> coded_columns_;
  UninitializedBuffer<double> values_;
  UninitializedBuffer<std::int32_t> columns_;
  std::vector<std::int32_t> row_starts_;
};

}  // namespace gradfit
