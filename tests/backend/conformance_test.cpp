// Compares the kernels with naive loops for every loss, storage format, instruction set and back
// end.

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "backend/cpu/cpu_backend.hpp"
#include "backend/device_backend.hpp"
#include "loss/loss.hpp"
#include "reduction/operations/hessian_product.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/operations/max_row_norm.hpp"
#include "reduction/operations/multi_target_gradient.hpp"
#include "reduction/resident_dataset.hpp"
#include "support/opaque_backend.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

using DoubleVector = std::vector<double>;
using Sums = LossEvaluation::Result;

constexpr double loss_parameter = 1.3;  // The loss's epsilon or Tweedie power.
constexpr double l2 = 0.1;

double compute_dot_product(std::span<const double> left, std::span<const double> right) {
  return std::inner_product(left.begin(), left.end(), right.begin(), 0.0);
}

/// A loss and its number of margins per row.
using LossCase = std::pair<Loss, std::size_t>;

/// The loss of one row, and its first and second derivatives with respect to the margins.
struct NaiveDerivatives {
  double value = 0;
  DoubleVector derivatives;
  std::vector<DoubleVector> curvatures;
};

/// A random problem whose features are exactly representable as `float`. The first column is dense
/// with an offset of 1000, and the others contain zeros.
struct Problem {
  Problem(LossCase loss_case, std::size_t row_count, std::size_t column_count, bool is_weighted)
      : loss(loss_case.first), output_count(loss_case.second), rows{column_count, {}, {}} {
    Random random(row_count + column_count);
    const double density = column_count > 100 ? 0.05 : 0.6;
    for (std::size_t i = 0; i < row_count; ++i) {
      for (std::size_t j = 0; j < column_count; ++j) {
        const double value = std::round(64 * random.draw_normal()) / 64;
        rows.x.push_back(j == 0 ? 1000 + value : random.draw_uniform() < density ? value : 0);
      }
      rows.y.push_back(
          loss::get_traits(LossSpec{loss}).is_classification
              ? static_cast<double>(random.draw_index(std::max<std::size_t>(2, output_count)))
          : loss::get_traits(LossSpec{loss}).has_log_link ? std::exp(random.draw_normal() / 2)
                                                          : random.draw_normal());
      if (is_weighted) rows.weights.push_back(i % 5 == 3 ? 0 : 0.5 + random.draw_uniform());
    }
    scaling = {DoubleVector(column_count),
               {},
               loss == Loss::squared ? 0.25 : 0,
               1 / static_cast<double>(row_count),
               output_count};
    scaling.shift[0] = 1000;
    for (std::size_t j = 0; j <= column_count; ++j) {
      scaling.scale.push_back(j == column_count ? 1 : 0.5 + random.draw_uniform());
      for (std::size_t k = 0; k < output_count; ++k) {
        theta.push_back(random.draw_normal() /
                        (loss::get_traits(LossSpec{loss}).has_log_link ? 8 : 2));
        directions.insert(directions.end(), {random.draw_normal(), random.draw_normal()});
      }
    }
  }

  /// Returns the shifted and scaled features of `row`, followed by 1 for the intercept.
  [[nodiscard]] DoubleVector get_scaled_row(std::size_t row) const {
    DoubleVector values(rows.column_count + 1, 1);
    for (std::size_t j = 0; j < rows.column_count; ++j)
      values[j] = (rows.at(row, j) - scaling.shift[j]) * scaling.scale[j];
    return values;
  }
  [[nodiscard]] DoubleVector compute_margins(const DoubleVector& z,
                                             std::span<const double> parameters) const {
    DoubleVector result(output_count);
    for (std::size_t i = 0; i < parameters.size(); ++i)
      result[i % output_count] += z[i / output_count] * parameters[i];
    return result;
  }
  [[nodiscard]] double get_weight(std::size_t row) const {
    return rows.weights.empty() ? 1 : rows.weights[row];
  }
  [[nodiscard]] std::span<const double> get_direction(std::size_t k) const {
    return std::span(directions).subspan(k * theta.size(), theta.size());
  }
  [[nodiscard]] EvaluationPoint get_point() const {
    return {{loss, loss_parameter}, &scaling, theta};
  }

  /// Evaluates the loss directly from its definition, without numerical safeguards.
  [[nodiscard]] NaiveDerivatives compute_derivatives(std::size_t row,
                                                     const DoubleVector& margins) const {
    const double y = rows.y[row] - scaling.target_shift;
    const double margin = margins[0];
    if (loss == Loss::squared) return {(margin - y) * (margin - y), {2 * (margin - y)}, {{2}}};
    if (loss != Loss::logistic) {  // Other tests compare these losses with scikit-learn.
      const auto scalar = loss::compute_derivatives({loss, loss_parameter}, y, margin);
      return {scalar.value, {scalar.derivative}, {{scalar.curvature}}};
    }
    if (output_count == 1) {
      const double p = 1 / (1 + std::exp(-margin));
      return {std::log(1 + std::exp(margin)) - y * margin, {p - y}, {{p * (1 - p)}}};
    }
    double total = 0;
    for (const double class_margin : margins) total += std::exp(class_margin);
    NaiveDerivatives result{std::log(total) - margins[static_cast<std::size_t>(y)], {}, {}};
    for (std::size_t a = 0; a < output_count; ++a) {
      const double p = std::exp(margins[a]) / total;
      result.derivatives.push_back(p - (static_cast<double>(a) == y ? 1 : 0));
      DoubleVector& curvatures = result.curvatures.emplace_back();
      for (std::size_t b = 0; b < output_count; ++b)
        curvatures.push_back(p * ((a == b ? 1 : 0) - std::exp(margins[b]) / total));
    }
    return result;
  }

  Loss loss;
  std::size_t output_count;
  TestRows rows;
  ColumnScaling scaling;
  DoubleVector theta;
  DoubleVector directions;
};

struct NaiveSums : LossEvaluation::Result {
  double max_squared_row_norm = 0;
};

/// Computes the sums over all rows, with both triangles of the Hessian and no Hessian products.
NaiveSums compute_naive_sums(const Problem& problem) {
  const std::size_t size = problem.theta.size();
  const std::size_t output_count = problem.output_count;
  NaiveSums sums;
  sums.curvatures = DoubleVector(output_count);
  sums.gradient = sums.diagonal = sums.first_moments = DoubleVector(size);
  sums.hessian.resize(size * size);
  for (std::size_t row = 0; row < problem.rows.size(); ++row) {
    const DoubleVector z = problem.get_scaled_row(row);
    const double weight = problem.get_weight(row) * problem.scaling.weight_scale;
    const NaiveDerivatives row_terms =
        problem.compute_derivatives(row, problem.compute_margins(z, problem.theta));
    sums.loss += weight * row_terms.value;
    for (std::size_t i = 0; i < size; ++i) {
      const double x = z[i / output_count];
      const DoubleVector& curvatures = row_terms.curvatures[i % output_count];
      if (i < output_count) sums.curvatures[i] += weight * curvatures[i];
      sums.gradient[i] += weight * row_terms.derivatives[i % output_count] * x;
      sums.first_moments[i] += weight * curvatures[i % output_count] * x;
      sums.diagonal[i] += weight * curvatures[i % output_count] * x * x;
      for (std::size_t j = 0; j < size && x != 0; ++j)
        sums.hessian[i * size + j] +=
            weight * curvatures[j % output_count] * x * z[j / output_count];
    }
    DoubleVector margin_changes = problem.compute_margins(z, problem.get_direction(0));
    if (output_count == 1) margin_changes.push_back(0);
    const auto [min_change, max_change] = std::ranges::minmax(margin_changes);
    if (weight > 0)
      sums.max_margin_change.of_weighted_rows =
          std::max(sums.max_margin_change.of_weighted_rows, max_change - min_change);
    sums.max_squared_row_norm =
        std::max(sums.max_squared_row_norm, weight * compute_dot_product(z, z));
    const auto target_index = static_cast<std::size_t>(output_count == 1 ? 0 : problem.rows.y[row]);
    sums.pearson += weight * row_terms.derivatives[target_index] *
                    row_terms.derivatives[target_index] /
                    row_terms.curvatures[target_index][target_index];
  }
  return sums;
}

/// Returns the upper triangle of the Hessian's submatrix at the rows and columns `indices`.
DoubleVector extract_upper_triangle(const Sums& full_sums,
                                    const std::vector<std::size_t>& indices) {
  DoubleVector triangle(indices.size() * indices.size());
  for (std::size_t i = 0; i < indices.size(); ++i) {
    for (std::size_t j = i; j < indices.size(); ++j)
      triangle[i * indices.size() + j] =
          full_sums.hessian[indices[i] * full_sums.gradient.size() + indices[j]];
  }
  return triangle;
}

/// Multiplies the Hessian's submatrix at `indices` by two `directions` of `indices.size()` entries.
HessianProduct::Result compute_naive_products(const Sums& full_sums,
                                              const std::vector<std::size_t>& indices,
                                              std::span<const double> directions) {
  const std::size_t size = indices.size();
  HessianProduct::Result sums;
  sums.products = DoubleVector(2 * size);
  for (std::size_t index = 0; index < 2 * size; ++index) {
    for (std::size_t j = 0; j < size; ++j) {
      sums.products[index] +=
          full_sums.hessian[indices[index % size] * full_sums.gradient.size() + indices[j]] *
          directions[index / size * size + j];
    }
  }
  sums.direction_gram = DoubleVector(4);
  for (const std::size_t index : {0, 1, 3}) {
    sums.direction_gram[index] =
        compute_dot_product(std::span(sums.products).subspan(index / 2 * size, size),
                            directions.subspan(index % 2 * size, size));
  }
  return sums;
}

/// Returns the parameters after one epoch of mini-batch SGD with momentum.
DoubleVector run_naive_epoch(const Problem& problem, const SgdSettings& settings) {
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < problem.rows.size(); ++i) {
    if (problem.get_weight(i) > 0) order.push_back(i);
  }
  Random(0).shuffle(order);
  const std::size_t output_count = problem.output_count;
  DoubleVector theta = problem.theta;
  DoubleVector velocity(theta.size());
  for (std::size_t first = 0, step = 0; first < order.size();
       first += settings.batch_size, ++step) {
    const auto batch =
        std::span(order).subspan(first, std::min(settings.batch_size, order.size() - first));
    DoubleVector gradient(theta.size());
    for (const std::size_t i : batch) {
      const DoubleVector z = problem.get_scaled_row(i);
      const DoubleVector derivatives =
          problem.compute_derivatives(i, problem.compute_margins(z, theta)).derivatives;
      const double row_weight =
          problem.get_weight(i) * problem.scaling.weight_scale / static_cast<double>(batch.size());
      for (std::size_t j = 0; j < theta.size(); ++j)
        gradient[j] += row_weight * derivatives[j % output_count] * z[j / output_count];
    }
    const double rate = static_cast<double>(batch.size()) /
                        static_cast<double>(settings.batch_size) * settings.schedule.rate /
                        (static_cast<double>(step) + settings.schedule.t1);
    for (std::size_t j = 0; j < theta.size(); ++j) {
      velocity[j] = settings.momentum * velocity[j] -
                    rate * (gradient[j] + (j + output_count < theta.size() ? l2 * theta[j] : 0));
      theta[j] += velocity[j];
    }
  }
  return theta;
}

/// Returns every loss with one output, and softmax with class counts that fill, split and overflow
/// the kernels' output groups.
std::vector<LossCase> get_loss_cases() {
  std::vector<LossCase> loss_cases{{Loss::logistic, 3}, {Loss::logistic, 7}, {Loss::logistic, 29}};
  for (const Loss loss : get_all_losses()) loss_cases.emplace_back(loss, 1);
  return loss_cases;
}

/// In place of a Highway target, selects the opaque back end on the best instruction set.
constexpr std::int64_t opaque_target = 0;
/// Selects the CUDA back end, which is emulated except in `gradfit_gpu_tests`.
constexpr std::int64_t cuda_target = -1;

std::vector<std::int64_t> list_targets() {
  std::vector<std::int64_t> targets = hwy::SupportedAndGeneratedTargets();
  targets.insert(targets.end(), {opaque_target, cuda_target});
  return targets;
}

class KernelConformance : public testing::TestWithParam<std::tuple<LossCase, std::int64_t>> {
 protected:
  void SetUp() override {
    hwy::SetSupportedTargetsForTest(is_cuda() ? 0 : std::get<1>(GetParam()));
  }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  static bool is_cuda() { return std::get<1>(GetParam()) == cuda_target; }
  static const Backend& get_backend() {
    if (is_cuda()) return get_cuda_backend();
    return std::get<1>(GetParam()) == opaque_target ? get_opaque_backend() : get_cpu_backend();
  }

  /// Calls `check` for each shape, weighting and storage format. The shapes end inside and at the
  /// boundaries of vectors, row groups, tiles, panels and chunks.
  static void for_each_case(
      const std::function<void(const Problem&, ResidentDataset&, const Data&)>& check) {
    const std::vector<std::pair<std::size_t, std::size_t>> shapes{
        {1, 1}, {3, 2}, {8, 8}, {61, 7}, {130, 9}, {257, 27}, {1040, 16}, {150, 131}, {20003, 3}};
    std::vector<std::string> storage_names = get_storage_names();
    storage_names.insert(storage_names.end(), {"products", "products_selected"});
    ThreadPool thread_pool(2);
    for (const auto& [row_count, column_count] : shapes) {
      // Storage and loss use separate kernels, so small shapes suffice for the less common losses.
      const auto [loss, output_count] = std::get<0>(GetParam());
      if ((loss > Loss::logistic && row_count > 130) ||
          (output_count > 3 && output_count * row_count > 2000))
        continue;
      for (const bool is_weighted : {false, true}) {
        const Problem problem(std::get<0>(GetParam()), row_count, column_count, is_weighted);
        for (const std::string& storage : storage_names) {
          // The CUDA back end rejects sparse rows, and uploads other rows contiguously.
          const bool is_contiguous = storage.starts_with("rows") || storage.starts_with("columns");
          const bool is_sparse = storage.starts_with("csr") || storage.starts_with("products");
          if (is_cuda() && (is_sparse || (!is_contiguous && row_count != 61) ||
                            (loss > Loss::logistic && storage != "rows_float")))
            continue;
          SCOPED_TRACE(testing::Message() << storage << ' ' << row_count << 'x' << column_count
                                          << " weighted " << is_weighted);
          const StoredRows stored = store_rows(problem.rows, storage);
          ResidentDataset data(stored.data, get_backend(), thread_pool, output_count);
          check(problem, data, stored.data);
        }
      }
    }
  }
};

constexpr double tolerance = 1e-10;

DoubleVector get_hessian(const Sums& sums) { return {sums.hessian.begin(), sums.hessian.end()}; }

/// Caches the naive sums of the latest problem. They dominate the run time, and are the same for
/// every storage format.
class NaiveSumCache {
 public:
  const NaiveSums& get_sums(const Problem& problem) {
    const std::tuple key(problem.rows.size(), problem.rows.column_count,
                         problem.rows.weights.size());
    if (std::exchange(key_, key) != key) sums_ = compute_naive_sums(problem);
    return sums_;
  }

 private:
  std::tuple<std::size_t, std::size_t, std::size_t> key_;
  NaiveSums sums_;
};

TEST_P(KernelConformance, MatchesNaiveLossGradientAndDiagonal) {
  NaiveSumCache naive;
  for_each_case([&](const Problem& problem, ResidentDataset& data, const Data& /*stored*/) {
    const NaiveSums& expected = naive.get_sums(problem);
    const Sums actual = data.reduce(LossEvaluation{.point = problem.get_point(),
                                                   .gradient = GradientKind::plain,
                                                   .step = problem.get_direction(0),
                                                   .computes_diagonal = true,
                                                   .computes_pearson = true});
    EXPECT_NEAR(actual.loss, expected.loss, tolerance);
    EXPECT_NEAR(actual.max_margin_change.of_weighted_rows,
                expected.max_margin_change.of_weighted_rows, tolerance);
    EXPECT_NEAR(data.reduce(MaxRowNorm{&problem.scaling}).squared_norm,
                expected.max_squared_row_norm, tolerance);
    for (const auto member :
         {&Sums::curvatures, &Sums::gradient, &Sums::diagonal, &Sums::first_moments}) {
      EXPECT_LT(compute_max_difference(actual.*member, expected.*member), tolerance);
    }
    if (problem.loss > Loss::logistic) return;
    EXPECT_NEAR(actual.pearson / expected.pearson, 1, 1e-8);
    if (problem.loss != Loss::squared) return;
    const Sums compensated =
        data.reduce(LossEvaluation{problem.get_point(), GradientKind::compensated});
    EXPECT_NEAR(compensated.loss, expected.loss, tolerance);
    EXPECT_LT(compute_max_difference(compensated.gradient, expected.gradient), tolerance);
  });
}

TEST_P(KernelConformance, MatchesCpuWithOffsetsDampingSamplingAndEachCurvature) {
  if (!is_cuda()) GTEST_SKIP() << "the other targets are the CPU";
  for_each_case([](const Problem& problem, ResidentDataset& data, Data stored) {
    if (problem.rows.size() > 300 || problem.theta.size() > 200) return;
    const DoubleVector offsets(problem.output_count == 1 ? problem.rows.size() : 0, 0.25);
    stored.offsets = offsets;
    ResidentDataset cpu(stored, get_cpu_backend(), data.get_thread_pool(), problem.output_count);
    ResidentDataset gpu(stored, get_backend(), data.get_thread_pool(), problem.output_count);
    LossEvaluation spec{.point = problem.get_point(),
                        .gradient = GradientKind::plain,
                        .hessian = HessianSpec(),
                        .step = problem.get_direction(0)};
    const auto expect_same_sums = [&] {
      const Sums actual = gpu.reduce(spec);
      const Sums expected = cpu.reduce(spec);
      EXPECT_LT(compute_max_difference(actual.gradient, expected.gradient), tolerance);
      EXPECT_LT(compute_max_difference(actual.curvatures, expected.curvatures), tolerance);
      EXPECT_LT(compute_max_difference(get_hessian(actual), get_hessian(expected)), tolerance);
      EXPECT_NEAR(actual.max_margin_change.of_curved_rows,
                  expected.max_margin_change.of_curved_rows, tolerance);
    };
    for (const CurvatureKind kind : {CurvatureKind::expected, CurvatureKind::outer_product}) {
      spec.point.curvature = kind;
      expect_same_sums();
    }
    spec.point.curvature = CurvatureKind::observed;
    spec.point.damping = 0.3;
    spec.hessian = HessianSpec{.sampling_rates = DoubleVector(problem.output_count, 10)};
    expect_same_sums();
  });
}

TEST_P(KernelConformance, NanMarginPropagatesToLoss) {
  Problem problem(std::get<0>(GetParam()), 13, 2, false);
  if (!loss::get_traits(LossSpec{problem.loss}).is_smooth) return;
  if (problem.loss != Loss::gamma) std::ranges::fill(problem.rows.y, 0);
  problem.theta[0] = NAN;
  ThreadPool thread_pool(1);
  ResidentDataset data(problem.rows.data(), get_backend(), thread_pool, problem.output_count);
  EXPECT_TRUE(std::isnan(data.reduce(LossEvaluation{problem.get_point()}).loss));
}

TEST_P(KernelConformance, MatchesNaiveHessiansAndProducts) {
  NaiveSumCache naive;
  for_each_case([&](const Problem& problem, ResidentDataset& data, const Data& /*stored*/) {
    const Sums& full_sums = naive.get_sums(problem);
    const std::size_t output_count = problem.output_count;
    const BackendArray cache =
        data.reduce(LossEvaluation{.point = problem.get_point(), .caches_curvature = true})
            .curvature_cache.value()
            .values;
    ASSERT_FALSE(cache.empty());
    // A later evaluation must not disturb the cache.
    data.reduce(LossEvaluation{.point = {{problem.loss, loss_parameter}, &problem.scaling},
                               .caches_curvature = true});
    for (const std::size_t feature_stride : {1, 3}) {
      std::vector<std::size_t> features;
      std::vector<std::size_t> parameters;
      for (std::size_t j = 0; j <= problem.rows.column_count; ++j) {
        if (j % feature_stride != 0 && j < problem.rows.column_count) continue;
        if (feature_stride > 1 && j < problem.rows.column_count) features.push_back(j);
        for (std::size_t k = 0; k < output_count; ++k) parameters.push_back(j * output_count + k);
      }
      for (const bool is_single_precision : {false, true}) {
        const Sums actual = data.reduce(
            LossEvaluation{.point = problem.get_point(),
                           .hessian = HessianSpec{.allows_single_precision = is_single_precision,
                                                  .feature_indices = features}});
        EXPECT_LT(compute_max_difference(get_hessian(actual),
                                         extract_upper_triangle(full_sums, parameters)),
                  is_single_precision ? 2e-5 : tolerance);
      }
      const auto directions = std::span(problem.directions).first(2 * parameters.size());
      const HessianProduct::Result expected =
          compute_naive_products(full_sums, parameters, directions);
      for (const BackendArray& curvatures : {cache, BackendArray()}) {
        const HessianProduct::Result actual =
            data.reduce(HessianProduct{problem.get_point(), directions, features, curvatures});
        EXPECT_LT(compute_max_difference(actual.products, expected.products), tolerance);
        EXPECT_LT(compute_max_difference(actual.direction_gram, expected.direction_gram),
                  tolerance);
      }
    }
    DoubleVector blocks;
    for (std::size_t k = 0; k < output_count; ++k) {
      std::vector<std::size_t> parameters;
      for (std::size_t i = k; i < problem.theta.size(); i += output_count) parameters.push_back(i);
      std::ranges::copy(extract_upper_triangle(full_sums, parameters), std::back_inserter(blocks));
    }
    const Sums actual = data.reduce(LossEvaluation{
        .point = problem.get_point(), .hessian = HessianSpec{.has_class_blocks_only = true}});
    EXPECT_LT(compute_max_difference(get_hessian(actual), blocks), tolerance);
  });
}

TEST_P(KernelConformance, TopRowsHaveLargestLeverageEstimates) {
  for_each_case([](const Problem& problem, ResidentDataset& data, const Data& /*stored*/) {
    if (problem.loss > Loss::logistic || problem.rows.size() > 2000) return;
    constexpr std::size_t top_row_count = 5;
    const DoubleVector metric(problem.rows.column_count, 1);
    const Sums actual = data.reduce(LossEvaluation{.point = problem.get_point(),
                                                   .top_rows = TopRowSpec{top_row_count, metric}});
    DoubleVector expected;
    for (std::size_t row = 0; row < problem.rows.size(); ++row) {
      const DoubleVector z = problem.get_scaled_row(row);
      const double curvature =
          problem.compute_derivatives(row, problem.compute_margins(z, problem.theta))
              .curvatures.back()
              .back();
      if (problem.get_weight(row) > 0)
        expected.push_back(problem.get_weight(row) * problem.scaling.weight_scale * curvature *
                           (compute_dot_product(z, z) - 1));
    }
    DoubleVector leverages = actual.top_rows.back().leverage_estimates;
    std::ranges::sort(leverages, std::greater());
    std::ranges::sort(expected, std::greater());
    if (expected.size() > top_row_count)
      expected.erase(expected.begin() + top_row_count, expected.end());
    ASSERT_EQ(leverages.size(), expected.size());
    EXPECT_LT(compute_max_difference(leverages, expected), tolerance);
  });
}

TEST_P(KernelConformance, MultiTargetGradientMatchesSquaredLoss) {
  NaiveSumCache naive;
  for_each_case([&](const Problem& problem, ResidentDataset& data, const Data& /*stored*/) {
    if (problem.loss != Loss::squared) return;
    // Two copies of the target and of the parameters.
    const DoubleVector shifts(2, problem.scaling.target_shift);
    const DoubleVector theta(std::from_range,
                             std::views::repeat(problem.theta, 2) | std::views::join);
    const MultiTargetGradient::Result actual = data.reduce(
        MultiTargetGradient{&problem.scaling, {problem.rows.y.data(), 1, 0}, shifts, theta});
    const NaiveSums& expected = naive.get_sums(problem);
    for (std::size_t i = 0; i < theta.size(); ++i)
      EXPECT_NEAR(-2 * actual.residual_products.at(i), expected.gradient[i % problem.theta.size()],
                  tolerance);
    EXPECT_LT(compute_max_difference(actual.losses, DoubleVector(2, expected.loss)), tolerance);
  });
}

TEST_P(KernelConformance, MatchesNaiveColumnStatisticsAndMargins) {
  for_each_case([](const Problem& problem, ResidentDataset& data, const Data& stored) {
    const TestRows& rows = problem.rows;
    const std::vector<ColumnSummary> columns = data.summarize_features();
    const std::size_t output_count = problem.output_count;
    DoubleVector margins(rows.size() * output_count, 0.5);
    std::vector<Equation> equations(output_count, {{}, 0.5});
    for (std::size_t j = 0; j < rows.column_count; ++j) {
      long double mean = 0;
      long double variance = 0;
      double max_abs_deviation = 0;
      for (std::size_t i = 0; i < rows.size(); ++i)
        mean += problem.get_weight(i) * rows.at(i, j) / data.get_shape().total_weight;
      for (std::size_t i = 0; i < rows.size(); ++i) {
        variance += problem.get_weight(i) * (rows.at(i, j) - mean) * (rows.at(i, j) - mean) /
                    data.get_shape().total_weight;
        if (problem.get_weight(i) > 0)
          max_abs_deviation =
              std::max(max_abs_deviation, std::abs(rows.at(i, j) - columns[j].approximate_median));
        for (std::size_t k = 0; k < output_count; ++k)
          margins[i * output_count + k] += problem.theta[j * output_count + k] * rows.at(i, j);
      }
      for (std::size_t k = 0; k < output_count; ++k)
        equations[k].coefficients.push_back(problem.theta[j * output_count + k]);
      EXPECT_NEAR(columns[j].mean, mean, tolerance);
      EXPECT_NEAR(columns[j].standard_deviation, std::sqrt(variance), tolerance);
      EXPECT_EQ(columns[j].max_abs_deviation, max_abs_deviation);
    }
    Model model;
    model.set_equations(equations);
    EXPECT_LT(compute_max_difference(model.margins(stored.x), margins), tolerance);
    equations.back().intercept_remainder = 0;
    model.set_equations(equations);
    EXPECT_LT(compute_max_difference(model.margins(stored.x), margins), tolerance);
  });
}

TEST_P(KernelConformance, MatchesNaiveSgdEpoch) {
  if (is_cuda()) GTEST_SKIP() << "stochastic descent runs only on the CPU";
  for (const auto& [batch_size, momentum] :
       {std::pair(1U, 0.0), std::pair(7U, 0.0), std::pair(3U, 0.5)}) {
    for_each_case([batch = batch_size, beta = momentum](
                      const Problem& problem, ResidentDataset& data, const Data& /*stored*/) {
      if (problem.rows.size() > 2000) return;  // SGD does not partition the rows into chunks.
      DoubleVector penalty(problem.rows.column_count + 1, l2);
      penalty.back() = 0;
      const SgdSettings settings{.loss = {problem.loss, loss_parameter},
                                 .scaling = &problem.scaling,

                                 .l2 = penalty,
                                 .schedule = {Schedule::inverse_time, 1, 50},
                                 .momentum = beta,
                                 .batch_size = batch,
                                 .row_count = data.get_shape().row_count,
                                 .max_derivative = 1e9};
      SgdState state{problem.theta, {}};
      data.run_sgd(settings, state);
      EXPECT_LT(compute_max_difference(state.theta, run_naive_epoch(problem, settings)), tolerance);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Each, KernelConformance,
                         testing::Combine(testing::ValuesIn(get_loss_cases()),
                                          testing::ValuesIn(list_targets())),
                         [](const auto& test) {
                           const LossCase loss_case = std::get<0>(test.param);
                           const std::int64_t target = std::get<1>(test.param);
                           return get_test_name(loss_case.first) +
                                  std::to_string(loss_case.second) + "_" +
                                  (target == cuda_target     ? "Cuda"
                                   : target == opaque_target ? "Opaque"
                                                             : hwy::TargetName(target));
                         });

TEST(SampledHessian, ApproximatesExactHessianAndIsExactForRareColumn) {
  TestRows rows = TestRows::make_synthetic("linear", 50000, 3);
  rows.add_column([](std::size_t row) { return row == 12345 ? 200 : 0; });
  ThreadPool thread_pool;
  ResidentDataset data(rows.data(), get_cpu_backend(), thread_pool);
  const ColumnScaling scaling{DoubleVector(4), DoubleVector(5, 1), 0, 1 / 50000.0};
  const DoubleVector theta(5);
  LossEvaluation evaluation{.point = {.scaling = &scaling, .theta = theta},
                            .hessian = HessianSpec()};
  const DoubleVector exact = get_hessian(data.reduce(evaluation));
  evaluation.hessian = HessianSpec{.sampling_rates = {5000 / 16.0}};
  const DoubleVector sampled = get_hessian(data.reduce(evaluation));
  EXPECT_GT(compute_max_difference(sampled, exact), 0);
  EXPECT_LT(compute_max_difference(sampled, exact), 0.25);
  EXPECT_DOUBLE_EQ(sampled[3 * 5 + 3], exact[3 * 5 + 3]);
}

}  // namespace
}  // namespace gradfit::test
