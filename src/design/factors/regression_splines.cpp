#include <Eigen/Cholesky>
#include <algorithm>

#include "core/fail.hpp"
#include "design/factors/bases.hpp"
#include "design/factors/natural_spline.hpp"

namespace gradfit::design {
namespace {

/// Returns the two boundary knots with the interior ones between them, which may repeat. A spline
/// without interior knots has `min_size` functions.
std::vector<double> choose_knots(const formula::TransformOptions& options,
                                 const ValueSample& sample, std::size_t min_size,
                                 bool counts_rows) {
  const double low = options.lower_bound.value_or(sample.low);
  const double high = options.upper_bound.value_or(sample.high);
  if (low >= high)
    fail("its lower bound, {}, is not below its upper bound, {}; correct one", low, high);
  const std::size_t size =
      options.size.value_or(min_size + (options.knots ? options.knots->size() : 0));
  if (size < std::max(1UZ, min_size)) fail("df must be at least {}", std::max(1UZ, min_size));
  std::vector<double> knots =
      options.knots ? *options.knots
                    : sample.compute_quantiles(size - min_size, low, high, counts_rows);
  if (options.knots && knots.size() != size - min_size)
    fail("these knots give df={}; drop df or the knots", min_size + knots.size());
  for (const double knot : knots) {
    if (knot < low || knot > high)
      fail("the knot {} is outside the range {} to {}; remove it, or widen the bounds", knot, low,
           high);
  }
  knots.insert(knots.begin(), low);
  knots.push_back(high);
  return knots;
}

std::vector<double> remove_repeated_knots(std::vector<double> knots) {
  knots.erase(std::ranges::unique(knots).begin(), knots.end());
  return knots;
}

/// Returns the B-splines of `degree` on the interval from `knots[index]` to the next knot, by the
/// Cox-de Boor recursion on their coefficients.
Eigen::MatrixXd compute_b_spline_piece(std::span<const double> knots, Eigen::Index index,
                                       Eigen::Index degree, double scale) {
  Eigen::MatrixXd powers = Eigen::MatrixXd::Zero(degree + 1, std::ssize(knots) - degree - 1);
  powers(0, index) = 1;
  for (Eigen::Index order = 1; order <= degree; ++order) {
    // Function j passes the fraction 1 − w of itself to function j − 1, where w is linear in x.
    for (Eigen::Index j = index - order + 1; j <= index; ++j) {
      const double length = knots[j + order] - knots[j];
      Eigen::VectorXd retained = (knots[index] - knots[j]) / length * powers.col(j);
      retained.tail(degree) += scale / length * powers.col(j).head(degree);
      powers.col(j - 1) += powers.col(j) - retained;
      powers.col(j) = retained;
    }
  }
  return powers;
}

}  // namespace

Basis make_b_spline_basis(const formula::TransformOptions& options, const ValueSample& sample) {
  const std::size_t degree = options.degree.value_or(3);
  PieceTable table(
      choose_knots(options, sample, degree + (options.includes_intercept ? 1 : 0), true));
  // Tied values can put a quantile on the lower boundary. The function that R and patsy drop is
  // then one that is always 0.
  const bool keeps_first_function = options.includes_intercept || table.knots[1] == table.knots[0];
  std::vector knots(degree, table.knots.front());
  table.knots.insert(table.knots.end(), degree, table.knots.back());
  for (const double knot : table.knots) {
    // Beyond this multiplicity, a function would be always 0.
    if (knots.size() <= degree || knots[knots.size() - degree - 1] != knot) knots.push_back(knot);
  }
  table.knots = remove_repeated_knots(table.knots);
  for (Eigen::Index index = 0; index + 1 < std::ssize(knots); ++index) {
    if (knots[index] < knots[index + 1])
      table.pieces.push_back(
          compute_b_spline_piece(knots, index, static_cast<Eigen::Index>(degree), table.scale));
  }
  if (!keeps_first_function) table.drop_first_function();
  if (table.pieces[0].cols() == 0) fail("its knots all lie on a boundary; raise the degree");
  return table.make_basis();
}

Basis make_natural_spline_basis(formula::Transform transform,
                                const formula::TransformOptions& options,
                                const ValueSample& sample) {
  const bool counts_rows = transform == formula::Transform::natural_spline;
  const bool has_constant = counts_rows ? options.includes_intercept : !options.is_centered;
  const NaturalSplineSpace space(
      remove_repeated_knots(choose_knots(options, sample, has_constant ? 2 : 1, counts_rows)));
  const Eigen::Index knot_count = space.differences.cols();
  PieceTable table = space.make_splines(Eigen::MatrixXd::Identity(knot_count, knot_count),
                                        space.overlaps.llt().solve(space.differences));
  if (!has_constant) table.drop_first_function();
  if (options.is_centered) table.center_functions(sample);
  return table.make_basis();
}

}  // namespace gradfit::design
