#include "support/optimality.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include "core/random.hpp"
#include "core/rows.hpp"

namespace gradfit::test {
namespace {

using Real = long double;

/// Returns the derivative of the loss of `row` with respect to each of its margins.
std::vector<Real> compute_loss_derivatives(Row row, double y, const Model& model) {
  std::vector<Real> margins;
  for (const Equation& equation : model.equations()) {
    Real margin = Real{equation.intercept} + equation.intercept_remainder.value_or(0);
    for (std::size_t entry = 0; entry < row.values.size(); ++entry)
      margin += Real{row.values[entry]} * equation.coefficients[row.get_column(entry)];
    margins.push_back(margin);
  }
  if (!model.is_classifier()) return {2 * (margins[0] - y)};
  if (margins.size() == 1) return {1 / (1 + std::exp(-margins[0])) - y};
  const Real max_margin = std::ranges::max(margins);
  Real total = 0;
  for (Real& margin : margins) total += margin = std::exp(margin - max_margin);
  for (Real& margin : margins) margin /= total;
  margins[static_cast<std::size_t>(y)] -= 1;
  return margins;
}

/// Returns, for each column, the weighted mean of `term(i)` × value^`power` over the rows i, where
/// `power` is 1 or 2. Entry 0 is for the intercept.
template <class Term>
std::vector<Real> compute_column_means(const Data& data, int power, const Term& term) {
  std::vector<Real> sums(data.x.columns + 1);
  Real total_weight = 0;
  RowReader reader(data.x);
  for (std::size_t i = 0; i < data.y.size(); ++i) {
    const Row row = reader[i];
    const Real factor = get_weight(data, i) * term(i);
    total_weight += get_weight(data, i);
    sums[0] += factor;
    for (std::size_t entry = 0; entry < row.values.size(); ++entry) {
      const Real x = row.values[entry];
      sums[row.get_column(entry) + 1] += factor * (power == 2 ? x * x : x);
    }
  }
  for (Real& sum : sums) sum /= total_weight;
  return sums;
}

}  // namespace

std::vector<std::vector<double>> compute_loss_gradients(const Data& data, const Model& model) {
  RowReader reader(data.x);
  std::vector<std::vector<Real>> derivatives;
  derivatives.reserve(data.y.size());
  for (std::size_t i = 0; i < data.y.size(); ++i)
    derivatives.push_back(compute_loss_derivatives(reader[i], data.y[i], model));
  std::vector<std::vector<double>> gradients;
  for (std::size_t k = 0; k < model.equations().size(); ++k) {
    const auto means =
        compute_column_means(data, 1, [&](std::size_t i) { return derivatives[i][k]; });
    gradients.emplace_back(means.begin(), means.end());
  }
  return gradients;
}

double compute_max_kkt_violation(const Data& data, const Model& model) {
  const auto constant_one = [](std::size_t /*row*/) { return Real{1}; };
  const std::vector<Real> means = compute_column_means(data, 1, constant_one);
  const std::vector<Real> mean_squares = compute_column_means(data, 2, constant_one);
  const auto gradients = compute_loss_gradients(data, model);
  const Options& options = model.options;
  Real max_violation = 0;
  for (std::size_t k = 0; k < gradients.size(); ++k) {
    const Real intercept_gradient = options.intercept == true ? gradients[k][0] : 0;
    max_violation = std::max(max_violation, std::abs(intercept_gradient));
    for (std::size_t j = 1; j < means.size(); ++j) {
      const Real standard_deviation = std::sqrt(mean_squares[j] - means[j] * means[j]);
      if (!(standard_deviation > 0)) continue;
      const Real penalty_scale = options.standardize == true ? standard_deviation : 1;
      const Real theta = model.equations()[k].coefficients[j - 1];
      const Real l1 = options.l1.value_or(0) * penalty_scale;
      const Real smooth_gradient = gradients[k][j] - means[j] * intercept_gradient +
                                   options.l2.value_or(0) * penalty_scale * penalty_scale * theta;
      const Real subgradient = theta != 0 ? smooth_gradient + std::copysign(l1, theta)
                                          : smooth_gradient - std::clamp(smooth_gradient, -l1, l1);
      max_violation = std::max(max_violation, std::abs(subgradient) / standard_deviation);
    }
  }
  return static_cast<double>(max_violation);
}

std::size_t count_zeros(const Model& model) {
  std::size_t zero_count = 0;
  for (const Equation& equation : model.equations())
    zero_count += std::ranges::count(equation.coefficients, 0.0);
  return zero_count;
}

TestRows make_correlated_rows(std::size_t row_count, std::size_t column_count,
                              std::size_t class_count, std::uint64_t seed) {
  TestRows result = TestRows::make_synthetic("linear", row_count, column_count, seed);
  Random random(seed + 1);
  for (std::size_t i = 0; i < row_count && class_count > 0; ++i) {
    std::vector<double> scores;
    scores.reserve(class_count);
    for (std::size_t k = 0; k < class_count; ++k)
      scores.push_back(result.at(i, k % column_count) - std::log(-std::log(random.draw_uniform())));
    result.y[i] = static_cast<double>(std::ranges::max_element(scores) - scores.begin());
  }
  return result;
}

WordCountData::WordCountData(std::size_t row_count, std::size_t vocabulary_size,
                             std::size_t class_count)
    : column_count(vocabulary_size) {
  Random random(0);
  for (std::size_t i = 0; i < row_count; ++i) {
    const std::size_t topic = random.draw_index(class_count);
    const std::size_t length = i % 40 == 0 ? 3000 : 20;
    std::map<std::int32_t, double> counts;
    for (std::size_t k = 0; k < length; ++k) {
      const auto word = static_cast<std::size_t>(std::pow(vocabulary_size, random.draw_uniform()));
      const std::size_t shift = k % 8 == 0 ? 7 * topic : 0;
      counts[static_cast<std::int32_t>((word + shift) % vocabulary_size)] += 1;
    }
    for (const auto& [word, count] : counts) {
      column_indices.push_back(word);
      values.push_back(count);
    }
    row_offsets.push_back(static_cast<std::int32_t>(values.size()));
    y.push_back(static_cast<double>(topic));
  }
}

}  // namespace gradfit::test
