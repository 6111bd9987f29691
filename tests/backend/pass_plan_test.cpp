// Passes over wide rows, which threads divide by columns, against sums over single entries.

#include "reduction/pass_plan.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <string>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "core/random.hpp"
#include "reduction/operations/hessian_product.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/resident_dataset.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

/// Returns the gradient, the diagonal and a Hessian product at `point`, one after another.
std::vector<double> run_wide_passes(const Data& data, const EvaluationPoint& point,
                                    std::size_t thread_count) {
  ThreadPool thread_pool(thread_count);
  ResidentDataset dataset(data, get_cpu_backend(), thread_pool, point.scaling->output_count);
  LossEvaluation::Result sums = dataset.reduce(
      LossEvaluation{.point = point, .gradient = GradientKind::plain, .computes_diagonal = true});
  sums.gradient.append_range(sums.diagonal);
  sums.gradient.append_range(dataset.reduce(HessianProduct{point, point.theta}).products);
  return sums.gradient;
}

/// Returns what `run_wide_passes` should. One output means the squared loss, and more softmax.
std::vector<double> sum_wide_entries(const Data& data, const EvaluationPoint& point) {
  const ColumnScaling& scaling = *point.scaling;
  const std::size_t output_count = scaling.output_count;
  const std::size_t size = point.theta.size();
  std::vector<double> sums(3 * size);
  RowReader reader(data.x);
  for (std::size_t i = 0; i < data.x.rows; ++i) {
    const Row row = reader[i];
    const auto for_each_term = [&](const auto& visit) {
      for (std::size_t entry = 0; entry <= row.values.size(); ++entry) {
        const bool is_intercept = entry == row.values.size();
        const std::size_t j = is_intercept ? data.x.columns : row.get_column(entry);
        const double z =
            is_intercept ? 1 : (row.values[entry] - scaling.shift[j]) * scaling.scale[j];
        for (std::size_t k = 0; k < output_count; ++k) visit(z, k, j * output_count + k);
      }
    };
    std::vector<double> margins(output_count);
    for_each_term(
        [&](double z, std::size_t k, std::size_t index) { margins[k] += z * point.theta[index]; });
    std::vector derivatives(output_count, 2 * (margins[0] - data.y[i]));
    std::vector curvatures(output_count, 2.0);
    std::vector factors(output_count, 2 * margins[0]);
    double total = 0;
    double weighted_total = 0;
    for (const double margin : margins) {
      total += std::exp(margin);
      weighted_total += std::exp(margin) * margin;
    }
    for (std::size_t k = 0; k < output_count && output_count > 1; ++k) {
      const double probability = std::exp(margins[k]) / total;
      derivatives[k] = probability - (get_class_index(data, i) == k ? 1 : 0);
      curvatures[k] = probability * (1 - probability);
      factors[k] = probability * (margins[k] - weighted_total / total);
    }
    for_each_term([&](double z, std::size_t k, std::size_t index) {
      sums[index] += scaling.weight_scale * derivatives[k] * z;
      sums[size + index] += scaling.weight_scale * curvatures[k] * z * z;
      sums[2 * size + index] += scaling.weight_scale * factors[k] * z;
    });
  }
  return sums;
}

void check_wide_passes(const Data& data, std::size_t output_count) {
  Random random(1);
  ColumnScaling scaling{{}, {}, 0, 1 / static_cast<double>(data.x.rows), output_count};
  for (std::size_t j = 0; j < data.x.columns; ++j) {
    scaling.shift.push_back(data.x.is_sparse() ? 0 : random.draw_uniform());
    scaling.scale.push_back(0.1 * random.draw_uniform());
  }
  scaling.scale.push_back(1);
  std::vector<double> theta(scaling.get_parameter_count());
  for (double& value : theta) value = 0.02 * random.draw_normal();
  const EvaluationPoint point{{output_count > 1 ? Loss::logistic : Loss::squared}, &scaling, theta};

  // Only the kernels that divide the columns have tiles of all the rows.
  ThreadPool thread_pool(1);
  const Batch batch{data, compute_shape(data, output_count), get_cpu_backend(), thread_pool};
  const PassPlan plan(batch, {{}, output_count}, batch.estimate_pass(), theta.size());
  ASSERT_EQ(plan.make_kernels()->get_rows_per_tile(), round_up(data.x.rows, cache_line_doubles));

  const std::vector<double> serial_sums = run_wide_passes(data, point, 1);
  EXPECT_LT(compute_max_difference(serial_sums, sum_wide_entries(data, point)), 1e-12);
  EXPECT_TRUE(run_wide_passes(data, point, 9) == serial_sums);
}

TEST(PassPlan, DenseColumnSlicesMatchReferenceForAnyThreadCount) {
  constexpr std::size_t row_count = 21;
  constexpr std::size_t column_count = 150'003;
  Random random(0);
  std::vector<float> values(row_count * column_count);
  for (float& value : values) value = static_cast<float>(random.draw_uniform());
  std::vector<double> y(row_count);
  for (double& label : y) label = static_cast<double>(random.draw_index(3));
  check_wide_passes({Matrix::row_major(values.data(), row_count, column_count), y}, 3);
  check_wide_passes({Matrix::column_major(values.data(), row_count, column_count), y}, 1);
}

TEST(PassPlan, SparseColumnSlicesMatchReferenceForAnyThreadCount) {
  const WordCountData documents(5003, 450'000, 3);
  for (const std::size_t output_count : {1, 3}) check_wide_passes(documents.data(), output_count);
}

}  // namespace
}  // namespace gradfit::test
