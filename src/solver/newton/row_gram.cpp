#include "solver/newton/row_gram.hpp"

#include <Eigen/SparseCore>
#include <algorithm>
#include <utility>

#include "linalg/panels.hpp"

namespace gradfit::solver {
namespace {

using SparseRows = Eigen::SparseMatrix<double, Eigen::RowMajor>;

Eigen::Map<const SparseRows> map_sparse_rows(const ScaledRows& rows, Index column_count,
                                             const std::vector<int>& starts) {
  return {static_cast<Index>(rows.size()),
          column_count,
          std::ssize(rows.values),
          starts.data(),
          rows.columns.data(),
          rows.values.data()};
}

}  // namespace

linalg::Cholesky compute_row_gram(const ScaledRows& rows, Index column_count,
                                  ThreadPool* thread_pool) {
  constexpr std::size_t panel_column_count = 256;
  const std::size_t row_count = rows.size();
  linalg::Cholesky result(row_count);
  linalg::Panels<double> panels(row_count, panel_column_count);
  std::size_t packed_count = 0;
  const auto flush_panels = [&] {
    linalg::add_products(panels, std::exchange(packed_count, 0),
                         {result.get_row(0), result.get_stride()}, thread_pool);
  };
  if (rows.columns.empty()) {
    for (Index first = 0; first < column_count; first += panel_column_count) {
      packed_count = std::min<std::size_t>(panel_column_count, column_count - first);
      for (std::size_t i = 0; i < row_count; ++i) {
        const double* source = &rows.values[rows.starts[i] + first];
        double* destination = panels.data() + panels.get_offset(0, i);
        for (std::size_t j = 0; j < packed_count; ++j)
          destination[j * cache_line_doubles] = source[j];
      }
      flush_panels();
    }
  } else {
    const std::vector<int> starts(rows.starts.begin(), rows.starts.end());
    const Eigen::SparseMatrix<double> column_major = map_sparse_rows(rows, column_count, starts);
    PaddedVector dense_column(row_count);
    for (Index j = 0; j < column_count; ++j) {
      const int first = column_major.outerIndexPtr()[j];
      const int count = column_major.outerIndexPtr()[j + 1] - first;
      const int* row_indices = column_major.innerIndexPtr() + first;
      const double* values = column_major.valuePtr() + first;
      constexpr std::size_t packing_threshold = 6;  // Square root of the packed product's speedup.
      if (packing_threshold * count < row_count) {
        for (int a = 0; a < count; ++a) {
          double* sums = result.get_row(row_indices[a]);
          for (int b = a; b < count; ++b) sums[row_indices[b]] += values[a] * values[b];
        }
        continue;
      }
      dense_column.set_zero();
      for (int a = 0; a < count; ++a) dense_column[row_indices[a]] = values[a];
      panels.pack_row(packed_count++, dense_column.data());
      if (packed_count == panel_column_count) flush_panels();
    }
    flush_panels();
  }
  return result;
}

}  // namespace gradfit::solver
