#include "solver/categories/level_matrix.hpp"

#include <algorithm>
#include <ranges>

#include "core/rows.hpp"

namespace gradfit::solver {
namespace {

template <int Width>
void add_cell_rows(const CellMatrix& cells, RowRange rows, double factor, const double* x,
                   Index width,
                   double* out) {  // NOLINT(readability-non-const-parameter): it is written.
  using Segment = RowSegment<Width>;
  const int* starts = cells.outerIndexPtr();
  const int* columns = cells.innerIndexPtr();
  const double* values = cells.valuePtr();
  for (auto row = static_cast<Index>(rows.first); std::cmp_less(row, rows.last); ++row) {
    const auto compute_term = [&](int entry) -> Segment {
      return values[entry] * Eigen::Map<const Segment>(x + columns[entry] * width);
    };
    Segment sum = Segment::Zero();
    int entry = starts[row];
    const int last = starts[row + 1];
    // With one column, adding groups of terms hides the latency of an addition.
    for (; Width == 1 && entry + 4 <= last; entry += 4)
      sum += (compute_term(entry) + compute_term(entry + 1)) +
             (compute_term(entry + 2) + compute_term(entry + 3));
    for (; entry < last; ++entry) sum += compute_term(entry);
    Eigen::Map<Segment>(out + row * width) += factor * sum;
  }
}

struct DenseProduct {
  void merge(const DenseProduct& other) { values += other.values; }

  DenseMatrix values;
};

}  // namespace

RowRange CellPartition::operator[](std::size_t chunk) const {
  const auto find_row = [&](std::size_t position) {
    const auto rows = std::views::iota(0UZ, static_cast<std::size_t>(cells_.rows()));
    const auto get_position = [&](std::size_t row) { return cells_.outerIndexPtr()[row] + row; };
    return static_cast<std::size_t>(std::ranges::lower_bound(rows, position, {}, get_position) -
                                    rows.begin());
  };
  return {find_row(positions_[chunk].first), find_row(positions_[chunk].last)};
}

void add_cell_product(const CellMatrix& cells, double factor, const double* x, Index width,
                      double* out, ThreadPool& thread_pool) {
  if (cells.nonZeros() == 0) return;
  const CellPartition chunks(cells, 1.5 + static_cast<double>(width) / 2);
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
    for_each_column_group(width, [&]<int Width>(Index first) {
      add_cell_rows<Width>(cells, chunks[chunk], factor, x + first, width, out + first);
    });
  });
}

// NOLINTNEXTLINE(readability-non-const-parameter): it misses the writes through `Eigen::Map`.
void scale_level_rows(const Vector& factors, const double* x, Index width, double* out) {
  for_each_column_group(width, [&]<int Width>(Index first) {
    for (Index row = 0, index = first; row < factors.size(); ++row, index += width)
      Eigen::Map<RowSegment<Width>>(out + index) =
          factors[row] * Eigen::Map<const RowSegment<Width>>(x + index);
  });
}

DenseMatrix multiply_transposed(const Eigen::Ref<const LevelMatrix>& left, const Vector& weights,
                                const Eigen::Ref<const LevelMatrix>& right,
                                ThreadPool& thread_pool) {
  const auto size = static_cast<double>(left.cols() * right.cols());
  const RowPartition chunks(left.rows(), static_cast<double>(left.rows()) * (size / 2 + 8), size);
  const auto multiply_chunk = [&](std::size_t chunk) {
    constexpr Index block_size = 256;  // Rows. The weighted copy stays in cache.
    DenseProduct product{DenseMatrix::Zero(left.cols(), right.cols())};
    LevelMatrix weighted;
    const auto last = static_cast<Index>(chunks[chunk].last);
    for (auto first = static_cast<Index>(chunks[chunk].first); first < last; first += block_size) {
      const Index count = std::min(block_size, last - first);
      weighted = right.middleRows(first, count);
      if (weights.size() > 0) weighted.array().colwise() *= weights.segment(first, count).array();
      product.values.noalias() += left.middleRows(first, count).transpose() * weighted;
    }
    return product;
  };
  return thread_pool.map_reduce(chunks.get_chunk_count(), multiply_chunk).values;
}

}  // namespace gradfit::solver
