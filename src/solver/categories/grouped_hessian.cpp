#include "solver/categories/grouped_hessian.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

namespace gradfit::solver {
namespace {

/// Cells, and the position of their table in a matrix.
struct CellBlock {
  std::span<const Cell> cells;
  Index row_offset = 0;
  Index column_offset = 0;
  bool is_transposed = false;
};

/// Builds a matrix by a counting sort on the rows. The columns within a row stay unsorted.
CellMatrix assemble_cells(Index row_count, Index column_count, std::span<const CellBlock> blocks) {
  const auto for_each_entry = [&](const auto& visit) {
    for (const auto [cells, row_offset, column_offset, is_transposed] : blocks) {
      for (const auto [row, column, weight] : cells)
        visit(row_offset + (is_transposed ? column : row),
              column_offset + (is_transposed ? row : column), weight);
    }
  };
  CellMatrix matrix(row_count, column_count);
  int* starts = matrix.outerIndexPtr();
  for_each_entry([&](Index row, Index /*column*/, double /*weight*/) { ++starts[row + 1]; });
  std::partial_sum(starts, starts + row_count + 1, starts);
  matrix.resizeNonZeros(starts[row_count]);
  prefer_huge_pages(matrix.valuePtr(), starts[row_count] * sizeof(double));
  prefer_huge_pages(matrix.innerIndexPtr(), starts[row_count] * sizeof(int));
  std::vector next_entries(starts, starts + row_count);
  for_each_entry([&](Index row, Index column, double weight) {
    const int entry = next_entries[row]++;
    matrix.innerIndexPtr()[entry] = static_cast<int>(column);
    matrix.valuePtr()[entry] = weight;
  });
  return matrix;
}

/// Concatenates the `level_sums` of `categories`.
GroupedHessian::Levels make_levels(std::span<const LevelRange> categories,
                                   std::span<AlignedVector<double>> level_sums, Index dense_count,
                                   const ColumnScaling& scaling) {
  GroupedHessian::Levels levels;
  levels.stride = static_cast<Index>(GroupedSums::get_stride(dense_count - 1));
  for (auto [range, sums] : std::views::zip(categories, level_sums)) {
    levels.parameter_indices.append_range(std::views::iota(range.first, range.first + range.count));
    if (levels.dense_values.empty()) {
      levels.dense_values = std::move(sums);
    } else {
      levels.dense_values.append_range(sums);
    }
  }
  const Index count = std::ssize(levels.parameter_indices);
  levels.scale = levels.inverse_scale = levels.weights = Vector(count);
  for (Index k = 0; k < count; ++k) {
    const double scale = levels.scale[k] = scaling.scale[levels.parameter_indices[k]];
    levels.inverse_scale[k] = scale != 0 ? 1 / scale : 0;
    double& intercept_entry = levels.dense_values[k * levels.stride + dense_count - 1];
    levels.weights[k] = intercept_entry;
    intercept_entry *= scaling.scale.back();
  }
  return levels;
}

}  // namespace

LevelMatrix GroupedHessian::Levels::gather(const Eigen::Ref<const DenseMatrix>& values,
                                           const Vector& factors) const {
  LevelMatrix rows = LevelMatrix::Zero(factors.size(), pad_level_width(values.cols()));
  for (Index k = 0; k < rows.rows(); ++k) {
    for (Index column = 0; column < values.cols(); ++column)
      rows(k, column) = factors[k] * values(parameter_indices[k], column);
  }
  return rows;
}

void GroupedHessian::Levels::scatter(const LevelMatrix& rows, const Vector& factors,
                                     Eigen::Ref<DenseMatrix> values) const {
  for (Index k = 0; k < rows.rows(); ++k) {
    for (Index column = 0; column < values.cols(); ++column)
      values(parameter_indices[k], column) = factors[k] * rows(k, column);
  }
}

GroupedHessian::GroupedHessian(const Objective& objective, std::vector<LevelRange> categories,
                               LossEvaluation::Result& sums)
    : categories(std::move(categories)),
      remaining_offsets(2),
      tables_(std::move(sums.groups.tables)) {
  const std::span<const LevelRange> ranges = this->categories;
  const ColumnScaling& scaling = objective.get_scaling();
  dense_indices.assign_range(list_numeric_features(ranges, scaling.get_column_count()));
  const Index dense_count = std::ssize(dense_indices);
  dense = make_symmetric(sums.hessian, dense_count);
  const std::span level_sums = sums.groups.level_sums;
  eliminated = make_levels(ranges.first(1), level_sums.first(1), dense_count, scaling);
  remaining = make_levels(ranges.subspan(1), level_sums.subspan(1), dense_count, scaling);
  for (const LevelRange levels : ranges.subspan(1))
    remaining_offsets.push_back(remaining_offsets.back() + static_cast<Index>(levels.count));
  sums.groups = {};
  for (CrossTabulation& table : tables_) {
    if (table.runs.size() > 1) table.combine_runs(objective.get_thread_pool());
  }
  build_cell_matrices(objective.get_thread_pool());
}

void GroupedHessian::build_cell_matrices(ThreadPool& thread_pool) {
  std::array<std::vector<CellBlock>, 3> blocks;
  std::size_t cell_count = 0;
  for (std::size_t b = 1; b < categories.size(); ++b) {
    blocks[0].push_back({get_cells(0, b), 0, remaining_offsets[b]});
    blocks[1].push_back({get_cells(0, b), remaining_offsets[b], 0, true});
    cell_count += get_cells(0, b).size();
    for (std::size_t a = 1; a < b; ++a) {
      blocks[2].push_back({get_cells(a, b), remaining_offsets[a], remaining_offsets[b]});
      blocks[2].push_back({get_cells(a, b), remaining_offsets[b], remaining_offsets[a], true});
    }
  }
  const std::array matrices{&eliminated_by_remaining, &remaining_by_eliminated,
                            &remaining_by_remaining};
  const auto build_matrix = [&](std::size_t k) {
    CellMatrix matrix = assemble_cells((k == 0 ? eliminated : remaining).weights.size(),
                                       (k == 1 ? eliminated : remaining).weights.size(), blocks[k]);
    matrices[k]->swap(matrix);
  };
  constexpr std::size_t min_parallel_cell_count = 10'000;  // Fewer take less than waking a thread.
  if (cell_count >= min_parallel_cell_count) return thread_pool.for_each(3, build_matrix);
  for (std::size_t k = 0; k < matrices.size(); ++k) build_matrix(k);
}

std::span<const Cell> GroupedHessian::get_cells(std::size_t first, std::size_t second) const {
  const CrossTabulation& table =
      tables_[first * (2 * categories.size() - first - 1) / 2 + second - first - 1];
  return table.runs.empty() ? std::span<const Cell>() : table.runs.front();
}

Vector GroupedHessian::compute_diagonal() const {
  Vector diagonal(dense_indices.back() + 1);
  diagonal(dense_indices) = dense.diagonal();
  for (const Levels* levels : {&eliminated, &remaining}) {
    for (Index k = 0; k < levels->weights.size(); ++k)
      diagonal[levels->parameter_indices[k]] =
          levels->weights[k] * levels->scale[k] * levels->scale[k];
  }
  return diagonal;
}

Vector GroupedHessian::compute_quadratic_forms(const DenseMatrix& vectors,
                                               ThreadPool& thread_pool) const {
  const Index count = vectors.cols();
  const Index width = pad_level_width(count);
  const DenseMatrix dense_rows = vectors(dense_indices, all_indices);
  Vector forms = dense_rows.cwiseProduct(dense * dense_rows).colwise().sum();
  const LevelMatrix remaining_rows = remaining.gather(vectors, remaining.scale);
  const auto add_levels = [&](const Levels& levels, const LevelMatrix& rows,
                              const CellMatrix& cells, double cell_factor) {
    LevelMatrix products(rows.rows(), width);
    scale_level_rows(levels.weights, rows.data(), width, products.data());
    add_cell_product(cells, cell_factor, remaining_rows.data(), width, products.data(),
                     thread_pool);
    products.leftCols(count).noalias() +=
        2 * levels.get_dense_block().leftCols(dense.rows()) * dense_rows;
    for (Index k = 0; k < rows.rows(); ++k)
      forms += rows.row(k).head(count).cwiseProduct(products.row(k).head(count)).transpose();
  };
  add_levels(eliminated, eliminated.gather(vectors, eliminated.scale), eliminated_by_remaining, 2);
  add_levels(remaining, remaining_rows, remaining_by_remaining, 1);
  return forms;
}

}  // namespace gradfit::solver
