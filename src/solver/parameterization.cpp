#include "solver/parameterization.hpp"

#include <algorithm>
#include <cmath>

#include "core/compensated.hpp"

namespace gradfit::solver {
namespace {

bool is_constant(const ColumnSummary& column) {
  // Allows two rounding errors, as between 0.3 and 0.1 + 0.2.
  return column.max_abs_deviation <= 2 * machine_epsilon * std::abs(column.approximate_median);
}

/// The factor that converts a column's coefficient to the one that is penalized: its standard
/// deviation if it is standardized, otherwise 1.
double get_penalty_unit(const ColumnSummary& column, const ObjectiveSpec& spec) {
  return spec.standardizes && !column.is_indicator && !is_constant(column) &&
                 column.standard_deviation > 0
             ? column.standard_deviation
             : 1;
}

ColumnScaling make_identity_scaling(std::size_t feature_count, const ObjectiveSpec& spec) {
  ColumnScaling scaling{std::vector(feature_count, 0.0), std::vector(feature_count + 1, 1.0)};
  scaling.scale.back() = spec.has_intercept ? 1 : 0;
  return scaling;
}

}  // namespace

Parameterization make_parameterization(ColumnScaling scaling,
                                       std::span<const ColumnSummary> columns,
                                       const ObjectiveSpec& spec) {
  const Index column_count = std::ssize(scaling.scale);
  const Vector ones = Vector::Constant(column_count, scaling.scale.back());
  Parameterization result{{}, Vector::Zero(column_count), {}, {}, ones, ones, ones, ones};
  for (Index j = 0; j + 1 < column_count; ++j) {
    const ColumnSummary& column = columns[j];
    const double scale = scaling.scale[j];
    const double deviation = column.standard_deviation * scale;
    result.penalty_scale[j] = get_penalty_unit(column, spec) * std::sqrt(column.l2_factor) * scale;
    result.max_abs[j] =
        (column.max_abs_deviation + std::abs(column.approximate_median - scaling.shift[j])) * scale;
    result.density[j] = column.density;
    result.mean[j] = (column.mean - scaling.shift[j]) * scale;
    result.mean_square[j] = deviation * deviation + result.mean[j] * result.mean[j];
  }
  if (!spec.penalty_factors.empty()) {
    result.penalty_factors = Vector::Ones(column_count);
    result.penalty_factors.head(column_count - 1) = as_vector(spec.penalty_factors);
    result.stabilizing_l2 = spec.stabilizing_l2;
  }
  result.set_penalty(spec.penalty);
  result.categories = spec.categories;
  result.scaling = std::move(scaling);
  return result;
}

bool is_uninformative_column(const ColumnSummary& column, const ObjectiveSpec& spec) {
  return is_constant(column) && (spec.has_intercept || column.approximate_median == 0);
}

Parameterization make_equilibrated_parameterization(Dataset& data,
                                                    std::span<const ColumnSummary> columns,
                                                    const ObjectiveSpec& spec) {
  // A shift slows the sparse kernels, and a mean below this many standard deviations costs only a
  // few bits of precision.
  constexpr double max_unshifted_offset = 8;
  const double sqrt_l2 = std::sqrt(spec.penalty.l2);
  ColumnScaling scaling = make_identity_scaling(columns.size(), spec);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const ColumnSummary& column = columns[j];
    if (spec.has_intercept && column.is_stored_in_every_row() &&
        (!data.get_shape().is_sparse ||
         std::abs(column.mean) > max_unshifted_offset * column.standard_deviation)) {
      scaling.shift[j] = column.approximate_median;
    }
    const double magnitude =
        std::max({column.standard_deviation, std::abs(column.mean - scaling.shift[j]),
                  sqrt_l2 * get_penalty_unit(column, spec) *
                      std::sqrt(column.l2_factor * spec.get_penalty_factor(j))});
    scaling.scale[j] =
        is_uninformative_column(column, spec) ? 0 : compute_power_of_two_scale(magnitude);
  }
  if (spec.has_intercept && loss::get_traits(spec.loss).is_residual_based) {
    scaling.target_shift = data.get_target_summary().approximate_median;
  }
  return make_parameterization(std::move(scaling), columns, spec);
}

Parameterization make_first_order_parameterization(std::span<const ColumnSummary> columns,
                                                   const ObjectiveSpec& spec) {
  ColumnScaling scaling = make_identity_scaling(columns.size(), spec);
  for (std::size_t j = 0; j < columns.size() && spec.standardizes; ++j) {
    const ColumnSummary& column = columns[j];
    if (spec.has_intercept && column.is_stored_in_every_row() && !column.is_indicator)
      scaling.shift[j] = column.mean;
    scaling.scale[j] =
        is_uninformative_column(column, spec) ? 0 : 1 / get_penalty_unit(column, spec);
  }
  Parameterization result = make_parameterization(std::move(scaling), columns, spec);
  result.remaining_shift = Vector::Zero(result.mean.size());
  for (Index j = 0; j < std::ssize(columns); ++j) {
    if (!columns[j].is_indicator) result.remaining_shift[j] = result.mean[j];
  }
  return result;
}

Parameterization make_stochastic_parameterization(std::span<const ColumnSummary> columns,
                                                  const ColumnSummary& target, double curvature,
                                                  const ObjectiveSpec& spec) {
  // The largest row norm limits the learning rate of all columns, so rare values and outliers are
  // scaled to at most this.
  constexpr double max_scaled_value = 4;
  const double sqrt_l2 = std::sqrt(spec.penalty.l2 / curvature);
  ColumnScaling scaling = make_identity_scaling(columns.size(), spec);
  for (std::size_t j = 0; j < columns.size(); ++j) {
    const ColumnSummary& column = columns[j];
    if (spec.has_intercept && column.is_stored_in_every_row()) scaling.shift[j] = column.mean;
    const double magnitude = std::max(
        {column.standard_deviation, std::abs(column.mean - scaling.shift[j]),
         (column.max_abs_deviation + std::abs(column.approximate_median - scaling.shift[j])) /
             max_scaled_value,
         sqrt_l2 * get_penalty_unit(column, spec) * std::sqrt(spec.get_penalty_factor(j))});
    scaling.scale[j] = is_uninformative_column(column, spec) ? 0 : 1 / magnitude;
  }
  if (spec.has_intercept && loss::get_traits(spec.loss).is_residual_based)
    scaling.target_shift = target.mean;
  return make_parameterization(std::move(scaling), columns, spec);
}

void Parameterization::set_penalty(Penalty penalty) {
  constexpr double max_l1_weight = 1e200;  // Larger than any gradient, and safe to sum.
  const auto set_weights = [&](const auto& l1_strength, const auto& sqrt_l2_strength) {
    // Multiply by the square root first, because the square of `penalty_scale` can overflow.
    l2 = (sqrt_l2_strength * penalty_scale.array()).abs2();
    l1 = penalty.l1 > 0 ? Vector((l1_strength * penalty_scale.array()).min(max_l1_weight))
                        : Vector();
  };
  if (penalty_factors.size() == 0) return set_weights(penalty.l1, std::sqrt(penalty.l2));
  const auto factors = penalty_factors.array();
  set_weights(penalty.l1 * factors,
              (factors > 0).select(penalty.l2 * factors, stabilizing_l2).sqrt());
  if (l1.isZero(0)) l1 = Vector();
}

void Parameterization::fix_coefficient(std::size_t feature, double coefficient) {
  const auto j = static_cast<Index>(feature);
  if (coefficient != 0) scaling.fixed_coefficients.resize(scaling.get_feature_count());
  if (!scaling.fixed_coefficients.empty()) scaling.fixed_coefficients[feature] = coefficient;
  scaling.scale[feature] = penalty_scale[j] = l2[j] = max_abs[j] = mean[j] = mean_square[j] = 0;
  if (l1.size() > 0) l1[j] = 0;
}

Equations Parameterization::to_original_units(const Vector& theta) const {
  const Index feature_count = std::ssize(scaling.shift);
  const Index output_count = theta.size() / (feature_count + 1);
  Equations equations(output_count);
  for (Index k = 0; k < output_count; ++k) {
    Equation& equation = equations[k];
    equation.coefficients.resize(feature_count);
    CompensatedSum intercept{scaling.target_shift};
    intercept.add(theta[feature_count * output_count + k] * scaling.scale.back());
    double shift_magnitude = 0;
    double margin_magnitude = 0;
    for (Index j = 0; j < feature_count; ++j) {
      const double parameter = theta[j * output_count + k];
      // Adding 0 also turns −0 into 0.
      const double coefficient =
          parameter * scaling.scale[j] +
          (scaling.fixed_coefficients.empty() ? 0 : scaling.fixed_coefficients[j]);
      equation.coefficients[j] = coefficient;
      if (scaling.shift[j] != 0) intercept.add_product(-coefficient, scaling.shift[j]);
      shift_magnitude += std::abs(coefficient * scaling.shift[j]);
      margin_magnitude += std::abs(parameter) * std::sqrt(mean_square[j]);
    }
    intercept = intercept.to_normalized();
    equation.intercept = intercept.high;
    // Above this ratio, predictions without `intercept_remainder` have under 11 correct digits.
    constexpr double max_cancellation = 1e5;
    if (shift_magnitude > max_cancellation * margin_magnitude)
      equation.intercept_remainder = intercept.low;
  }
  return equations;
}

Vector Parameterization::to_scaled_units(const Equations& equations) const {
  const Index feature_count = std::ssize(scaling.shift);
  const Index output_count = std::ssize(equations);
  Vector theta((feature_count + 1) * output_count);
  for (Index k = 0; k < output_count; ++k) {
    const Equation& equation = equations[k];
    CompensatedSum intercept = subtract_exactly(equation.intercept, scaling.target_shift);
    intercept.add(equation.intercept_remainder.value_or(0));
    for (Index j = 0; j < feature_count; ++j) {
      const double coefficient = equation.coefficients[j];
      theta[j * output_count + k] = scaling.scale[j] == 0 ? 0 : coefficient / scaling.scale[j];
      if (scaling.shift[j] != 0) intercept.add_product(coefficient, scaling.shift[j]);
    }
    theta[feature_count * output_count + k] = intercept.to_double() * scaling.scale.back();
  }
  return theta;
}

}  // namespace gradfit::solver
