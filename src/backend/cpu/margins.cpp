#include "backend/cpu/margins.hpp"

#include <algorithm>
#include <cmath>
#include <memory>

#include "backend/cpu/cpu_cost_model.hpp"
#include "backend/cpu/tiles.hpp"
#include "backend/device_backend.hpp"
#include "core/compensated.hpp"
#include "core/fail.hpp"
#include "reduction/kernels/layout.hpp"

namespace gradfit::backend {
namespace {

/// Returns the coefficients of `equations` in `layout`.
PaddedVector pack_coefficients(std::span<const EquationView> equations, const Layout& layout) {
  PaddedVector values(layout.size());
  for (std::size_t j = 0; j < equations[0].coefficients.size(); ++j) {
    for (std::size_t k = 0; k < equations.size(); ++k)
      values[layout.get_index(j, k)] = equations[k].coefficients[j];
  }
  return values;
}

/// Like `pack_coefficients`, but writes only the columns that `x` stores, so that the other pages
/// are never touched.
std::unique_ptr<double[]> pack_stored_coefficients(const Matrix& x,
                                                   std::span<const EquationView> equations,
                                                   const Layout& layout) {
  auto values = std::make_unique_for_overwrite<double[]>(layout.size());
  RowReader reader(x);
  for (std::size_t i = 0; i < x.rows; ++i) {
    const Row row = reader[i];
    for (const std::int32_t j : std::span(row.columns, row.values.size())) {
      for (std::size_t k = 0; k < round_up(equations.size(), class_lanes); ++k)
        values[layout.get_index(j, k)] = k < equations.size() ? equations[k].coefficients[j] : 0;
    }
  }
  return values;
}

/// Writes the margins of `rows` in double-double precision, with the intercepts' low-order parts.
void write_compensated_margins(const Matrix& x, RowRange rows,
                               std::span<const EquationView> equations, std::span<double> out) {
  RowReader reader(x);
  for (std::size_t index = rows.first; index < rows.last; ++index) {
    const Row row = reader[index];
    for (std::size_t k = 0; k < equations.size(); ++k) {
      CompensatedSum margin{equations[k].intercept, equations[k].intercept_remainder.value_or(0)};
      for (std::size_t entry = 0; entry < row.values.size(); ++entry)
        margin.add_product(row.values[entry], equations[k].coefficients[row.get_column(entry)]);
      out[index * equations.size() + k] = margin.to_double();
    }
  }
}

}  // namespace

std::vector<EquationView> make_equation_views(std::span<const Equation> equations) {
  std::vector<EquationView> views;
  views.reserve(equations.size());
  for (const Equation& equation : equations)
    views.push_back({equation.coefficients, equation.intercept, equation.intercept_remainder});
  return views;
}

void write_margins(const Matrix& x, std::span<const EquationView> equations, std::span<double> out,
                   ThreadPool& thread_pool) {
  const std::size_t output_count = equations.size();
  const bool is_compensated = std::ranges::any_of(equations, [](const EquationView& equation) {
    return equation.intercept_remainder.has_value();
  });
  // Sparse rows with one output use the coefficients in place. A matrix with fewer entries than
  // columns needs only the columns that it stores.
  const Layout layout(x, output_count);
  const bool is_in_place = x.is_sparse() && output_count == 1;
  const bool has_few_entries = x.is_sparse() && count_stored_entries(x) < x.columns;
  const PaddedVector packed =
      is_in_place || has_few_entries ? PaddedVector() : pack_coefficients(equations, layout);
  const auto scattered =
      has_few_entries && !is_in_place ? pack_stored_coefficients(x, equations, layout) : nullptr;
  const double* coefficients = is_in_place       ? equations[0].coefficients.data()
                               : has_few_entries ? scattered.get()
                                                 : packed.data();
  const auto write_uncompensated = [&](RowRange rows) {
    const std::unique_ptr<TileKernels> tiles = make_tiles(x, {}, output_count);
    const std::size_t stride = tiles->get_rows_per_tile();
    PaddedVector margins(output_count * stride);
    for_each_tile(*tiles, rows, nullptr, [&](RowRange tile) {
      tiles->compute_dot_products(coefficients, margins.data());
      for (std::size_t k = 0; k < output_count; ++k) {
        for (std::size_t i = 0; i < tile.size(); ++i)
          out[(tile.first + i) * output_count + k] =
              margins[k * stride + i] + equations[k].intercept;
      }
    });
  };

  if (x.is_on_device() && !is_compensated) write_device_margins(x, equations, packed, out);
  const RowPartition chunks(
      x.rows, cpu_costs.estimate_pass(
                  {x.rows, x.columns, compute_entries_per_row(x), x.is_sparse(), 0, output_count}));
  thread_pool.for_each(chunks.get_chunk_count(), [&](std::size_t chunk) {
    const RowRange rows = chunks[chunk];
    if (is_compensated) {
      write_compensated_margins(x, rows, equations, out);
    } else if (!x.is_on_device()) {
      write_uncompensated(rows);
    }
    // A non-finite value in X always makes its margin non-finite, so X needs no separate check.
    for (std::size_t index = rows.first * output_count; index < rows.last * output_count; ++index) {
      if (std::isfinite(out[index])) continue;
      const std::size_t row = index / output_count;
      check_finite(x, {row, row + 1});
      fail("the prediction for data row {} is too large for a double; check its values", row + 1);
    }
  });
}

}  // namespace gradfit::backend
