#include "solver/proximal/support_factor.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "reduction/cost_model.hpp"

namespace gradfit::solver {
namespace {

/// Below this pivot on a unit diagonal, a solve would have under six correct digits.
constexpr double min_support_pivot = 1e-10;

/// Solves Uᵀ x = column in place for each of `columns`, where U is the first `last` rows and
/// columns of `factor`. Each row is read once for all the columns.
template <class Columns>
void substitute_forward(const linalg::Cholesky& factor, Index last, Columns columns) {
  for (Index i = 0; i < last; ++i) {
    const double* row = factor.get_row(i);
    const double inverse_pivot = row[i] > 0 ? 1 / row[i] : 0;
    for (Index k = 0; k < columns.cols(); ++k) {
      double* values = columns.col(k).data();
      values[i] *= inverse_pivot;
      if (values[i] != 0) linalg::axpy(-values[i], row + i + 1, last - i - 1, values + i + 1);
    }
  }
}

}  // namespace

double SupportFactor::estimate_changes(const std::vector<Index>& support) const {
  if (!is_reusable_) return infinity;
  const auto kept_count = std::ranges::count_if(support, [&](Index j) { return rows_[j] != none; });
  const auto current_count = std::ranges::count_if(rows_, [](Index row) { return row != none; });
  const auto size = static_cast<double>(support.size());
  // A change is one triangular solve or one sequence of rotations, limited by cache bandwidth.
  constexpr double entries_per_cycle = 4;
  return (size + static_cast<double>(current_count - 2 * kept_count)) * size * size /
         entries_per_cycle;
}

double SupportFactor::estimate_update(const std::vector<Index>& support) const {
  return std::min(estimate_changes(support), estimate_factorization(support.size()));
}

std::vector<Index> SupportFactor::update(const SquareMatrix& hessian,
                                         const std::vector<Index>& support,
                                         ThreadPool& thread_pool) {
  const auto find_missing_parameters = [&] {
    std::vector<Index> missing = support;
    std::erase_if(missing, [&](Index j) { return rows_[j] != none; });
    return missing;
  };
  if (estimate_changes(support) < estimate_factorization(support.size())) {
    for (const Index j : parameters_) {
      if (j != none && !std::ranges::binary_search(support, j)) remove_parameter(j);
    }
    append_parameters(hessian, find_missing_parameters(), thread_pool);
  } else {
    factorize(hessian, support, 0, min_support_pivot, thread_pool);
  }
  return find_missing_parameters();
}

void SupportFactor::factorize_with_ridge(const SquareMatrix& hessian,
                                         const std::vector<Index>& support, double ridge,
                                         ThreadPool& thread_pool) {
  factorize(hessian, support, ridge, ridge / 4, thread_pool);
}

void SupportFactor::factorize(const SquareMatrix& hessian, const std::vector<Index>& support,
                              double ridge, double pivot_threshold, ThreadPool& thread_pool) {
  constexpr std::size_t rows_per_job = 128;
  scale_ = hessian.diagonal().cwiseSqrt().cwiseInverse();
  const std::size_t size = support.size();
  factor_ = linalg::Cholesky();  // Frees the old factor first.
  factor_ = linalg::Cholesky(size);
  thread_pool.for_each(size / rows_per_job + 1, [&](std::size_t job) {
    for (std::size_t a = job * rows_per_job; a < std::min(size, (job + 1) * rows_per_job); ++a) {
      const double* column = hessian.col(support[a]).data();
      const double row_scale = scale_[support[a]];
      double* row = factor_.get_row(a);
      for (std::size_t b = a; b < size; ++b)
        row[b] = column[support[b]] * row_scale * scale_[support[b]];
      row[a] += ridge;
    }
  });
  parameters_ = support;
  for (const std::size_t row : factor_.factorize(pivot_threshold, &thread_pool))
    parameters_[row] = none;
  rows_.assign(hessian.rows(), none);
  for (Index row = 0; row < std::ssize(parameters_); ++row) {
    if (parameters_[row] != none) rows_[parameters_[row]] = row;
  }
  is_reusable_ = ridge == 0;
}

void SupportFactor::remove_parameter(Index index) {
  const Index row = std::exchange(rows_[index], none);
  if (row == none) return;
  factor_.exclude_column(row);
  parameters_[row] = none;
}

void SupportFactor::compact(std::size_t free_row_count) {
  std::erase(parameters_, none);
  const std::size_t size = parameters_.size();
  std::vector<Index> old_rows(size);
  for (std::size_t row = 0; row < size; ++row)
    old_rows[row] = std::exchange(rows_[parameters_[row]], static_cast<Index>(row));
  linalg::Cholesky compacted(size + free_row_count);
  for (std::size_t a = 0; a < size; ++a) {
    const double* source = factor_.get_row(old_rows[a]);
    double* destination = compacted.get_row(a);
    for (std::size_t b = a; b < size; ++b) destination[b] = source[old_rows[b]];
  }
  factor_ = std::move(compacted);
}

void SupportFactor::append_parameters(const SquareMatrix& hessian,
                                      const std::vector<Index>& indices, ThreadPool& thread_pool) {
  if (indices.empty()) return;
  // Unused rows slow each solve, and running out of them costs a copy of the factor.
  constexpr std::size_t rows_per_free_row = 12;
  if (parameters_.size() + indices.size() > factor_.size())
    compact(indices.size() + parameters_.size() / rows_per_free_row);

  const Index old_size = std::ssize(parameters_);
  const Index count = std::ssize(indices);
  const auto get_entry = [&](Index i, Index j) {
    return i == none ? 0 : hessian(i, j) * scale_[i] * scale_[j];
  };
  DenseMatrix columns(old_size + count, count);
  constexpr Index columns_per_job = 4;  // With a row of the factor, they stay in L1.
  thread_pool.for_each((count + columns_per_job - 1) / columns_per_job, [&](std::size_t job) {
    const Index first = static_cast<Index>(job) * columns_per_job;
    const Index last = std::min(count, first + columns_per_job);
    for (Index k = first; k < last; ++k) {
      for (Index a = 0; a < old_size; ++a) columns(a, k) = get_entry(parameters_[a], indices[k]);
    }
    substitute_forward(factor_, old_size, columns.middleCols(first, last - first));
  });

  std::vector<Index> appended_columns;
  for (Index k = 0; k < count; ++k) {
    double* column = columns.col(k).data();
    Index size = old_size;
    for (const Index other : appended_columns) {
      column[size] = (get_entry(indices[other], indices[k]) -
                      linalg::dot(columns.col(other).data(), column, size)) /
                     columns(size, other);
      ++size;
    }
    const double pivot = 1 - linalg::dot(column, column, size);
    if (!(pivot > min_support_pivot)) continue;
    column[size] = std::sqrt(pivot);
    for (Index a = 0; a <= size; ++a) factor_.get_row(a)[size] = column[a];
    appended_columns.push_back(k);
    parameters_.push_back(indices[k]);
    rows_[indices[k]] = size;
  }
}

Vector SupportFactor::solve(const Vector& residual) const {
  Vector values = Vector::Zero(static_cast<Index>(factor_.size()));
  for (Index j = 0; j < residual.size(); ++j) {
    if (rows_[j] != none) values[rows_[j]] = residual[j] * scale_[j];
  }
  factor_.solve(values.data());
  return Vector::NullaryExpr(residual.size(), [&](Index j) {
    return rows_[j] != none ? values[rows_[j]] * scale_[j] : 0;
  });
}

}  // namespace gradfit::solver
