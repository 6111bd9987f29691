#include "loss/loss.hpp"

#include <tuple>
#include <utility>

#include <gtest/gtest.h>

#include "backend/cpu/cpu_backend.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/resident_dataset.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

class LossDerivativeCheck : public testing::TestWithParam<Loss> {};

TEST_P(LossDerivativeCheck, RowDerivativesMatchFiniteDifferences) {
  constexpr double step = 1e-5;
  const loss::Traits traits = loss::get_traits(LossSpec{GetParam()});
  for (const double y : {GetParam() == Loss::gamma ? 0.5 : 0.0, 1.0}) {
    for (const double margin : {-30.0, -3.0, -0.1, 0.05, 0.8, 5.0, 30.0}) {
      const auto center = loss::compute_derivatives({GetParam(), 1.3}, y, margin);
      const auto above = loss::compute_derivatives({GetParam(), 1.3}, y, margin + step);
      const auto below = loss::compute_derivatives({GetParam(), 1.3}, y, margin - step);
      EXPECT_NEAR(center.derivative, (above.value - below.value) / (2 * step),
                  1e-8 * std::abs(center.derivative) + 1e-20);
      EXPECT_NEAR(center.curvature, (above.derivative - below.derivative) / (2 * step),
                  1e-8 * center.curvature +
                      (GetParam() == Loss::huber ? loss::Huber::min_curvature_fraction : 1e-10) *
                          std::abs(center.derivative));
      EXPECT_LE(center.curvature, traits.has_log_link ? HUGE_VAL : traits.max_curvature);
    }
  }
}

TEST_P(LossDerivativeCheck, GradientAndHessianMatchFiniteDifferences) {
  constexpr double step = 3e-6;  // Truncation and rounding errors are then both about 1e-9.
  TestRows rows = TestRows::make_synthetic("logistic", 100, 3);
  for (double& y : rows.y) y += GetParam() == Loss::gamma ? 0.5 : 0;
  ThreadPool thread_pool;
  ResidentDataset data(rows.data(), get_cpu_backend(), thread_pool);
  const ColumnScaling scaling{{0.5, -1, 0}, {2, 0.25, 1, 1}, 0, 0.01};
  const auto evaluate_perturbed = [&](std::size_t parameter_index, double change) {
    std::vector<double> theta{0.3, -0.2, 0.1, 0.4};
    theta[parameter_index] += change;
    return data.reduce(
        LossEvaluation{{{GetParam(), 1.3}, &scaling, theta}, GradientKind::plain, HessianSpec()});
  };
  const LossEvaluation::Result center = evaluate_perturbed(0, 0);
  for (std::size_t j = 0; j < 4; ++j) {
    const LossEvaluation::Result above = evaluate_perturbed(j, step);
    const LossEvaluation::Result below = evaluate_perturbed(j, -step);
    EXPECT_NEAR(center.gradient[j], (above.loss - below.loss) / (2 * step), 1e-8);
    for (std::size_t k = j; k < 4; ++k) {
      EXPECT_NEAR(center.hessian[j * 4 + k], (above.gradient[k] - below.gradient[k]) / (2 * step),
                  1e-8);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, LossDerivativeCheck, testing::ValuesIn(get_all_losses()),
                         [](const auto& test) { return get_test_name(test.param); });

class ComposedLossCheck : public testing::TestWithParam<std::tuple<Loss, loss::Link>> {
 protected:
  static LossSpec get_spec() { return {std::get<0>(GetParam()), 1.3, std::get<1>(GetParam())}; }
};

TEST_P(ComposedLossCheck, DependsOnMarginOnlyThroughMean) {
  constexpr double step = 1e-6;
  const LossSpec spec = get_spec();
  const LossSpec default_spec{spec.family, spec.parameter};
  for (const double mean : {0.1, 0.45, 0.8}) {
    const double margin = loss::apply_link(spec, mean);
    EXPECT_NEAR(loss::apply_inverse_link(spec, margin), mean, 1e-15);
    const auto evaluate = [&](double change) {
      return loss::compute_derivatives(spec, 1, margin + change);
    };
    EXPECT_NEAR(
        evaluate(0).value,
        loss::compute_derivatives(default_spec, 1, loss::apply_link(default_spec, mean)).value,
        1e-13);
    EXPECT_NEAR(evaluate(0).derivative, (evaluate(step).value - evaluate(-step).value) / (2 * step),
                1e-7);
    // The derivative is linear in the target, so its expectation's slope is the Fisher information.
    const auto compute_expected_derivative = [&](double change) {
      const double low_target = spec.family == Loss::logistic ? 0 : 0.05;
      return std::lerp(loss::compute_derivative(spec, low_target, margin + change),
                       evaluate(change).derivative, (mean - low_target) / (1 - low_target));
    };
    EXPECT_NEAR(
        evaluate(0).curvature,
        (compute_expected_derivative(step) - compute_expected_derivative(-step)) / (2 * step),
        1e-6);
  }
}

TEST_P(ComposedLossCheck, KernelsMatchScalarLoss) {
  const std::vector<double> x{0.1, 0.2, 0.3, 0.5, 0.7};
  const std::vector<double> y(x.size(), 1);
  std::vector<double> margins;
  double expected_loss = 0;
  double expected_gradient = 0;
  for (const double mean : x) {
    margins.push_back(loss::apply_link(get_spec(), mean));
    expected_loss += loss::compute_derivatives(get_spec(), 1, margins.back()).value;
    expected_gradient += margins.back() * loss::compute_derivative(get_spec(), 1, margins.back());
  }
  ThreadPool thread_pool(1);
  ResidentDataset data({Matrix::row_major(margins.data(), x.size(), 1), y}, get_cpu_backend(),
                       thread_pool);
  const ColumnScaling scaling{{0}, {1, 1}};
  const std::vector<double> theta{1, 0};
  const auto actual =
      data.reduce(LossEvaluation{{get_spec(), &scaling, theta}, GradientKind::plain});
  EXPECT_NEAR(actual.loss, expected_loss, 1e-12);
  EXPECT_NEAR(actual.gradient[0], expected_gradient, 1e-12);
}

TEST_P(ComposedLossCheck, ForbidsCentringTarget) {
  EXPECT_FALSE(loss::get_traits(get_spec()).is_residual_based);
  EXPECT_FALSE(loss::get_traits(get_spec()).is_quadratic);
}

INSTANTIATE_TEST_SUITE_P(Each, ComposedLossCheck,
                         testing::Values(std::tuple(Loss::squared, loss::Link::log),
                                         std::tuple(Loss::squared, loss::Link::logit),
                                         std::tuple(Loss::logistic, loss::Link::identity),
                                         std::tuple(Loss::logistic, loss::Link::log),
                                         std::tuple(Loss::poisson, loss::Link::identity),
                                         std::tuple(Loss::gamma, loss::Link::identity),
                                         std::tuple(Loss::tweedie, loss::Link::identity)),
                         [](const auto& test) {
                           return get_test_name(std::get<0>(test.param)) +
                                  std::to_string(std::to_underlying(std::get<1>(test.param)));
                         });

TEST(LogisticLoss, IsAccurateAtExtremeMargins) {
  EXPECT_DOUBLE_EQ(loss::compute_derivatives({Loss::logistic}, 1, 100).value, std::exp(-100.0));
  EXPECT_DOUBLE_EQ(loss::compute_derivatives({Loss::logistic}, 1, 100).derivative,
                   -std::exp(-100.0));
  EXPECT_EQ(loss::compute_derivatives({Loss::logistic}, 0, 1e300).value, 1e300);
  EXPECT_EQ(loss::compute_derivatives({Loss::logistic}, 0, 1e300).derivative, 1);
}

}  // namespace
}  // namespace gradfit::test
