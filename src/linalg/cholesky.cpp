#include "linalg/cholesky.hpp"

#include <algorithm>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "linalg/cholesky.cpp"
#include <hwy/foreach_target.h>

#include "linalg/products-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace gradfit::linalg::HWY_NAMESPACE {

constexpr Tag<double> tag;

void add_scaled(double factor, const double* source, std::size_t count, double* destination) {
  std::size_t j = 0;
  for (; j + lanes<double> <= count; j += lanes<double>) {
    StoreU(MulAdd(Set(tag, factor), LoadU(tag, source + j), LoadU(tag, destination + j)), tag,
           destination + j);
  }
  for (; j < count; ++j) destination[j] += factor * source[j];
}

double sum_products(const double* left, const double* right, std::size_t count) {
  auto even = Zero(tag);
  auto odd = Zero(tag);
  std::size_t j = 0;
  for (; j + 2 * lanes<double> <= count; j += 2 * lanes<double>) {
    even = MulAdd(LoadU(tag, left + j), LoadU(tag, right + j), even);
    odd = MulAdd(LoadU(tag, left + j + lanes<double>), LoadU(tag, right + j + lanes<double>), odd);
  }
  double sum = GetLane(SumOfLanes(tag, Add(even, odd)));
  for (; j < count; ++j) sum += left[j] * right[j];
  return sum;
}

namespace {

/// The block size of the factorization: large enough for the products to reach peak throughput, and
/// a multiple of `strip_width`.
constexpr std::size_t rows_per_band = 4 * strip_width<double>;

double invert_or_zero(double pivot) { return pivot > 0 ? 1 / pivot : 0; }

/// Factorizes the diagonal block of rows and columns [`first`, `last`).
void factorize_diagonal_block(Cholesky& matrix, std::size_t first, std::size_t last,
                              double threshold) {
  const std::size_t end = round_up(last, cache_line_doubles);
  for (std::size_t i = first; i < last; ++i) {
    double* row = matrix.get_row(i);
    const double pivot = row[i] > threshold ? std::sqrt(row[i]) : 0;
    const double inverse = invert_or_zero(pivot);
    for (std::size_t j = i + 1; j < last; ++j) row[j] *= inverse;
    row[i] = pivot;
    for (std::size_t k = i + 1; k < last; ++k) {
      const std::size_t j =
          k / cache_line_doubles * cache_line_doubles;  // Aligned vectors are faster.
      add_scaled(-row[k], row + j, end - j, matrix.get_row(k) + j);
    }
  }
}

/// Computes one cache line of columns, starting at `column`, of the factor's band of rows that
/// starts at `first`. Writes the result to both `matrix` and `band`.
void solve_and_pack_panel(Cholesky& matrix, std::size_t first, std::size_t column,
                          Panels<double>& band) {
  constexpr std::size_t group_size = 8;  // Independent sums hide the multiply-add latency.
  for (std::size_t j = column; j < column + cache_line_doubles; j += lanes<double>) {
    double* packed = band.data() + band.get_offset(0, j);
    for (std::size_t i = 0; i < rows_per_band; i += group_size) {
      hn::Vec<Tag<double>> remainder[group_size];
      for (std::size_t r = 0; r < group_size; ++r)
        remainder[r] = LoadU(tag, matrix.get_row(first + i + r) + j);
      for (std::size_t t = 0; t < i; ++t) {
        const auto solved = LoadU(tag, packed + t * cache_line_doubles);
        const double* factors = matrix.get_row(first + t) + first + i;
        for (std::size_t r = 0; r < group_size; ++r)
          remainder[r] = NegMulAdd(Set(tag, factors[r]), solved, remainder[r]);
      }
      for (std::size_t t = 0; t < group_size; ++t) {
        double* row = matrix.get_row(first + i + t);
        const double* factors = row + first + i;
        const auto solved = Mul(remainder[t], Set(tag, invert_or_zero(factors[t])));
        StoreU(solved, tag, packed + (i + t) * cache_line_doubles);
        StoreU(solved, tag, row + j);
        for (std::size_t r = t + 1; r < group_size; ++r)
          remainder[r] = NegMulAdd(Set(tag, factors[r]), solved, remainder[r]);
      }
    }
  }
}

}  // namespace

/// Right-looking blocked Cholesky factorization.
void factorize_blocked(Cholesky& matrix, double threshold, ThreadPool* thread_pool) {
  const std::size_t size = matrix.size();
  Panels<double> band(size > rows_per_band ? size : 0, rows_per_band);
  const ProductOutput<double> trailing_update{matrix.get_row(0), matrix.get_stride(), -1};
  for (std::size_t first = 0; first < size; first += rows_per_band) {
    const std::size_t last = std::min(size, first + rows_per_band);
    factorize_diagonal_block(matrix, first, last, threshold);
    ThreadPool* band_thread_pool = size - last > rows_per_band ? thread_pool : nullptr;
    for_each_strip(last, size, strip_width<double>, band_thread_pool, [&](std::size_t start) {
      for (std::size_t j = start; j < std::min(size, start + strip_width<double>);
           j += cache_line_doubles)
        solve_and_pack_panel(matrix, first, j, band);
    });
    for_each_strip(last, size, strip_width<double>, band_thread_pool, [&](std::size_t start) {
      multiply_strip(band, rows_per_band, last, start, trailing_update);
    });
  }
}

/// Forward and back substitution, in place, for `vector_count` consecutive right-hand sides.
void solve_triangular_systems(const Cholesky& factor, double* vectors, std::size_t vector_count) {
  const std::size_t size = factor.size();
  const double* end = vectors + vector_count * size;
  for (std::size_t i = 0; i < size; ++i) {
    const double* row = factor.get_row(i);
    for (double* values = vectors; values != end; values += size) {
      values[i] *= invert_or_zero(row[i]);
      if (values[i] != 0) add_scaled(-values[i], row + i + 1, size - i - 1, values + i + 1);
    }
  }
  for (std::size_t i = size; i-- > 0;) {
    const double* row = factor.get_row(i);
    for (double* values = vectors; values != end; values += size) {
      values[i] = (values[i] - sum_products(row + i + 1, values + i + 1, size - i - 1)) *
                  invert_or_zero(row[i]);
    }
  }
}

/// Zeroes row `column` of `factor`, using Givens rotations against the later rows.
void eliminate_row(Cholesky& factor, std::size_t column) {
  const std::size_t size = factor.size();
  double* removed_row = factor.get_row(column);
  for (std::size_t i = column + 1; i < size; ++i) {
    double* row = factor.get_row(i);
    if (row[i] == 0 || removed_row[i] == 0) continue;
    const double length = std::sqrt(row[i] * row[i] + removed_row[i] * removed_row[i]);
    const auto cosine = Set(tag, row[i] / length);
    const auto sine = Set(tag, removed_row[i] / length);
    for (std::size_t j = i / lanes<double> * lanes<double>; j < size; j += lanes<double>) {
      const auto row_values = LoadU(tag, row + j);
      const auto removed_values = LoadU(tag, removed_row + j);
      StoreU(MulAdd(cosine, row_values, Mul(sine, removed_values)), tag, row + j);
      StoreU(NegMulAdd(sine, row_values, Mul(cosine, removed_values)), tag, removed_row + j);
    }
  }
  std::fill_n(removed_row, size, 0.0);
}

}  // namespace gradfit::linalg::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gradfit::linalg {

HWY_EXPORT(add_scaled);
HWY_EXPORT(sum_products);
HWY_EXPORT(factorize_blocked);
HWY_EXPORT(solve_triangular_systems);
HWY_EXPORT(eliminate_row);

std::vector<std::size_t> Cholesky::factorize(double threshold, ThreadPool* thread_pool) {
  HWY_DYNAMIC_DISPATCH(factorize_blocked)(*this, threshold, thread_pool);
  std::vector<std::size_t> excluded_columns;
  for (std::size_t i = 0; i < size_; ++i) {
    if (get_row(i)[i] == 0) excluded_columns.push_back(i);
  }
  return excluded_columns;
}

void Cholesky::solve(double* values, std::size_t vector_count) const {
  HWY_DYNAMIC_DISPATCH(solve_triangular_systems)(*this, values, vector_count);
}

void Cholesky::solve(double* values, std::size_t vector_count, ThreadPool& thread_pool) const {
  constexpr std::size_t group_size = 8;  // Right-hand sides per read of the factor.
  thread_pool.for_each((vector_count + group_size - 1) / group_size, [&](std::size_t job) {
    solve(values + job * group_size * size_, std::min(group_size, vector_count - job * group_size));
  });
}

void Cholesky::exclude_column(std::size_t column) {
  HWY_DYNAMIC_DISPATCH(eliminate_row)(*this, column);
}

double dot(const double* left, const double* right, std::size_t count) {
  return HWY_DYNAMIC_DISPATCH(sum_products)(left, right, count);
}

void axpy(double factor, const double* source, std::size_t count, double* destination) {
  HWY_DYNAMIC_DISPATCH(add_scaled)(factor, source, count, destination);
}

}  // namespace gradfit::linalg
#endif
