#include <cmath>
#include <ranges>

#include "core/fail.hpp"
#include "design/factors/bases.hpp"
#include "design/factors/piece_table.hpp"

namespace gradfit::design {
namespace {

/// The distinct values as (x − `mean`) / `scale`, which lies in [−1, 1], and their row counts.
struct CenteredSample {
  explicit CenteredSample(const ValueSample& sample)
      : scale(sample.high - sample.low), values(sample.entries.size()), row_counts(values.size()) {
    for (const auto [index, entry] : std::views::enumerate(sample.entries)) {
      values[index] = entry.value;
      row_counts[index] = entry.row_count;
    }
    mean = sample.low + ((values - sample.low) * (row_counts / row_counts.sum())).sum();
    values = (values - mean) / scale;
  }

  double scale;
  double mean = 0;
  Eigen::ArrayXd values;
  Eigen::ArrayXd row_counts;
};

Basis make_single_piece_basis(const Eigen::MatrixXd& powers, double origin, double scale) {
  return {static_cast<std::size_t>(powers.cols()),
          scale,
          {},
          {make_basis_piece(powers, origin, 0, powers.cols())}};
}

}  // namespace

Basis make_polynomial_basis(const formula::TransformOptions& options, const ValueSample& sample) {
  const auto degree = static_cast<Eigen::Index>(options.degree.value_or(1));
  Eigen::MatrixXd powers = Eigen::MatrixXd::Identity(degree + 1, degree + 1);
  if (options.is_raw) return make_single_piece_basis(powers.rightCols(degree), 0, 1);
  if (degree >= std::ssize(sample.entries))
    fail("it has only {} distinct training values; use a degree below that", sample.entries.size());

  // Stieltjes' three-term recurrence, applied both to the values and to the coefficients.
  const CenteredSample points(sample);
  double norm = std::sqrt(points.row_counts.sum());
  Eigen::ArrayXd previous = Eigen::ArrayXd::Zero(points.values.size());
  Eigen::ArrayXd current = previous + 1 / norm;
  powers.setZero();
  powers(0, 0) = 1 / norm;
  for (Eigen::Index k = 1; k <= degree; ++k) {
    const double center = (points.row_counts * points.values * current.square()).sum();
    previous = (points.values - center) * current - norm * previous;
    powers.col(k).tail(degree) = powers.col(k - 1).head(degree);
    powers.col(k) -= center * powers.col(k - 1);
    if (k > 1) powers.col(k) -= norm * powers.col(k - 2);
    norm = std::sqrt((points.row_counts * previous.square()).sum());
    previous /= norm;
    powers.col(k) /= norm;
    previous.swap(current);
  }
  return make_single_piece_basis(powers.rightCols(degree), points.mean, points.scale);
}

Basis make_scaling_basis(formula::Transform transform, const ValueSample& sample) {
  const CenteredSample points(sample);
  const double divisor = points.row_counts.sum() - (transform == formula::Transform::scale ? 1 : 0);
  const double deviation =
      points.scale * std::sqrt((points.row_counts * points.values.square()).sum() / divisor);
  return make_single_piece_basis(Eigen::Vector2d(0, 1), points.mean,
                                 transform == formula::Transform::center ? 1 : deviation);
}

}  // namespace gradfit::design
