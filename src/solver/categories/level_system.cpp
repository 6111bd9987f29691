#include "solver/categories/level_system.hpp"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <utility>

#include "core/rows.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"

namespace gradfit::solver {
namespace {

/// The typical iteration count of CG with a `LaplacianFactor`, or on well-connected levels.
constexpr double typical_iteration_count = 30;

Vector get_level_penalties(const Objective& objective, const GroupedHessian::Levels& levels) {
  return objective.get_l2_weights()(levels.parameter_indices)
      .cwiseProduct(levels.inverse_scale.cwiseAbs2());
}

/// Returns the diagonal entries of `levels` with `penalties`, and 0 for the fixed ones.
Vector compute_level_diagonal(const Objective& objective, const GroupedHessian::Levels& levels,
                              const Vector& penalties) {
  // A level whose rows are all outliers or saturated has no curvature, but may have a gradient. It
  // gets this fraction of the curvature of the null model, so its step is long but finite.
  constexpr double min_curvature_fraction = 1e-6;
  const double min_curvature = min_curvature_fraction * objective.compute_null_curvatures().front();
  Vector diagonal = levels.weights + penalties;
  for (Index k = 0; k < diagonal.size(); ++k) {
    if (!(diagonal[k] >= min_normal))
      diagonal[k] =
          min_curvature * objective.get_parameterization().density[levels.parameter_indices[k]];
    if (levels.scale[k] == 0) diagonal[k] = 0;
  }
  return diagonal;
}

/// Returns the ridge of each of `levels`, relative to its diagonal entry.
Vector compute_ridge(const Objective& objective, const GroupedHessian::Levels& levels) {
  // It is below the smallest relative eigenvalue of a chain of 10,000 levels.
  constexpr double min_ridge = 1e-11;
  // The rounding errors of a sum of equal terms do not cancel, so they grow with its length.
  const double error_per_density =
      machine_epsilon * static_cast<double>(objective.get_shape().row_count);
  return (error_per_density * objective.get_parameterization().density(levels.parameter_indices))
      .cwiseMax(min_ridge);
}

/// Whether `compute_fill` pays off, if all products together take `cycles_per_entry` for each
/// entry of a matrix.
bool should_store_fill(const GroupedHessian& hessian, double cycles_per_entry) {
  constexpr double cycles_per_term = 3;
  const CellMatrix& cells = hessian.eliminated_by_remaining;
  double term_count = 0;
  for (Index row = 0; row < cells.rows(); ++row) {
    const double count = cells.outerIndexPtr()[row + 1] - cells.outerIndexPtr()[row];
    term_count += count * count;
  }
  // The terms are assumed to be divided among the pairs of categories as their cells are.
  const auto cell_count = static_cast<double>(cells.nonZeros());
  double entry_count = 0;
  for (std::size_t a = 1; a < hessian.categories.size(); ++a) {
    for (std::size_t b = 1; b < hessian.categories.size(); ++b) {
      const double fraction = static_cast<double>(hessian.get_cells(0, a).size()) / cell_count *
                              static_cast<double>(hessian.get_cells(0, b).size()) / cell_count;
      entry_count +=
          std::min(fraction * term_count,
                   static_cast<double>(hessian.categories[a].count * hessian.categories[b].count));
    }
  }
  return cycles_per_term * term_count + cycles_per_entry * entry_count <
         2 * cycles_per_entry * (cell_count + static_cast<double>(cells.rows()));
}

/// Consecutive rows of a sparse matrix.
struct FillRows {
  std::vector<int> ends;
  std::vector<int> columns;
  std::vector<double> values;
};

/// Returns `rows` of `transposed` × diag(`weights`) × `cells`, with unsorted columns.
FillRows compute_fill_rows(const CellMatrix& transposed, const Vector& weights,
                           const CellMatrix& cells, RowRange rows) {
  constexpr int prefetch_distance = 8;  // In entries; hides the memory latency.
  const int* starts = cells.outerIndexPtr();
  const int* columns = cells.innerIndexPtr();
  const double* values = cells.valuePtr();
  const int* levels = transposed.innerIndexPtr();
  const int last_entry = static_cast<int>(transposed.nonZeros()) - 1;
  FillRows fill;
  std::vector<double> sums(cells.cols());
  std::vector<int> used_columns(cells.cols() + 1);
  for (std::size_t row = rows.first; row < rows.last; ++row) {
    std::size_t used_count = 0;
    for (int left = transposed.outerIndexPtr()[row]; left < transposed.outerIndexPtr()[row + 1];
         ++left) {
      const int distant_level = levels[std::min(left + 2 * prefetch_distance, last_entry)];
      prefetch(starts + distant_level, 0);
      prefetch(weights.data() + distant_level, 0);
      const int later_start = starts[levels[std::min(left + prefetch_distance, last_entry)]];
      prefetch(columns + later_start, 0);
      prefetch(values + later_start, 0);
      const double factor = transposed.valuePtr()[left] * weights[levels[left]];
      for (int right = starts[levels[left]], last = starts[levels[left] + 1]; right < last;
           ++right) {
        const double previous = sums[columns[right]];
        const double sum = sums[columns[right]] = previous + factor * values[right];
        used_columns[used_count] = columns[right];
        used_count += previous == 0 && sum != 0 ? 1 : 0;  // No term is negative.
      }
    }
    for (const int column : std::span(used_columns).first(used_count)) {
      fill.columns.push_back(column);
      fill.values.push_back(std::exchange(sums[column], 0));
    }
    fill.ends.push_back(static_cast<int>(fill.columns.size()));
  }
  return fill;
}

/// Writes the term that the elimination subtracts to `fill`, which must be square and empty.
void compute_fill(const GroupedHessian& hessian, const Vector& inverse_pivots,
                  ThreadPool& thread_pool, CellMatrix& fill) {
  constexpr double cycles_per_cell = 20;
  const CellMatrix& transposed = hessian.remaining_by_eliminated;
  const CellPartition chunks(transposed, cycles_per_cell, static_cast<double>(fill.cols()));
  int* end = fill.outerIndexPtr();
  thread_pool.map_ordered(
      chunks.get_chunk_count(),
      [&](std::size_t chunk) {
        return compute_fill_rows(transposed, inverse_pivots, hessian.eliminated_by_remaining,
                                 chunks[chunk]);
      },
      [&](const FillRows& rows) {
        const int first = *end;
        fill.data().resize(first + std::ssize(rows.columns), 1);
        std::ranges::copy(rows.columns, fill.innerIndexPtr() + first);
        std::ranges::copy(rows.values, fill.valuePtr() + first);
        for (const int row_end : rows.ends) *++end = first + row_end;
      });
}

}  // namespace

LevelSystem::LevelSystem(const Objective& objective, const GroupedHessian& hessian,
                         bool is_solved_alone)
    : inverse_pivots(invert_or_zero(compute_level_diagonal(
          objective, hessian.eliminated, get_level_penalties(objective, hessian.eliminated)))),
      remaining_penalties(get_level_penalties(objective, hessian.remaining)),
      remaining_diagonal(compute_level_diagonal(objective, hessian.remaining, remaining_penalties)),
      ridge(compute_ridge(objective, hessian.remaining).cwiseProduct(remaining_diagonal)),
      hessian_(hessian),
      thread_pool_(objective.get_thread_pool()) {
  remaining_diagonal += ridge;
  // About 30 iterations on several columns, or 12 on one.
  if (should_store_fill(hessian, is_solved_alone ? 120 : 25))
    compute_fill(hessian, inverse_pivots, thread_pool_, fill_.emplace(ridge.size(), ridge.size()));
  Vector subtracted = Vector::Zero(ridge.size());
  for (Index row = 0; row < inverse_pivots.size(); ++row) {
    for (CellMatrix::InnerIterator cell(hessian.eliminated_by_remaining, row); cell; ++cell)
      subtracted[cell.col()] += cell.value() * inverse_pivots[row] * cell.value();
  }
  inverse_diagonal_ = invert_or_zero((remaining_diagonal - subtracted).cwiseMax(ridge));
  if (is_solved_alone || !objective.has_intercept()) compute_constant_energies();
}

void LevelSystem::compute_constant_energies() {
  for (std::size_t b = 1; b < hessian_.categories.size(); ++b) {
    const auto diagonal = remaining_diagonal.segment(
        hessian_.remaining_offsets[b], static_cast<Index>(hessian_.categories[b].count));
    Vector row_sums = Vector::Zero(inverse_pivots.size());
    for (const Cell& cell : hessian_.get_cells(0, b))
      row_sums[cell.row] += diagonal[cell.column] != 0 ? cell.weight : 0;
    const double energy = diagonal.sum() - row_sums.cwiseAbs2().dot(inverse_pivots);
    // Otherwise the direction is null, and CG need not resolve it.
    constexpr double min_ridge_multiple = 100;
    const double min_energy =
        min_ridge_multiple * ridge.segment(hessian_.remaining_offsets[b], diagonal.size()).sum();
    inverse_constant_energies_.push_back(energy > min_energy ? 1 / energy : 0);
  }
}

LevelMatrix LevelSystem::reduce_rhs(const Eigen::Ref<const LevelMatrix>& eliminated,
                                    LevelMatrix remaining) const {
  if (remaining.size() == 0) return remaining;

  AlignedVector<double> scaled(eliminated.size());
  scale_level_rows(inverse_pivots, eliminated.data(), eliminated.cols(), scaled.data());
  add_cell_product(hessian_.remaining_by_eliminated, -1, scaled.data(), remaining.cols(),
                   remaining.data(), thread_pool_);
  return remaining;
}

void LevelSystem::back_substitute(const LevelMatrix& remaining, LevelMatrix& eliminated) const {
  add_cell_product(hessian_.eliminated_by_remaining, -1, remaining.data(), eliminated.cols(),
                   eliminated.data(), thread_pool_);
  scale_level_rows(inverse_pivots, eliminated.data(), eliminated.cols(), eliminated.data());
}

void LevelSystem::multiply(const double* x, Index width, double* out) {
  scale_level_rows(remaining_diagonal, x, width, out);
  add_cell_product(hessian_.remaining_by_remaining, 1, x, width, out, thread_pool_);
  if (fill_) return add_cell_product(*fill_, -1, x, width, out, thread_pool_);
  scratch_.setZero(inverse_pivots.size(), width);
  add_cell_product(hessian_.eliminated_by_remaining, 1, x, width, scratch_.data(), thread_pool_);
  scale_level_rows(inverse_pivots, scratch_.data(), width, scratch_.data());
  add_cell_product(hessian_.remaining_by_eliminated, -1, scratch_.data(), width, out, thread_pool_);
}

void LevelSystem::precondition(const double* residual, Index width, double* out) const {
  if (!factors_.empty()) {
    std::copy_n(residual, inverse_diagonal_.size() * width, out);
    thread_pool_.for_each(factors_.size(), [&](std::size_t k) {
      factors_[k]->solve(out + hessian_.remaining_offsets[k + 1] * width, width);
    });
    return;
  }
  scale_level_rows(inverse_diagonal_, residual, width, out);
  for (std::size_t k = 0; k < inverse_constant_energies_.size(); ++k) {
    for_each_column_group(width, [&]<int Width>(Index first) {
      const auto for_each_free_level = [&](const auto& visit) {
        for (Index row = hessian_.remaining_offsets[k + 1]; row < hessian_.remaining_offsets[k + 2];
             ++row) {
          if (inverse_diagonal_[row] != 0) visit(row * width + first);
        }
      };
      RowSegment<Width> sum = RowSegment<Width>::Zero();
      for_each_free_level(
          [&](Index i) { sum += Eigen::Map<const RowSegment<Width>>(residual + i); });
      sum *= inverse_constant_energies_[k];
      for_each_free_level([&](Index i) { Eigen::Map<RowSegment<Width>>(out + i) += sum; });
    });
  }
}

void LevelSystem::build_factors() {
  factors_.resize(hessian_.categories.size() - 1);
  thread_pool_.for_each(factors_.size(), [&](std::size_t k) {
    factors_[k].emplace(
        hessian_.get_cells(0, k + 1), inverse_pivots,
        remaining_diagonal.segment(hessian_.remaining_offsets[k + 1],
                                   static_cast<Index>(hessian_.categories[k + 1].count)),
        thread_pool_);
  });
}

CgState LevelSystem::run_cg(const LinearSystem& system, Index width, Vector rhs,
                            const std::function<double(double)>& compute_tolerance) {
  constexpr double max_iteration_count = 5000;  // Newton's next step continues from here.
  constexpr std::size_t rate_period = 4;        // Iterations from which to estimate the rate.
  const auto cell_count = static_cast<double>(hessian_.eliminated_by_remaining.nonZeros());
  const auto level_count = static_cast<double>(inverse_diagonal_.size());
  const double iteration_cycles =
      ((fill_ ? static_cast<double>(fill_->nonZeros()) : 2 * cell_count) + 10 * level_count +
       static_cast<double>(hessian_.remaining_by_remaining.nonZeros())) *
      (1.5 + static_cast<double>(width) / 2);
  // An eliminated level with one cell adds no edge.
  const double factor_cycles =
      LaplacianFactor::cycles_per_cell *
      (level_count +
       std::max(0.0, cell_count - static_cast<double>(inverse_pivots.size() *
                                                          std::ssize(hessian_.categories) -
                                                      inverse_pivots.size())));

  std::vector<double> norms;
  double earlier_decrease = 0;
  bool needs_factors = false;
  const auto should_stop = [&](const CgState& state) {
    const double tolerance = compute_tolerance(earlier_decrease + state.decrease);
    const double norm = norms.emplace_back(state.squared_residual_norm);
    if (!(norm > tolerance)) return true;
    if (!factors_.empty() || level_count == 0 || norms.size() <= 2 * rate_period) return false;
    const double rate = std::log(norms[norms.size() - 1 - rate_period] / norm) / rate_period;
    // The residual is not monotonic, so one estimate may only predict a multiple of the work done.
    constexpr double max_extrapolation = 6;
    const double remaining_count =
        std::min(max_extrapolation * state.iteration_count,
                 std::log(norm / tolerance) / std::max(rate, min_normal));
    const double excess_count =
        std::max(remaining_count, state.iteration_count) - typical_iteration_count;
    return needs_factors =
               excess_count > 0 && excess_cycles_ + excess_count * iteration_cycles > factor_cycles;
  };
  CgState state = run_conjugate_gradients(system, std::move(rhs), max_iteration_count, should_stop);

  excess_cycles_ +=
      std::max(0.0, state.iteration_count - typical_iteration_count) * iteration_cycles;
  if (!needs_factors) return state;
  build_factors();
  earlier_decrease = state.decrease;
  CgState rest =
      run_conjugate_gradients(system, std::move(state.residual), max_iteration_count, should_stop);
  rest.solution += state.solution;
  return rest;
}

LevelMatrix LevelSystem::solve(LevelMatrix& rhs, const Vector& tolerances) {
  const Index size = rhs.rows();
  LevelMatrix solution = LevelMatrix::Zero(size, rhs.cols());
  for (Index first = 0; first < tolerances.size() && size > 0; first += max_level_width) {
    // The columns share one CG run, so each is scaled to a tolerance of 1.
    const Index count = std::min(max_level_width, tolerances.size() - first);
    const Index width = pad_level_width(count);
    const Vector units = tolerances.segment(first, count).cwiseSqrt();
    Vector scaled = Vector::Zero(size * width);
    LevelMap(scaled.data(), size, width).leftCols(count) =
        rhs.middleCols(first, count) * invert_or_zero(units).asDiagonal();
    const LinearSystem system{[&](const Vector& direction, Vector& product) {
                                product.resize(direction.size());
                                multiply(direction.data(), width, product.data());
                                return direction.dot(product);
                              },
                              [&](const Vector& residual, Vector& out) {
                                out.resize(residual.size());
                                precondition(residual.data(), width, out.data());
                              }};
    const CgState state =
        run_cg(system, width, std::move(scaled), [](double /*decrease*/) { return 1; });
    solution.middleCols(first, count) =
        ConstLevelMap(state.solution.data(), size, width).leftCols(count) * units.asDiagonal();
    rhs.middleCols(first, count) =
        ConstLevelMap(state.residual.data(), size, width).leftCols(count) * units.asDiagonal();
  }
  return solution;
}

double LevelSystem::compute_min_relative_curvature() const {
  if (ridge.size() == 0) return 1;
  return (remaining_diagonal.array() != 0)
      .select((remaining_penalties + ridge).array() / remaining_diagonal.array(), 1)
      .minCoeff();
}

double LevelSystem::compute_ridge_distortion() const {
  return 1 + ridge.cwiseProduct(invert_or_zero(remaining_penalties)).lpNorm<Eigen::Infinity>();
}

Vector LevelSystem::compute_energies(const LevelMatrix& eliminated,
                                     const LevelMatrix& remaining) const {
  return eliminated.cwiseAbs2().transpose().lazyProduct(inverse_pivots) +
         remaining.cwiseAbs2().transpose().lazyProduct(invert_or_zero(remaining_diagonal));
}

}  // namespace gradfit::solver
