#include "solver/wide/nonlinear_cg.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>
#include <variant>

#include "core/memory_budget.hpp"
#include "options/options.hpp"
#include "solver/newton/woodbury_preconditioner.hpp"
#include "solver/wide/margin_search.hpp"

namespace gradfit::solver {
namespace {

/// Minimizes over the coefficients w, with the intercept eliminated. The preconditioner M is the
/// diagonal D of the centered columns' Hessian. Without an intercept it also has the rank-one term
/// of their means μ, weighted by the rows' curvatures.
class NonlinearCg {
 public:
  NonlinearCg(Dataset& dataset, const ObjectiveSpec& spec, const OptimumSettings& settings)
      : dataset_(dataset),
        thread_pool_(dataset.get_thread_pool()),
        spec_(spec),
        settings_(settings),
        l2_(spec.penalty.l2),
        matrix_(dataset.get_resident_rows().value().x, thread_pool_),
        search_(dataset, matrix_, spec),
        recorder_(make_path_recorder(settings.records_path, dataset.get_shape())) {
    vectors_.resize_uninitialized(vector_count * matrix_.get_column_count(), 0);
    for_each_block([](Block block) {
      block.coefficients.setZero();
      block.direction.setZero();
      block.gradient.setZero();
    });
  }

  Solution run() && {
    Solution solution{{}, {}, {settings_.tolerance, settings_.max_iterations}};
    report_.status = Status::stalled;
    if (update_preconditioner()) {
      report_.constant_features = find_zero_columns();
      run_iterations();
      // With more columns than rows, `CondensedColumns` saves more than start values do.
      const bool is_useful_start =
          std::isfinite(report_.objective) &&
          dataset_.get_shape().feature_count <= dataset_.get_shape().row_count;
      if (report_.status == Status::converged || is_useful_start)
        solution.equations.push_back(make_equation());
    }
    report_.rows = dataset_.get_shape().row_count;
    report_.passes = pass_count_;
    report_.path =
        extract_path(recorder_, [](const auto& values) { return unflatten_equations(values, 1); });
    solution.report = std::move(report_);
    return solution;
  }

 private:
  static constexpr std::size_t vector_count = 5;

  /// One column block's part of each vector.
  struct Block {
    Eigen::Map<Vector> direction;
    Eigen::Map<Vector> coefficients;
    Eigen::Map<Vector> gradient;
    Eigen::Map<Vector> diagonal;
    Eigen::Map<Vector> means;
    std::size_t index;
  };

  /// Inner products of the gradient g, its change y since the previous iteration, and the previous
  /// direction p.
  struct GradientSums {
    void merge(const GradientSums& other) {
      squared_coefficients += other.squared_coefficients;
      squared_gradient += other.squared_gradient;
      gradient_change += other.gradient_change;
      direction_change += other.direction_change;
      mean_gradient += other.mean_gradient;
      mean_change += other.mean_change;
      mean_mean += other.mean_mean;
    }

    double squared_coefficients;
    double squared_gradient;
    double gradient_change;   ///< gᵀ D⁻¹ y
    double direction_change;  ///< pᵀ y
    double mean_gradient;     ///< μᵀ D⁻¹ g
    double mean_change;       ///< μᵀ D⁻¹ y
    double mean_mean;         ///< μᵀ D⁻¹ μ
  };

  struct DirectionSums {
    void merge(const DirectionSums& other) {
      dot_coefficients += other.dot_coefficients;
      squared += other.squared;
    }

    double dot_coefficients;
    double squared;
  };

  [[nodiscard]] Block get_block(std::size_t index) const {
    const RowRange columns = matrix_.get_columns(index);
    const auto map_vector = [&](std::size_t vector) {
      return Eigen::Map<Vector>(
          vectors_.data() + vector * matrix_.get_column_count() + columns.first,
          static_cast<Index>(columns.size()));
    };
    return {map_vector(0), map_vector(1), map_vector(2), map_vector(3), map_vector(4), index};
  }

  template <class Work>
  void for_each_block(const Work& work) const {
    thread_pool_.for_each(matrix_.get_column_block_count(),
                          [&](std::size_t index) { work(get_block(index)); });
  }

  template <class Work>
  [[nodiscard]] std::invoke_result_t<Work, Block> sum_blocks(const Work& work) const {
    return thread_pool_.map_reduce(matrix_.get_column_block_count(),
                                   [&](std::size_t index) { return work(get_block(index)); });
  }

  /// Iterates until the gap meets the tolerance, or until Newton-CG should take over.
  void run_iterations() {
    for (double length = 0;; ++report_.iterations) {
      const GradientSums sums = update_gradient(length);
      const MarginSearch::Sums& rows = search_.get_sums();
      const double penalty = l2_ * sums.squared_coefficients / 2;
      report_.objective = rows.loss + penalty;
      // The objective's strong convexity bounds the gap.
      const double intercept_gap =
          spec_.has_intercept ? rows.derivative * rows.derivative / rows.curvature : 0;
      const double gap = (sums.squared_gradient / l2_ + intercept_gap) / (2 * report_.objective);
      if (!std::isfinite(gap) || !std::isfinite(report_.objective)) return;
      report_.gap = gap;
      if (gap <= settings_.tolerance) report_.status = Status::converged;
      record_iteration();
      if (report_.status == Status::converged || report_.iterations >= settings_.max_iterations ||
          is_too_slow(gap))
        return;
      const DirectionSums direction = update_direction(sums, report_.iterations == 0);
      length = search_.minimize_along(
          vectors_.data(), {penalty, l2_ * direction.dot_coefficients, l2_ * direction.squared});
      ++pass_count_;
      if (is_preconditioner_stale()) update_preconditioner();
    }
  }

  /// Computes μ and D at the current curvatures. Returns false if a column is nearly a multiple of
  /// the intercept, so that its values would have to be shifted.
  bool update_preconditioner() {
    constexpr double min_relative_variance = 1e-8;  // Margins then keep 12 digits.
    preconditioner_curvatures_ = search_.get_curvatures();
    total_curvature_ = search_.get_sums().curvature;
    pass_count_ += 0.5;
    const ScalarSum offset_column_count = sum_blocks([&](Block block) {
      // A column's two sums are adjacent, so that an entry costs one cache miss.
      Eigen::Array2Xd moments = Eigen::Array2Xd::Zero(2, block.means.size());
      matrix_.for_each_entry(
          block.index, [sums = moments.data(), curvatures = preconditioner_curvatures_.data()](
                           std::size_t row, std::size_t column, double value) {
            const double term = curvatures[row] * value;
            sums[2 * column] += term;
            sums[2 * column + 1] += term * value;
          });
      block.means = moments.row(0) / total_curvature_;
      const auto squares = moments.row(1).transpose();
      const auto centered = squares - total_curvature_ * block.means.array().square();
      block.diagonal = centered.max(min_relative_variance * squares);
      return ScalarSum{static_cast<double>((centered < min_relative_variance * squares).count())};
    });
    min_diagonal_ = choose_min_diagonal();
    return !spec_.has_intercept || offset_column_count.value == 0;
  }

  /// Returns the value to which smaller entries of D are raised. See
  /// `equalize_small_diagonal_entries`, which it applies to a sample of the columns.
  [[nodiscard]] double choose_min_diagonal() const {
    constexpr std::size_t sample_divisor = 16;
    Shape shape = dataset_.get_shape();
    shape.row_count /= sample_divisor;
    shape.feature_count /= sample_divisor;
    const std::size_t size =
        matrix_.get_columns(matrix_.get_column_block_count() / sample_divisor).first;
    if (size == 0) return l2_;
    const Vector sample = as_vector({get_block(0).diagonal.data(), size}).array() + l2_;
    return equalize_small_diagonal_entries(sample, Vector::Constant(sample.size(), l2_), shape)
        .minCoeff();
  }

  /// Returns the entries of D⁻¹ for `block`.
  [[nodiscard]] auto invert_diagonal(const Block& block) const {
    return (block.diagonal.array() + l2_).max(min_diagonal_).inverse().matrix();
  }

  /// Whether the rows' curvatures have changed enough to repay a new preconditioner.
  [[nodiscard]] bool is_preconditioner_stale() const {
    constexpr double max_relative_change = 0.4;  // A new one then saves more than its half pass.
    // Every row would be a serial pass over two long vectors.
    constexpr Index sample_size = 1024;
    const auto sample = Eigen::seq(0, preconditioner_curvatures_.size() - 1,
                                   preconditioner_curvatures_.size() / sample_size + 1);
    const Vector curvatures = search_.get_curvatures()(sample);
    return (curvatures - preconditioner_curvatures_(sample)).lpNorm<1>() >
           max_relative_change * curvatures.sum();
  }

  /// Moves the coefficients by `length` times the direction, and computes the gradient there.
  GradientSums update_gradient(double length) {
    // To first order, this makes it the gradient at the best intercept.
    const double intercept_gradient = spec_.has_intercept ? search_.get_sums().derivative : 0;
    return sum_blocks([&](Block block) {
      block.coefficients += length * block.direction;
      Vector gradient = l2_ * block.coefficients - intercept_gradient * block.means;
      matrix_.for_each_entry(
          block.index, [sums = gradient.data(), derivatives = search_.get_derivatives().data()](
                           std::size_t row, std::size_t column, double value) {
            sums[column] += derivatives[row] * value;
          });
      const auto change = gradient - block.gradient;
      Vector weighted = invert_diagonal(block);
      GradientSums sums{block.coefficients.squaredNorm(),
                        gradient.squaredNorm(),
                        gradient.cwiseProduct(weighted).dot(change),
                        block.direction.dot(change),
                        0,
                        0,
                        0};
      if (!spec_.has_intercept) {
        weighted.array() *= block.means.array();
        sums.mean_gradient = weighted.dot(gradient);
        sums.mean_change = weighted.dot(change);
        sums.mean_mean = weighted.dot(block.means);
      }
      block.gradient = gradient;
      return sums;
    });
  }

  /// Sets the direction to −M⁻¹ g plus the Hestenes–Stiefel multiple of the previous one.
  DirectionSums update_direction(const GradientSums& sums, bool is_first) {
    // By the Sherman–Morrison formula, M⁻¹ g = D⁻¹ (g − `mean_component` μ).
    const double mean_component =
        total_curvature_ * sums.mean_gradient / (1 + total_curvature_ * sums.mean_mean);
    const double momentum =
        is_first ? 0
                 : std::fmax(0, (sums.gradient_change - mean_component * sums.mean_change) /
                                    sums.direction_change);
    return sum_blocks([&](Block block) {
      block.direction =
          momentum * block.direction -
          invert_diagonal(block).cwiseProduct(block.gradient - mean_component * block.means);
      return DirectionSums{block.direction.dot(block.coefficients), block.direction.squaredNorm()};
    });
  }

  /// Records `gap`, and returns whether the recent rate of convergence is too low to continue.
  bool is_too_slow(double gap) {
    // An iteration costs about half a pass of Newton-CG, whose stronger preconditioners pay off
    // after about 100 passes.
    constexpr double max_iteration_count = 200;
    constexpr std::size_t min_iteration_count = 20;  // Enough to estimate the rate.
    const std::size_t iteration = min_gaps_.size();
    min_gaps_.push_back(std::min(gap, iteration > 0 ? min_gaps_.back() : gap));
    if (iteration < min_iteration_count) return false;
    const double half_count = static_cast<double>(iteration) / 2;
    const double rate = std::log(min_gaps_[iteration / 2] / min_gaps_.back()) / half_count;
    return !(std::log(min_gaps_.back() / settings_.tolerance) <
             rate * (max_iteration_count - 2 * half_count));
  }

  /// Adds the current point to the path, the history and the progress monitor.
  void record_iteration() {
    const std::int64_t iteration = report_.iterations;
    if (recorder_ &&
        (iteration >= recorder_->get_next_step() || report_.status == Status::converged))
      recorder_->record(iteration, flatten_equations({make_equation()}), report_.objective);
    if (iteration == 0) return;
    report_.loss_history.push_back(report_.objective);
    thread_pool_.report_progress(
        {Progress::Stage::fitting, iteration, report_.objective, report_.gap});
  }

  /// Returns the original indices of the columns that are 0 in all rows of positive weight.
  [[nodiscard]] std::vector<std::size_t> find_zero_columns() const {
    std::vector<std::uint8_t> is_zero(dataset_.get_shape().feature_count, 1);
    for (std::size_t index = 0; index < matrix_.get_column_block_count(); ++index) {
      const double* diagonal = get_block(index).diagonal.data();
      for (const std::int32_t column : matrix_.get_original_columns(index))
        is_zero[column] = *diagonal++ == 0 ? 1 : 0;
    }
    std::vector<std::size_t> columns;
    resize_large(columns, std::ranges::count(is_zero, 1) + 1);
    for (std::size_t column = 0, count = 0; column < is_zero.size(); count += is_zero[column++])
      columns[count] = column;  // A branch here would mispredict.
    columns.pop_back();
    return columns;
  }

  [[nodiscard]] Equation make_equation() const {
    Equation equation{{}, search_.get_intercept()};
    resize_large(equation.coefficients, dataset_.get_shape().feature_count);
    for_each_block([&](const Block& block) {
      const double* coefficient = block.coefficients.data();
      for (const std::int32_t column : matrix_.get_original_columns(block.index))
        equation.coefficients[column] = *coefficient++;
    });
    return equation;
  }

  Dataset& dataset_;
  ThreadPool& thread_pool_;
  const ObjectiveSpec& spec_;
  const OptimumSettings& settings_;
  double l2_;
  BlockedMatrix matrix_;
  MarginSearch search_;
  std::optional<PathRecorder> recorder_;
  Report report_;
  UninitializedBuffer<double> vectors_;  ///< Those of `Block`, one after another.

  Vector preconditioner_curvatures_;
  double total_curvature_ = 0;
  double min_diagonal_ = 0;
  std::vector<double> min_gaps_;  ///< The smallest gap up to each iteration.
  /// A product with X or Xᵀ is half a pass. The copy and the first gradient make up the first 1.5.
  double pass_count_ = 1.5;
};

/// Whether `try_solve_wide_sparse` supports `options` and is likely faster on `dataset`.
bool is_wide_sparse_fit(const Dataset& dataset, const Options& options) {
  // With fewer, a pass's coefficients and sums fit in L2 cache, so one read of X is faster than
  // two.
  constexpr std::size_t min_feature_count = 1 << 15;
  const Shape& shape = dataset.get_shape();
  const std::optional<Data> rows = dataset.get_resident_rows();
  const auto is_csr = [](const auto& storage) { return requires { storage.row_starts; }; };
  if (!rows || !std::visit(is_csr, rows->x.storage) || shape.feature_count < min_feature_count ||
      shape.output_count > 1 || (options.loss != Loss::squared && options.loss != Loss::logistic) ||
      has_bounds(options) || options.class_weight == ClassWeight::balanced ||
      options.stats == true || options.singular_values)
    return false;
  // The rows and their copy.
  return !MemoryBudget(options).is_exceeded_by(2 * sizeof(BlockedMatrix::Entry) *
                                               count_stored_entries(rows->x));
}

}  // namespace

std::optional<Solution> try_solve_wide_sparse(Dataset& dataset, const Options& options) {
  if (!is_wide_sparse_fit(dataset, options)) return {};
  const ObjectiveSpec spec = get_objective_spec(options);
  const OptimumSettings settings = make_default_solver_settings(options);
  return NonlinearCg(dataset, spec, settings).run();
}

}  // namespace gradfit::solver
