#include <Eigen/Eigenvalues>
#include <algorithm>
#include <cmath>
#include <ranges>

#include "design/factors/bases.hpp"
#include "design/factors/natural_spline.hpp"

namespace gradfit::design {
namespace {

/// Returns the entries of `sample` and its extremes, with row counts that represent all rows.
std::vector<ValueSample::Entry> list_weighted_values(const ValueSample& sample) {
  std::vector entries = sample.entries;
  for (ValueSample::Entry& entry : entries)
    entry.row_count = std::ldexp(entry.row_count, static_cast<int>(sample.halving_count));
  if (entries.front().value > sample.low) entries.insert(entries.begin(), {sample.low, 1});
  if (entries.back().value < sample.high) entries.push_back({sample.high, 1});
  return entries;
}

std::size_t choose_knot_count(double row_count) {
  // mgcv's default of 10 limits the accuracy from a few hundred rows on. The maximum resolves what
  // its thin plate basis of 20 functions does. The cost of a Hessian is quadratic in the count.
  constexpr double min_count = 10;
  constexpr double max_count = 24;
  constexpr double rows_per_knot = 20;
  return static_cast<std::size_t>(std::clamp(row_count / rows_per_knot, min_count, max_count));
}

double compute_median(Eigen::ArrayXd values) {
  const auto middle = values.begin() + values.size() / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

/// Returns `count` of the values of `entries`, including the first and the last. Their density is
/// about the cube root of that of the values, because quantiles leave too few knots in the tails.
std::vector<double> place_knots(std::span<const ValueSample::Entry> entries, std::size_t count) {
  constexpr std::size_t cells_per_knot = 4;
  constexpr double max_weight = 8;  // So that the gap before an outlier takes few knots.
  // Of the mean weight. The effect of a skewed variable often bends most where the rows are dense.
  constexpr double min_weight_fraction = 0.7;
  const auto last_rank = static_cast<double>(entries.size() - 1);
  const auto cell_count =
      static_cast<Eigen::Index>(std::min(cells_per_knot * (count - 1), entries.size() - 1));
  const auto get_rank = [&](double cell) {
    return static_cast<std::size_t>(std::round(cell * last_rank / static_cast<double>(cell_count)));
  };
  const Eigen::ArrayXd lengths = Eigen::ArrayXd::NullaryExpr(cell_count, [&](Eigen::Index index) {
    const auto cell = static_cast<double>(index);
    return entries[get_rank(cell + 1)].value - entries[get_rank(cell)].value;
  });
  Eigen::ArrayXd weights = (lengths / compute_median(lengths)).pow(2.0 / 3).min(max_weight);
  weights = weights.max(min_weight_fraction * weights.mean());
  std::vector knots{entries.front().value};
  Eigen::Index cell = 0;
  double preceding_weight = 0;
  std::size_t rank = 0;
  for (std::size_t k = 1; k + 1 < count; ++k) {
    const double weight = weights.sum() * static_cast<double>(k) / static_cast<double>(count - 1);
    while (preceding_weight + weights[cell] < weight) preceding_weight += weights[cell++];
    rank = std::clamp(
        get_rank(static_cast<double>(cell) + (weight - preceding_weight) / weights[cell]), rank + 1,
        entries.size() - count + k);
    knots.push_back(entries[rank].value);
  }
  knots.push_back(entries.back().value);
  return knots;
}

}  // namespace

// The Demmler-Reinsch basis of the natural cubic splines: its nonlinear functions are orthogonal
// over the sample, and also under the penalty.
Basis make_smooth_basis(const formula::TransformOptions& options, const ValueSample& sample) {
  const std::vector<ValueSample::Entry> entries = list_weighted_values(sample);
  Eigen::VectorXd weights = Eigen::VectorXd::NullaryExpr(
      std::ssize(entries), [&](Eigen::Index index) { return entries[index].row_count; });
  std::vector<double> knots = place_knots(
      entries, std::min(options.size.value_or(choose_knot_count(weights.sum())), entries.size()));
  weights /= weights.sum();
  const NaturalSplineSpace space(knots);

  // One function for each interior knot, where its second derivative is 1. It is 0 at both ends.
  const Eigen::Index count = space.overlaps.rows();
  Eigen::MatrixXd values = Eigen::MatrixXd::Zero(count + 2, count);
  values.middleRows(1, count) =
      -(-space.differences.middleCols(1, count)).llt().solve(space.overlaps);
  const Basis initial =
      space.make_splines(values, Eigen::MatrixXd::Identity(count, count)).make_basis();

  Eigen::MatrixXd functions(entries.size(), count);
  Eigen::VectorXd line(functions.rows());
  for (const auto [index, entry] : std::views::enumerate(entries)) {
    functions.row(index) = evaluate_functions(initial, entry.value);
    line[index] = (entry.value - sample.low) / initial.scale;
  }
  // The linear function has a variance of 1, so that a product of factors has no units.
  Eigen::VectorXd knot_line =
      (Eigen::Map<Eigen::ArrayXd>(knots.data(), count + 2) - sample.low) / initial.scale -
      weights.dot(line);
  line.array() -= weights.dot(line);
  const double deviation = std::sqrt(weights.dot(line.cwiseAbs2()));
  line /= deviation;
  knot_line /= deviation;
  const Eigen::RowVectorXd means = weights.transpose() * functions;
  const Eigen::RowVectorXd slopes = weights.cwiseProduct(line).transpose() * functions;
  functions = (functions - line * slopes).rowwise() - means;
  values = (values - knot_line * slopes).rowwise() - means;
  functions = weights.cwiseSqrt().asDiagonal() * functions;

  const Eigen::GeneralizedSelfAdjointEigenSolver<Eigen::MatrixXd> solver(
      functions.transpose() * functions, space.overlaps);
  // The smoothest function comes first, and has a variance of 1.
  Eigen::MatrixXd second_derivatives = Eigen::MatrixXd::Zero(count, count + 1);
  second_derivatives.rightCols(count) =
      solver.eigenvectors().rowwise().reverse() / std::sqrt(solver.eigenvalues()[count - 1]);
  values = values * second_derivatives;
  values.col(0) = knot_line;
  return space.make_splines(values, second_derivatives).make_basis();
}

}  // namespace gradfit::design
