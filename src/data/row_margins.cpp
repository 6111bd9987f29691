#include "data/row_margins.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "backend/cpu/margins.hpp"
#include "backend/cpu/tiles.hpp"
#include "core/padded.hpp"
#include "core/rows.hpp"

namespace gradfit {
namespace {

/// Whether the coefficients of `equations` are the rows of one row-major matrix.
bool are_contiguous(std::span<const EquationView> equations) {
  const auto has_gap = [](const EquationView& first, const EquationView& second) {
    return std::to_address(first.coefficients.end()) != second.coefficients.data();
  };
  return std::ranges::adjacent_find(equations, has_gap) == equations.end();
}

/// Writes the margins of a dense `x` with the operands of the kernel exchanged: the equations are
/// its rows, and each row of `x` is its coefficient vector. Each sum has the same terms and order.
void write_transposed_margins(const Matrix& x, std::span<const EquationView> equations,
                              std::span<double> out) {
  std::vector<PaddedVector> rows;
  rows.reserve(x.rows);
  RowReader reader(x);
  for (std::size_t i = 0; i < x.rows; ++i) rows.emplace_back(reader[i].values);

  // Separate vectors are copied in blocks that stay in L1.
  const bool is_in_place = are_contiguous(equations);
  const std::size_t stride = is_in_place ? x.columns : round_up(x.columns, cache_line_doubles);
  constexpr std::size_t block_size = cache_line_doubles;  // The kernel copies any smaller tile.
  // One more row lets the kernel read whole vectors at the end of the block.
  PaddedVector block(is_in_place ? 0 : (block_size + 1) * stride);
  const auto tiles = backend::make_dense_tiles(
      Matrix::strided(is_in_place ? equations.front().coefficients.data() : block.data(),
                      is_in_place ? equations.size() : block_size + 1, x.columns,
                      static_cast<std::ptrdiff_t>(stride), 1),
      {}, 1);
  const std::size_t tile_size = is_in_place ? tiles->get_rows_per_tile() : block_size;
  PaddedVector products(tile_size);
  for (std::size_t first = 0; first < equations.size(); first += tile_size) {
    const std::size_t count = std::min(tile_size, equations.size() - first);
    for (std::size_t k = 0; k < count && !is_in_place; ++k)
      std::ranges::copy(equations[first + k].coefficients, block.data() + k * stride);
    tiles->select_rows(is_in_place ? RowRange{first, first + count} : RowRange{0, block_size});
    for (std::size_t i = 0; i < rows.size(); ++i) {
      tiles->compute_dot_products(rows[i].data(), products.data());
      for (std::size_t k = 0; k < count; ++k)
        out[i * equations.size() + first + k] = products[k] + equations[first + k].intercept;
    }
  }
}

/// Writes the margins of a sparse `x` through a matrix with one column for each stored entry.
void write_gathered_margins(const Matrix& x, std::span<const EquationView> equations,
                            std::span<double> out, ThreadPool& thread_pool) {
  const std::size_t entry_count = count_stored_entries(x);
  std::vector<double> values;
  std::vector<std::int32_t> row_starts{0};
  std::vector<double> coefficients(equations.size() * entry_count);
  RowReader reader(x);
  for (std::size_t i = 0; i < x.rows; ++i) {
    const Row row = reader[i];
    for (std::size_t k = 0; k < equations.size(); ++k) {
      for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
        coefficients[k * entry_count + values.size() + entry] =
            equations[k].coefficients[row.columns[entry]];
      }
    }
    values.append_range(row.values);
    row_starts.push_back(static_cast<std::int32_t>(values.size()));
  }
  std::vector<std::int32_t> columns(entry_count);
  std::ranges::iota(columns, 0);
  std::vector gathered(std::from_range, equations);
  for (std::size_t k = 0; k < gathered.size(); ++k)
    gathered[k].coefficients = std::span(coefficients).subspan(k * entry_count, entry_count);
  backend::write_margins(
      Matrix::csr(values.data(), columns.data(), row_starts.data(), x.rows, entry_count), gathered,
      out, thread_pool);
}

/// Writes the margins if that is faster than `backend::write_margins`. Returns whether it did.
bool try_write_few_margins(const Matrix& x, std::span<const EquationView> equations,
                           std::span<double> out, ThreadPool& thread_pool) {
  // The back end sums this many rows of a column-major matrix in another order.
  constexpr std::size_t min_batch_row_count = cache_line_doubles;
  if (equations.size() == 1 || x.rows >= min_batch_row_count || x.is_on_device()) return false;
  if (x.is_sparse()) {
    // Gathering copies each coefficient twice, and pays off only if it skips nearly all columns.
    constexpr std::size_t min_columns_per_entry = 16;
    if (min_columns_per_entry * count_stored_entries(x) >= x.columns) return false;
    check_finite(x, {0, x.rows});  // Its message has the original column index.
    write_gathered_margins(x, equations, out, thread_pool);
    return true;
  }
  const auto is_compensated = [](const EquationView& equation) {
    return equation.intercept_remainder.has_value();
  };
  if (x.columns == 0 || std::ranges::any_of(equations, is_compensated)) return false;
  write_transposed_margins(x, equations, out);
  // The back end explains a margin that is not finite.
  return std::ranges::all_of(out, [](double margin) { return std::isfinite(margin); });
}

}  // namespace

std::vector<double> compute_row_margins(const Matrix& x, std::span<const EquationView> equations,
                                        ThreadPool& thread_pool) {
  std::vector<double> margins(x.rows * equations.size());
  if (!margins.empty() && !try_write_few_margins(x, equations, margins, thread_pool))
    backend::write_margins(x, equations, margins, thread_pool);
  return margins;
}

}  // namespace gradfit
