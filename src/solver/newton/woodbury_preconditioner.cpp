#include "solver/newton/woodbury_preconditioner.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reduction/cost_model.hpp"
#include "solver/newton/hessian_approximation.hpp"
#include "solver/newton/row_gram.hpp"
#include "solver/parameter_layout.hpp"

namespace gradfit::solver {
namespace {

/// Calls `visit(column, value)` for every stored entry of `rows`.
template <class Rows, class Visitor>
void for_each_entry(Rows& rows, const Visitor& visit) {
  for (std::size_t i = 0; i < rows.size(); ++i) {
    const std::size_t first = rows.starts[i];
    const std::size_t last = rows.starts[i + 1];
    if (rows.columns.empty()) {
      for (std::size_t entry = first; entry < last; ++entry)
        visit(entry - first, rows.values[entry]);
    } else {
      for (std::size_t entry = first; entry < last; ++entry)
        visit(rows.columns[entry], rows.values[entry]);
    }
  }
}

double dot_row(Row row, const double* vector) {
  if (row.columns == nullptr) return linalg::dot(row.values.data(), vector, row.values.size());
  double sum = 0;
  for (std::size_t entry = 0; entry < row.values.size(); ++entry)
    sum += row.values[entry] * vector[row.columns[entry]];
  return sum;
}

/// Adds `factor` × `row` to `vector`.
void add_row(double factor, Row row, double* vector) {
  if (row.columns == nullptr)
    return linalg::axpy(factor, row.values.data(), row.values.size(), vector);
  for (std::size_t entry = 0; entry < row.values.size(); ++entry)
    vector[row.columns[entry]] += factor * row.values[entry];
}

void drop_zeros(ScaledRows& rows) {
  if (rows.columns.empty()) return;
  std::size_t kept_count = 0;
  for (std::size_t i = 0, entry = 0; i < rows.size(); ++i) {
    for (const std::size_t last = rows.starts[i + 1]; entry < last; ++entry) {
      rows.columns[kept_count] = rows.columns[entry];
      rows.values[kept_count] = rows.values[entry];
      kept_count += rows.values[kept_count] != 0 ? 1 : 0;
    }
    rows.starts[i + 1] = kept_count;
  }
  rows.columns.resize(kept_count);
  rows.values.resize(kept_count);
}

/// The diagonal part of the preconditioner: `full_diagonal` minus the terms of `rows`, plus
/// `ridge`.
Vector compute_remainder_diagonal(const ScaledRows& rows, const Vector& full_diagonal,
                                  const Vector& ridge, const Shape* shape) {
  Vector remainder = full_diagonal;
  const Index last = remainder.size() - 1;
  const double intercept_curvature = remainder[last];
  for_each_entry(rows, [&](Index j, double value) { remainder[j] -= value * value; });
  // For a column that occurs only in `rows`, the remainder is rounding error.
  constexpr double relative_tolerance = 1e-12;
  remainder = (remainder.array() > relative_tolerance * full_diagonal.array()).select(remainder, 0);
  const double intercept_remainder = remainder[last];
  Vector diagonal = ridge + remainder;
  if (shape != nullptr)
    diagonal = equalize_small_diagonal_entries(diagonal, ridge, shape->with_one_output());
  diagonal[last] = infinity;
  double total_leverage = 0;
  const Vector inverse = diagonal.cwiseInverse();
  for_each_entry(rows,
                 [&](Index j, double value) { total_leverage += value * value * inverse[j]; });
  // The Woodbury identity subtracts, and above this curvature ratio all digits would cancel.
  constexpr double max_total_leverage = 1e13;
  diagonal *= std::max(1.0, total_leverage / max_total_leverage);
  // The intercept has no penalty, so its entry is chosen to give it the same leverage as the
  // columns.
  if (intercept_curvature > 0)
    diagonal[last] =
        std::max(intercept_remainder,
                 intercept_curvature / std::clamp(total_leverage, 1.0, max_total_leverage));
  return diagonal;
}

}  // namespace

Vector equalize_small_diagonal_entries(const Vector& diagonal, const Vector& penalty,
                                       const Shape& shape) {
  // A compromise: on word counts, the squared loss does best with fewer kept entries, and the
  // logistic loss with more.
  constexpr std::size_t rows_per_kept_entry = 32;
  if (shape.feature_count <= shape.row_count) return diagonal;
  std::vector<double> ratios;
  ratios.reserve(diagonal.size());
  for (Index j = 0; j < diagonal.size(); ++j) {
    if (penalty[j] > 0 && diagonal[j] > penalty[j]) ratios.push_back(diagonal[j] / penalty[j]);
  }
  const std::size_t kept_count = shape.row_count / rows_per_kept_entry * shape.output_count;
  if (ratios.size() <= shape.row_count * shape.output_count) return diagonal;
  const auto nth = ratios.begin() + static_cast<std::ptrdiff_t>(kept_count);
  std::nth_element(ratios.begin(), nth, ratios.end(), std::greater());
  const double common_ratio = *nth;
  if (!std::isfinite(common_ratio)) return diagonal;
  // With a small penalty each kept entry costs about one CG iteration, so it must exceed the common
  // ratio by this factor.
  const double threshold_factor = std::clamp(common_ratio / 8, 1.0, 4.0);
  return (diagonal.array() > threshold_factor * common_ratio * penalty.array())
      .select(diagonal, common_ratio * penalty);
}

double WoodburyPreconditioner::estimate_cost(const Dataset& dataset, std::size_t row_count) {
  const Shape& shape = dataset.get_shape();
  const auto count = static_cast<double>(row_count);
  // Sparse rows of high leverage have many entries, and overlap in the frequent columns.
  const double entries_per_row = shape.entries_per_row * (shape.is_sparse ? 4 : 1);
  const double column_cost = 30 * static_cast<double>(shape.feature_count);
  return static_cast<double>(shape.output_count) *
             (count * entries_per_row * (count / (shape.is_sparse ? 8 : 26) + 10) +
              estimate_factorization(row_count) + column_cost) +
         3 * dataset.estimate_pass();
}

std::size_t WoodburyPreconditioner::choose_row_count(const Dataset& dataset, double budget) {
  const Shape& shape = dataset.get_shape();
  const auto is_within_budget = [&](std::size_t row_count) {
    return row_count * row_count * shape.output_count <=
               max_factored_parameter_count * max_factored_parameter_count &&
           estimate_cost(dataset, row_count) <= budget;
  };
  if (shape.row_count <= shape.feature_count && is_within_budget(shape.row_count))
    return shape.row_count;
  if (!shape.is_sparse) return 0;  // Dense rows seldom differ enough in leverage.
  constexpr std::size_t min_row_count = 64;
  std::size_t best_row_count = 0;
  for (std::size_t row_count = min_row_count;
       2 * row_count < shape.row_count && is_within_budget(row_count); row_count += row_count / 4) {
    // Applying the factor should not cost more than the pass that it saves.
    if (static_cast<double>(row_count * row_count * shape.output_count) / 2 <
        dataset.estimate_pass())
      best_row_count = row_count;
  }
  return best_row_count;
}

bool WoodburyPreconditioner::has_dominant_rows(const LossEvaluation::Result& sums,
                                               const Shape& shape) {
  constexpr double min_leverage_ratio = 3;
  return std::ranges::any_of(sums.top_rows, [&](const ScaledRows& rows) {
    const double row_fraction =
        static_cast<double>(rows.size()) / static_cast<double>(shape.row_count);
    return rows.compute_leverage_fraction() > std::min(0.9, min_leverage_ratio * row_fraction);
  });
}

WoodburyPreconditioner::WoodburyPreconditioner(std::vector<ScaledRows> rows, const Vector& diagonal,
                                               const Vector& ridge, const Shape* shape,
                                               ThreadPool& thread_pool)
    : thread_pool_(&thread_pool), outputs_(rows.size()) {
  const Index output_count = std::ssize(outputs_);
  const auto build_factor = [&](std::size_t k) {
    OutputFactor& output = outputs_[k];
    output.rows = std::move(rows[k]);
    const Vector remainder =
        compute_remainder_diagonal(output.rows, reshape_by_output(diagonal, output_count).row(k),
                                   reshape_by_output(ridge, output_count).row(k), shape);
    output.inverse_sqrt_diagonal = remainder.cwiseSqrt().cwiseInverse();
    for_each_entry(output.rows,
                   [&](Index j, double& value) { value *= output.inverse_sqrt_diagonal[j]; });
    drop_zeros(output.rows);
    ThreadPool* inner_pool = output_count == 1 ? &thread_pool : nullptr;
    output.factor = compute_row_gram(output.rows, remainder.size(), inner_pool);
    for (std::size_t i = 0; i < output.rows.size(); ++i) output.factor.get_row(i)[i] += 1;
    output.factor.factorize(0, inner_pool);
  };
  thread_pool.for_each(outputs_.size(), build_factor);
}

void WoodburyPreconditioner::solve(const Vector& residual, Vector& out) const {
  const Index output_count = std::ssize(outputs_);
  const Index column_count = residual.size() / output_count;
  DenseMatrix output_vectors(column_count, output_count);
  out.resize(residual.size());
  // Transposes between the interleaved and the per-output layout, in blocks that fit in cache.
  const auto for_each_block = [&](const auto& visit) {
    const Index block_size = 1 + (1 << 14) / output_count;
    thread_pool_->for_each((column_count + block_size - 1) / block_size, [&](Index job) {
      for (Index k = 0; k < output_count; ++k)
        visit(k, job * block_size, std::min(column_count, (job + 1) * block_size));
    });
  };
  for_each_block([&](Index k, Index first, Index last) {
    const Vector& inverse_sqrt_diagonal = outputs_[k].inverse_sqrt_diagonal;
    for (Index j = first; j < last; ++j)
      output_vectors(j, k) = residual[j * output_count + k] * inverse_sqrt_diagonal[j];
  });
  thread_pool_->for_each(outputs_.size(), [&](std::size_t k) {
    const ScaledRows& rows = outputs_[k].rows;
    double* output_vector = output_vectors.col(k).data();
    Vector row_products(rows.size());
    for (std::size_t i = 0; i < rows.size(); ++i) row_products[i] = dot_row(rows[i], output_vector);
    outputs_[k].factor.solve(row_products.data());
    for (std::size_t i = 0; i < rows.size(); ++i) add_row(-row_products[i], rows[i], output_vector);
  });
  for_each_block([&](Index k, Index first, Index last) {
    const Vector& inverse_sqrt_diagonal = outputs_[k].inverse_sqrt_diagonal;
    for (Index j = first; j < last; ++j)
      out[j * output_count + k] = output_vectors(j, k) * inverse_sqrt_diagonal[j];
  });
}

}  // namespace gradfit::solver
