#include "reduction/compensated_gradient.hpp"

#include <cmath>
#include <vector>

#include "core/compensated.hpp"

namespace gradfit {

LossEvaluation::Result compute_compensated_gradient(const Data& data, RowRange rows,
                                                    const EvaluationPoint& point) {
  const ColumnScaling& scaling = *point.scaling;
  const std::size_t intercept_index = scaling.get_feature_count();
  std::vector<double> coefficients(scaling.get_column_count());
  for (std::size_t j = 0; j < point.theta.size(); ++j)
    coefficients[j] = point.theta[j] * scaling.scale[j] + scaling.get_fixed_coefficient(j);
  std::vector<CompensatedSum> gradient(scaling.get_parameter_count());
  std::vector<CompensatedSum> shifted;
  RowReader reader(data.x);
  LossEvaluation::Result result;
  for (std::size_t index = rows.first; index < rows.last; ++index) {
    const double weight = get_weight(data, index);
    if (weight == 0) continue;
    const Row row = reader[index];
    shifted.resize(row.values.size());
    CompensatedSum residual = subtract_exactly(scaling.target_shift, data.y[index]);
    residual.add(coefficients[intercept_index]);
    residual.add(get_offset(data, index));
    for (std::size_t k = 0; k < shifted.size(); ++k) {
      const std::size_t j = row.get_column(k);
      shifted[k] = subtract_exactly(row.values[k], scaling.shift[j]);
      residual.add_product(shifted[k], coefficients[j]);
    }
    residual = residual.to_normalized();
    const double scaled_weight = weight * scaling.weight_scale;
    result.loss += scaled_weight * residual.high * residual.high;

    // Includes the rounding error of the scaled weight, which would otherwise reweight the rows.
    CompensatedSum derivative;
    derivative.add_product(residual, 2 * scaled_weight);
    derivative.low += 2 * residual.high * std::fma(weight, scaling.weight_scale, -scaled_weight);
    for (std::size_t k = 0; k < shifted.size(); ++k) {
      CompensatedSum& sum = gradient[row.get_column(k)];
      sum.add_product(shifted[k], derivative.high);
      sum.low += shifted[k].high * derivative.low;
    }
    gradient[intercept_index].add_product(derivative, 1);
  }
  result.gradient.resize(gradient.size());
  result.gradient_low.resize(gradient.size());
  for (std::size_t j = 0; j < gradient.size(); ++j) {
    result.gradient[j] = gradient[j].high * scaling.scale[j];
    result.gradient_low[j] = gradient[j].low * scaling.scale[j];
  }
  return result;
}

}  // namespace gradfit
