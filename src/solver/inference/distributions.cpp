#include "solver/inference/distributions.hpp"

#include <cmath>
#include <numbers>
#include <unsupported/Eigen/SpecialFunctions>

namespace gradfit::solver {

double StudentT::compute_two_sided_p_value(double t) const {
  // From this many degrees of freedom, the incomplete beta function loses digits, and the normal
  // approximation with one correction term is as accurate.
  constexpr double normal_approximation_threshold = 1e7;
  if (!std::isfinite(t)) return 0;
  if (degrees_of_freedom < normal_approximation_threshold)
    return Eigen::numext::betainc(degrees_of_freedom / 2, 0.5,
                                  degrees_of_freedom / (degrees_of_freedom + t * t));
  const double z = std::abs(t) * (1 - 1 / (4 * degrees_of_freedom)) /
                   std::sqrt(1 + t * t / (2 * degrees_of_freedom));
  return std::erfc(z / std::numbers::sqrt2);
}

double StudentT::compute_critical_value(double probability) const {
  double low = 0;
  double high = 1;
  while (compute_two_sided_p_value(high) > probability) high *= 2;
  for (double middle = high / 2; low < middle && middle < high; middle = (low + high) / 2)
    (compute_two_sided_p_value(middle) > probability ? low : high) = middle;
  return high;
}

}  // namespace gradfit::solver
