#include "solver/categories/level_null_space.hpp"

#include <Eigen/SparseCholesky>
#include <algorithm>
#include <memory>
#include <numeric>
#include <ranges>
#include <utility>

#include "core/random.hpp"
#include "solver/categories/level_system.hpp"
#include "solver/newton/jacobi_preconditioner.hpp"

namespace gradfit::solver {
namespace {

/// The connected components of the levels of two categories that contain no fixed level.
struct PairComponents {
  PairComponents(const GroupedHessian& hessian, std::size_t first, std::size_t second,
                 const Vector& scale)
      : first(first), second(second) {
    const std::array ranges{hessian.categories[first], hessian.categories[second]};
    // A disjoint-set forest with path halving.
    std::vector<std::int32_t> parents(ranges[0].count + ranges[1].count);
    std::ranges::iota(parents, 0);
    const auto find_root = [&](std::size_t vertex) {
      while (std::cmp_not_equal(parents[vertex], vertex))
        vertex = parents[vertex] = parents[parents[vertex]];
      return static_cast<std::int32_t>(vertex);
    };
    std::size_t tree_count = parents.size();
    for (const Cell& cell : hessian.get_cells(first, second)) {
      const auto [low, high] =
          std::minmax({find_root(cell.row), find_root(ranges[0].count + cell.column)});
      parents[low] = high;
      if (low != high && --tree_count == 1) break;
    }
    const auto get_parameter = [&](std::size_t vertex) {
      return static_cast<Index>(vertex < ranges[0].count
                                    ? ranges[0].first + vertex
                                    : ranges[1].first + vertex - ranges[0].count);
    };
    constexpr int unnumbered = -1;
    constexpr int fixed = -2;
    std::vector<int> numbers(parents.size(), unnumbered);
    for (std::size_t vertex = 0; vertex < parents.size(); ++vertex) {
      if (scale[get_parameter(vertex)] == 0) numbers[find_root(vertex)] = fixed;
    }
    for (std::size_t vertex = 0; vertex < parents.size(); ++vertex) {
      int& number = numbers[find_root(vertex)];
      if (number == unnumbered) number = count++;
      if (number != fixed)
        entries.emplace_back(get_parameter(vertex), number, vertex < ranges[0].count ? 1 : -1);
    }
  }

  std::size_t first;
  std::size_t second;
  int count = 0;
  std::vector<Eigen::Triplet<double>> entries;  ///< Of one null vector per component.
};

/// Returns independent null vectors in original units. Those of the pairs of categories in a
/// spanning tree are independent, and Prim's algorithm finds the tree that has the most.
Eigen::SparseMatrix<double> find_component_vectors(const GroupedHessian& hessian,
                                                   const Vector& scale) {
  std::vector<PairComponents> pairs;
  for (std::size_t second = 1; second < hessian.categories.size(); ++second) {
    for (std::size_t first = 0; first < second; ++first)
      pairs.emplace_back(hessian, first, second, scale);
  }
  std::vector<bool> is_in_tree(hessian.categories.size());
  is_in_tree[0] = true;
  std::vector<Eigen::Triplet<double>> entries;
  int count = 0;
  for (std::size_t size = 1; size < is_in_tree.size(); ++size) {
    const PairComponents& best = *std::ranges::max_element(pairs, {}, [&](const auto& pair) {
      return is_in_tree[pair.first] != is_in_tree[pair.second] ? pair.count : -1;
    });
    is_in_tree[best.first] = is_in_tree[best.second] = true;
    for (const auto& entry : best.entries)
      entries.emplace_back(entry.row(), count + entry.col(), entry.value());
    count += best.count;
  }
  Eigen::SparseMatrix<double> vectors(scale.size(), count);
  if (count > 0) vectors.setFromTriplets(entries.begin(), entries.end());
  return vectors;
}

/// Replaces `probe`, which has the remaining levels, with its component in the null space of
/// `system`, to about the root of `tolerance`. Returns that null vector in scaled units.
Vector project_probe(const GroupedHessian& hessian, LevelSystem& system, double tolerance,
                     LevelMatrix& probe) {
  LevelMatrix product(probe.rows(), 1);
  system.multiply(probe.data(), 1, product.data());
  product.col(0) -= system.ridge.cwiseProduct(probe.col(0));
  probe -= system.solve(product, Vector::Constant(1, tolerance * system.remaining_diagonal.sum()));
  LevelMatrix eliminated = LevelMatrix::Zero(system.inverse_pivots.size(), 1);
  system.back_substitute(probe, eliminated);
  Vector vector = Vector::Zero(hessian.dense_indices.back() + 1);
  hessian.eliminated.scatter(eliminated, hessian.eliminated.inverse_scale, vector);
  hessian.remaining.scatter(probe, hessian.remaining.inverse_scale, vector);
  return vector;
}

}  // namespace

LevelNullSpace::LevelNullSpace(const GroupedHessian& hessian, LevelSystem& system,
                               const Vector& l2_weights)
    : probed_vectors(hessian.dense_indices.back() + 1, 0) {
  if (hessian.categories.size() == 1) return;
  Vector scale = Vector::Zero(probed_vectors.rows());
  for (const GroupedHessian::Levels* levels : {&hessian.eliminated, &hessian.remaining})
    levels->scatter(levels->scale, Vector::Ones(levels->scale.size()), scale);
  if (l2_weights.size() > 0) scale = (l2_weights.array() > 0).select(0, scale);
  const auto vectors =
      std::make_shared<const Eigen::SparseMatrix<double>>(find_component_vectors(hessian, scale));
  component_count = vectors->cols();
  if (component_count > 0) {
    is_in_component.resize(scale.size());
    for (const int row : std::span(vectors->innerIndexPtr(), vectors->nonZeros()))
      is_in_component[row] = true;
    const auto gram = std::make_shared<const Eigen::SimplicialLDLT<Eigen::SparseMatrix<double>>>(
        vectors->transpose() * *vectors);
    remove_components = [vectors, gram, scale](Eigen::Ref<Vector> theta) {
      const Vector lengths = gram->solve(vectors->transpose() * scale.cwiseProduct(theta));
      theta -= (*vectors * lengths).cwiseProduct(invert_or_zero(scale));
    };
  }

  // Tables whose levels are nearly as many as their rows can have thousands.
  constexpr Index max_probe_count = 32;
  // A null direction keeps a standard normal length, and the error of a solve is far below this.
  constexpr double min_length = 1e-4;
  Random random(0);
  while (hessian.categories.size() > 2) {
    LevelMatrix probe = hessian.remaining.scale.unaryExpr(
        [&](double level_scale) { return level_scale != 0 ? random.draw_normal() : 0; });
    Vector vector;
    // The second solve, which is nearly to rounding error, is needed only for a likely null vector.
    for (const double tolerance : {1e-14, 1e-24}) {
      vector = project_probe(hessian, system, tolerance, probe);
      if (remove_components) remove_components(vector);
      for (const auto known : probed_vectors.colwise())
        vector -= known * known.cwiseProduct(scale).dot(vector.cwiseProduct(scale));
      if (!(vector.cwiseProduct(scale).norm() > min_length)) return;
    }
    is_complete = probed_vectors.cols() < max_probe_count;
    if (!is_complete) return;
    probed_vectors.conservativeResize(Eigen::NoChange, probed_vectors.cols() + 1);
    probed_vectors.rightCols(1) = vector / vector.cwiseProduct(scale).norm();
  }
}

Collinearity LevelNullSpace::find_collinearity(const Parameterization& parameterization,
                                               const DenseMatrix& other_vectors,
                                               const Vector& theta) const {
  DenseMatrix vectors(theta.size(), probed_vectors.cols() + other_vectors.cols());
  if (probed_vectors.cols() > 0) vectors.leftCols(probed_vectors.cols()) = probed_vectors;
  if (other_vectors.cols() > 0) vectors.rightCols(other_vectors.cols()) = other_vectors;
  Vector projected_theta = theta;
  if (remove_components) {
    remove_components(projected_theta);
    for (Index k = 0; k < vectors.cols(); ++k) remove_components(vectors.col(k));
  }
  Collinearity result;
  if (vectors.cols() > 0)
    result = project_to_least_norm(parameterization, std::move(vectors), projected_theta);
  if (component_count > 0) {
    if (result.feature_indices.empty()) result.least_norm_theta = std::move(projected_theta);
    std::vector<bool> is_collinear = is_in_component;
    for (const std::size_t j : std::exchange(result.feature_indices, {})) is_collinear[j] = true;
    for (std::size_t j = 0; j < is_collinear.size(); ++j) {
      if (is_collinear[j]) result.feature_indices.push_back(j);
    }
    result.redundant_count = result.redundant_count.value_or(0) + component_count;
  }
  if (!is_complete) result.redundant_count.reset();
  return result;
}

}  // namespace gradfit::solver
