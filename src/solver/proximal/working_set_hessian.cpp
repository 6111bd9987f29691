#include "solver/proximal/working_set_hessian.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/rows.hpp"
#include "linalg/trailing_products.hpp"

namespace gradfit::solver {
namespace {

/// Calls `visit(first, last)` in parallel on blocks of the columns of a square matrix of `size`.
template <class Visitor>
void for_each_column_block(Index size, ThreadPool& thread_pool, const Visitor& visit) {
  constexpr Index entries_per_block = 1 << 15;  // Tens of microseconds, and within L2.
  const Index width = entries_per_block / size + 1;
  thread_pool.for_each((size + width - 1) / width, [&](std::size_t block) {
    const Index first = static_cast<Index>(block) * width;
    visit(first, std::min(size, first + width));
  });
}

/// Returns an uninitialised matrix. Page faults on small pages would cost more than filling it.
SquareMatrix allocate_square_matrix(Index size) {
  SquareMatrix matrix(size, size);
  prefer_huge_pages(matrix.data(), matrix.size() * sizeof(double));
  return matrix;
}

/// As `make_symmetric`, but in parallel and in blocks that stay in cache.
SquareMatrix expand_triangle(std::span<const double> triangle, Index size,
                             ThreadPool& thread_pool) {
  const Eigen::Map<const SquareMatrix> lower(triangle.data(), size, size);
  SquareMatrix matrix = allocate_square_matrix(size);
  for_each_column_block(size, thread_pool, [&](Index first, Index last) {
    for (Index j = first; j < last; ++j) matrix.col(j).tail(size - j) = lower.col(j).tail(size - j);
    for (Index i = 0; i < last; ++i) {
      for (Index j = std::max(first, i + 1); j < last; ++j) matrix(i, j) = lower(j, i);
    }
  });
  return matrix;
}

/// Packs the scaled and weighted entries of `rows` for the columns `order`, which index
/// `column_map` and the intercept after it.
void pack_weighted_rows(const Data& data, std::span<const std::size_t> rows,
                        const ColumnMap& column_map, const ColumnScaling& scaling,
                        std::span<const Index> order, linalg::Panels<double>& panels,
                        ThreadPool& thread_pool) {
  constexpr std::size_t rows_per_job = 16;
  const std::size_t feature_count = scaling.get_feature_count();
  thread_pool.for_each((rows.size() + rows_per_job - 1) / rows_per_job, [&](std::size_t job) {
    RowReader reader(data.x, feature_count < data.x.columns ? &column_map : nullptr);
    std::vector<double> scaled(feature_count + 1);
    PaddedVector packed(panels.get_stride());
    const std::size_t first = job * rows_per_job;
    for (std::size_t i = first; i < std::min(rows.size(), first + rows_per_job); ++i) {
      const double* values = reader[rows[i]].values.data();
      const double factor = std::sqrt(scaling.weight_scale * get_weight(data, rows[i]));
      for (std::size_t j = 0; j < feature_count; ++j)
        scaled[j] = (values[j] - scaling.shift[j]) * scaling.scale[j] * factor;
      scaled.back() = scaling.scale.back() * factor;
      for (std::size_t k = 0; k < order.size(); ++k) packed[k] = scaled[order[k]];
      panels.pack_row(i, packed.data());
    }
  });
}

/// Returns the Hessian of the quadratic loss of `objective` on `features` and the intercept. The
/// rows must be dense and resident. An entry is copied from `known` if both of its `known_indices`
/// are nonnegative.
SquareMatrix extend_gram_matrix(const Objective& objective, std::span<const std::size_t> features,
                                const SquareMatrix& known, std::span<const Index> known_indices) {
  constexpr std::size_t rows_per_batch = 128;  // Two strips of panels then stay in L1 and L2.
  ThreadPool& thread_pool = objective.get_thread_pool();
  const Index size = std::ssize(known_indices);
  std::vector<Index> order(size);  // The known columns come first.
  std::ranges::iota(order, 0);
  const auto missing =
      std::ranges::stable_partition(order, [&](Index j) { return known_indices[j] >= 0; });
  const Index known_count = size - std::ssize(missing);

  // Each row of `products` holds only the columns from `first_column` on.
  linalg::Panels<double> panels(size, rows_per_batch);
  const std::size_t first_column = known_count / cache_line_doubles * cache_line_doubles;
  const std::size_t stride = panels.get_stride() - first_column;
  AlignedVector<double> products(first_column + panels.get_stride() * stride);
  const Data data = objective.get_dataset().get_resident_rows().value();
  const ColumnMap column_map(data.x, features);
  ColumnScaling scaling = objective.get_scaling().select_features(features);
  scaling.weight_scale *= objective.compute_null_curvatures().front();
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < data.x.rows && !missing.empty(); ++row) {
    if (get_weight(data, row) > 0) rows.push_back(row);
    if (rows.size() < rows_per_batch && (row + 1 < data.x.rows || rows.empty())) continue;
    pack_weighted_rows(data, rows, column_map, scaling, order, panels, thread_pool);
    linalg::add_trailing_products(panels, rows.size(), first_column, {products.data(), stride},
                                  thread_pool);
    rows.clear();
  }

  SquareMatrix matrix = allocate_square_matrix(size);
  for_each_column_block(size, thread_pool, [&](Index first, Index last) {
    for (Index b = first; b < last; ++b) {
      double* column = matrix.col(order[b]).data();
      for (Index a = 0; a < known_count && b < known_count; ++a)
        column[order[a]] = known(known_indices[order[a]], known_indices[order[b]]);
      for (Index a = std::max(known_count, b); a < size; ++a)
        column[order[a]] = products[b * stride + a];
    }
    for (Index a = 0; a < last; ++a) {
      for (Index b = std::max({first, known_count, a + 1}); b < last; ++b)
        matrix(order[a], order[b]) = products[a * stride + b];
    }
  });
  return matrix;
}

/// A shift common to all classes of a column changes no probability, so without an L2 penalty the
/// softmax Hessian is singular, and rounding error would drive steps of any length along such
/// shifts. Returns a term for the `diagonal` that doubles one entry per column. It changes no step
/// that leaves that parameter fixed, so the entry is that of a zero coefficient if there is one.
Vector compute_anchor_curvatures(const Vector& theta, const Vector& diagonal, const Vector& l2,
                                 Index class_count) {
  Vector curvatures = Vector::Zero(theta.size());
  for (Index first = 0; first < theta.size(); first += class_count) {
    const Index anchor =
        std::ranges::max(std::views::iota(first, first + class_count), {},
                         [&](Index i) { return std::pair(theta[i] == 0, diagonal[i]); });
    if (l2[anchor] == 0) curvatures[anchor] = diagonal[anchor];
  }
  return curvatures;
}

}  // namespace

void WorkingSetHessian::invalidate() {
  is_valid_ = false;
  factor_ = {};
  if (known_feature_ids_.empty()) matrix_ = SquareMatrix();
}

std::vector<Index> WorkingSetHessian::find_known_indices(
    std::span<const std::size_t> feature_ids) const {
  std::vector<Index> indices;
  for (const std::size_t id : feature_ids) {
    const auto match = std::ranges::lower_bound(known_feature_ids_, id);
    const bool is_known = match != known_feature_ids_.end() && *match == id;
    indices.push_back(is_known ? match - known_feature_ids_.begin() : -1);
  }
  indices.push_back(std::ssize(known_feature_ids_));
  return indices;
}

double WorkingSetHessian::compute_missing_fraction(std::span<const std::size_t> feature_ids) const {
  // Above this fraction, the back end's pass is faster, because it has less to synchronize.
  constexpr double max_missing_fraction = 0.9;
  if (known_feature_ids_.empty()) return 1;
  const std::vector<Index> indices = find_known_indices(feature_ids);
  const double known_fraction = 1 - static_cast<double>(std::ranges::count(indices, -1)) /
                                        static_cast<double>(indices.size());
  const double missing_fraction = 1 - known_fraction * known_fraction;
  return missing_fraction < max_missing_fraction ? missing_fraction : 1;
}

void WorkingSetHessian::form(Objective& objective, const Vector& theta, LossEvaluation spec,
                             const FeatureSubset& subset, std::span<const std::size_t> feature_ids,
                             const Vector& fallback_diagonal) {
  invalidate();
  HessianSpec& hessian_spec = spec.hessian.value();
  // A smaller matrix is cheaper to form again than to divide among threads in strips.
  constexpr std::size_t min_reused_feature_count = 100;
  const bool is_reusable =
      objective.is_quadratic() && hessian_spec.sampled_fraction == 1 &&
      !hessian_spec.allows_single_precision && feature_ids.size() >= min_reused_feature_count &&
      !objective.get_shape().is_sparse && objective.get_dataset().get_resident_rows();
  const Index size = std::ssize(subset.parameter_indices);
  if (is_reusable && compute_missing_fraction(feature_ids) < 1) {
    matrix_.diagonal() = loss_diagonal_;
    if (!std::ranges::equal(feature_ids, known_feature_ids_))
      matrix_ = extend_gram_matrix(objective, subset.feature_indices, matrix_,
                                   find_known_indices(feature_ids));
  } else {
    clear();
    if (size < objective.size()) hessian_spec.feature_indices = subset.feature_indices;
    matrix_ = expand_triangle(
        objective.compute_sums(objective.is_quadratic() ? Vector() : theta, spec).hessian, size,
        objective.get_thread_pool());
  }
  if (is_reusable) known_feature_ids_.assign_range(feature_ids);
  loss_diagonal_ = matrix_.diagonal();
  // Keeps a singular Hessian positive definite despite its rounding error.
  constexpr double single_precision_ridge = 1e-6;
  if (hessian_spec.allows_single_precision) matrix_.diagonal() *= 1 + single_precision_ridge;
  const Vector l2 = objective.get_l2_weights()(subset.parameter_indices);
  matrix_.diagonal() += l2;
  // If the sample misses a column, or its rows have zero curvature, its coefficient could not move.
  for (Index i = 0; i < size; ++i) {
    if (matrix_(i, i) < min_normal) matrix_(i, i) = fallback_diagonal[subset.parameter_indices[i]];
  }
  if (objective.get_output_count() > 1) {
    anchor_curvatures_ = compute_anchor_curvatures(
        theta(subset.parameter_indices), matrix_.diagonal(), l2, objective.get_output_count());
    matrix_.diagonal() += anchor_curvatures_;
  }
  is_valid_ = true;
}

void WorkingSetHessian::apply_secant_update(const Vector& step, const Vector& gradient_change,
                                            ThreadPool& thread_pool) {
  // If the observed and predicted curvature differ by more, the gradient change is rounding error.
  constexpr double max_curvature_ratio = 100;
  const Index size = step.size();
  Vector predicted_change(size);
  for_each_column_block(size, thread_pool, [&](Index first, Index last) {
    for (Index j = first; j < last; ++j)
      predicted_change[j] = linalg::dot(matrix_.col(j).data(), step.data(), size);
  });
  const double step_curvature = step.dot(gradient_change);
  const double predicted_curvature = step.dot(predicted_change);
  if (!(step_curvature < max_curvature_ratio * predicted_curvature &&
        predicted_curvature < max_curvature_ratio * step_curvature))
    return;
  for_each_column_block(size, thread_pool, [&](Index first, Index last) {
    for (Index j = first; j < last; ++j) {
      double* column = matrix_.col(j).data();
      linalg::axpy(gradient_change[j] / step_curvature, gradient_change.data(), size, column);
      linalg::axpy(-predicted_change[j] / predicted_curvature, predicted_change.data(), size,
                   column);
    }
  });
  factor_ = {};
}

Vector WorkingSetHessian::solve(const LassoSubproblem& subproblem, DirectLassoSettings settings,
                                ThreadPool& thread_pool) {
  settings.factor = &factor_;
  if (settings.multiply_on_rows && anchor_curvatures_.size() > 0) {
    settings.multiply_on_rows = [this, multiply = settings.multiply_on_rows](const Vector& vector,
                                                                             Vector& product) {
      const double curvature = multiply(vector, product);
      product += anchor_curvatures_.cwiseProduct(vector);
      return curvature + anchor_curvatures_.cwiseProduct(vector).dot(vector);
    };
  }
  return compute_lasso_step(subproblem, matrix_, settings, thread_pool);
}

}  // namespace gradfit::solver
