// In units where the objective is ‖t − Zφ‖² + ‖φ‖², the residuals r at the optimum give
// φ = clamp(Zᵀr). So they are the root of F(r) = r − t + Z clamp(Zᵀr), which is the gradient of a
// convex piecewise quadratic function, and ‖F‖² is the duality gap. A semismooth Newton step solves
// with I + Σ z zᵀ over the free columns z (Li, Sun and Toh, 2018).

#include "solver/bounds/dual_newton.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <vector>

#include "core/interval.hpp"
#include "linalg/cholesky.hpp"
#include "linalg/panels.hpp"
#include "solver/newton/hessian_approximation.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"

namespace gradfit::solver {
namespace {

class DualNewton {
 public:
  DualNewton(const Objective& objective, const Vector& lower, const Vector& upper)
      : objective_(objective),
        thread_pool_(objective.get_thread_pool()),
        rows_(objective.get_dataset().get_resident_rows().value()),
        row_count_(rows_.x.rows),
        column_count_(rows_.x.columns),
        stride_(round_up(row_count_, cache_line_doubles)),
        unit_((objective.get_l2_weights().head(column_count_) / 2).cwiseSqrt()),
        lower_((unit_.array() > 0).select(lower.head(column_count_).cwiseProduct(unit_), 0)),
        upper_((unit_.array() > 0).select(upper.head(column_count_).cwiseProduct(unit_), 0)),
        means_(column_count_),
        sqrt_weights_(row_count_),
        targets_(row_count_),
        gram_(row_count_),
        factor_(row_count_),
        panels_(row_count_, columns_per_update),
        is_free_(column_count_) {
    for (Index i = 0; i < targets_.size(); ++i) {
      sqrt_weights_[i] = std::sqrt(get_weight(rows_, i) * objective.get_scaling().weight_scale);
      targets_[i] = rows_.y[i] - objective.get_scaling().target_shift - get_offset(rows_, i);
      gram_.get_row(i)[i] = 1;
    }
    target_mean_ = center_and_weight({targets_.data(), targets_.size()});
    copy_columns();
  }

  /// Returns θ before it is clamped to the bounds.
  std::optional<Vector> run() {
    // About 10 steps are usual, and 30 if the number of free columns is near that of the rows.
    constexpr int max_step_count = 60;
    // Beyond this relative gap, the gradient has all the digits that the active-set method needs.
    constexpr double target_gap = 1e-26;
    Vector residuals = Vector::Zero(targets_.size());
    Vector unclamped = Vector::Zero(unit_.size());
    double last_gap = infinity;
    for (int step_count = 0; step_count < max_step_count; ++step_count) {
      const Vector coefficients = clamp_coefficients(unclamped);
      Vector step = targets_ - residuals - multiply(coefficients);
      const double gap = step.squaredNorm();
      if (!std::isfinite(gap)) return {};
      if (gap <= target_gap * (residuals.squaredNorm() + coefficients.squaredNorm()))
        return to_parameters(unclamped);
      if (update_gram(unclamped) || step_count == 0) {
        copy_gram_to_factor();
        // In exact arithmetic, every pivot is at least 1.
        if (!factor_.factorize(0.5, &thread_pool_).empty()) return {};
      } else if (gap > last_gap / 2) {
        return to_parameters(unclamped);  // Only rounding error is left.
      }
      last_gap = gap;
      const Vector negative_gradient = step;
      factor_.solve(step.data());
      const Vector change = multiply_transposed(step);
      const double length =
          find_step_length(unclamped, change, negative_gradient.dot(step), step.squaredNorm());
      residuals += length * step;
      unclamped += length * change;
    }
    return {};
  }

 private:
  /// Their panels stay in L2 cache.
  static constexpr std::size_t columns_per_update = 256;

  /// The sum of some columns' multiples.
  struct ColumnCombination {
    void merge(const ColumnCombination& other) { values += other.values; }

    Vector values;
  };

  [[nodiscard]] double* get_column(std::size_t j) const { return columns_.data() + j * stride_; }

  /// Subtracts the mean of `values` if there is an intercept, and multiplies them by the square
  /// roots of the weights. Returns what it subtracted.
  [[nodiscard]] double center_and_weight(Eigen::Map<Vector> values) const {
    const double mean = objective_.has_intercept() ? sqrt_weights_.cwiseAbs2().dot(values) : 0;
    values.array() = (values.array() - mean) * sqrt_weights_.array();
    return mean;
  }

  /// Stores Z with contiguous columns.
  void copy_columns() {
    constexpr std::size_t cycles_per_value = 2;
    const ColumnScaling& scaling = objective_.get_scaling();
    const Vector scale =
        invert_or_zero(unit_).cwiseProduct(as_vector(scaling.scale).head(unit_.size()));
    columns_.resize_uninitialized(column_count_ * stride_, 0);
    const auto copy_slice = [&](std::size_t first, std::size_t last) {
      const auto indices = std::ranges::to<std::vector>(std::views::iota(first, last));
      const ColumnMap column_map(rows_.x, indices);
      RowReader reader(rows_.x, &column_map);
      for (std::size_t i = 0; i < row_count_; ++i) {
        const Row row = reader[i];
        for (std::size_t j = first; j < last; ++j)
          get_column(j)[i] =
              (row.values[j - first] - scaling.shift[j]) * scale[static_cast<Index>(j)];
      }
      for (std::size_t j = first; j < last; ++j) {
        means_[static_cast<Index>(j)] = center_and_weight({get_column(j), targets_.size()});
        std::fill(get_column(j) + row_count_, get_column(j + 1), 0.0);
      }
    };
    thread_pool_.for_each_slice(column_count_, cycles_per_value * row_count_, copy_slice);
  }

  [[nodiscard]] Vector clamp_coefficients(const Vector& unclamped) const {
    return unclamped.cwiseMax(lower_).cwiseMin(upper_);
  }

  /// Returns Z `coefficients`.
  [[nodiscard]] Vector multiply(const Vector& coefficients) const {
    const RowPartition chunks(column_count_, static_cast<double>(column_count_ * row_count_));
    const auto sum_chunk = [&](std::size_t chunk) {
      Vector sum = Vector::Zero(targets_.size());
      for (std::size_t j = chunks[chunk].first; j < chunks[chunk].last; ++j) {
        if (const double factor = coefficients[static_cast<Index>(j)]; factor != 0)
          linalg::axpy(factor, get_column(j), row_count_, sum.data());
      }
      return ColumnCombination{std::move(sum)};
    };
    return thread_pool_.map_reduce(chunks.get_chunk_count(), sum_chunk).values;
  }

  /// Returns Zᵀ `values`.
  [[nodiscard]] Vector multiply_transposed(const Vector& values) const {
    Vector products(unit_.size());
    thread_pool_.for_each_slice(
        column_count_, row_count_, [&](std::size_t first, std::size_t last) {
          for (std::size_t j = first; j < last; ++j)
            products[static_cast<Index>(j)] = linalg::dot(get_column(j), values.data(), row_count_);
        });
    return products;
  }

  /// Makes `gram_` that of the columns that are free at `unclamped`. Returns whether it changed.
  bool update_gram(const Vector& unclamped) {
    std::vector<std::size_t> freed;
    std::vector<std::size_t> fixed;
    for (Index j = 0; j < unclamped.size(); ++j) {
      const bool is_free = lower_[j] < unclamped[j] && unclamped[j] < upper_[j];
      if (is_free != is_free_[j]) (is_free ? freed : fixed).push_back(j);
      is_free_[j] = is_free;
    }
    add_outer_products(freed, 1);
    add_outer_products(fixed, -1);
    return !freed.empty() || !fixed.empty();
  }

  void copy_gram_to_factor() {
    thread_pool_.for_each_slice(row_count_, row_count_, [&](std::size_t first, std::size_t last) {
      std::copy(gram_.get_row(first), gram_.get_row(last), factor_.get_row(first));
    });
  }

  void add_outer_products(std::span<const std::size_t> column_indices, double sign) {
    for (const auto group : column_indices | std::views::chunk(columns_per_update)) {
      thread_pool_.for_each_slice(group.size(), row_count_,
                                  [&](std::size_t first, std::size_t last) {
                                    for (std::size_t k = first; k < last; ++k)
                                      panels_.pack_row(k, get_column(group[k]));
                                  });
      linalg::add_products(panels_, group.size(), {gram_.get_row(0), gram_.get_stride(), sign},
                           &thread_pool_);
    }
  }

  /// Returns the length at which the dual's derivative along a step is near 0. The derivative
  /// starts at −`descent`, and is increasing and piecewise linear. The step adds `change` to
  /// `unclamped`.
  [[nodiscard]] double find_step_length(const Vector& unclamped, const Vector& change,
                                        double descent, double squared_step) const {
    constexpr int max_trial_count = 60;          // Bisection reaches rounding error by then.
    constexpr double relative_tolerance = 0.01;  // A more exact length saves no steps.
    const Vector start = clamp_coefficients(unclamped);
    Interval bracket{0, descent / squared_step};
    double length = 1;
    for (int trial = 0; trial < max_trial_count; ++trial) {
      const Vector point = unclamped + length * change;
      const Vector clamped = clamp_coefficients(point);
      const double derivative = length * squared_step + change.dot(clamped - start) - descent;
      if (std::abs(derivative) <= relative_tolerance * descent) break;
      (derivative < 0 ? bracket.low : bracket.high) = length;
      length -= derivative /
                (squared_step + (point.array() == clamped.array()).select(change, 0).squaredNorm());
      if (!(bracket.low < length && length < bracket.high))
        length = (bracket.low + bracket.high) / 2;
    }
    return length;
  }

  [[nodiscard]] Vector to_parameters(const Vector& unclamped) const {
    Vector theta(objective_.size());
    theta << unclamped.cwiseProduct(invert_or_zero(unit_)),
        target_mean_ - means_.dot(clamp_coefficients(unclamped));
    return theta;
  }

  const Objective& objective_;
  ThreadPool& thread_pool_;
  Data rows_;
  std::size_t row_count_;
  std::size_t column_count_;
  std::size_t stride_;
  Vector unit_;  ///< φ / θ. It is 0 for an excluded column.
  Vector lower_;
  Vector upper_;
  Vector means_;
  Vector sqrt_weights_;
  Vector targets_;
  double target_mean_ = 0;
  UninitializedBuffer<double> columns_;
  linalg::Cholesky gram_;  ///< The Newton matrix, which is not factored.
  linalg::Cholesky factor_;
  linalg::Panels<double> panels_;
  std::vector<bool> is_free_;
};

}  // namespace

bool is_dual_newton_cost_effective(const Objective& objective) {
  const Shape& shape = objective.get_shape();
  const std::optional<Data> rows = objective.get_dataset().get_resident_rows();
  if (!rows || shape.is_sparse || !objective.is_quadratic() || !objective.has_full_l2() ||
      objective.has_l1() ||
      rows->x.rows > std::min(shape.feature_count, max_factored_parameter_count))
    return false;
  // Each column enters or leaves the Newton matrix about once in all.
  constexpr double step_count = 10;
  const double dual_cycles =
      static_cast<double>(shape.feature_count) *
          objective.get_cost_model().estimate_gram_row({.feature_count = rows->x.rows}, false) +
      step_count * (estimate_factorization(rows->x.rows) + objective.estimate_pass());
  // Primal steps take these passes to find the active bounds, and these for each unit of the square
  // root of the condition number that the penalty allows.
  constexpr double min_pass_count = 100;
  constexpr double passes_per_unit = 20;
  const Parameterization& parameterization = objective.get_parameterization();
  const double condition_number = parameterization.mean_square.sum() / parameterization.l2.sum();
  return dual_cycles < (min_pass_count + passes_per_unit * std::sqrt(condition_number)) *
                           objective.estimate_pass();
}

std::optional<Vector> minimize_by_dual_newton(const Objective& objective, const Vector& lower,
                                              const Vector& upper) {
  return DualNewton(objective, lower, upper).run();
}

}  // namespace gradfit::solver
