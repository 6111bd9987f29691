#include <gmock/gmock.h>

#include <cmath>
#include <gradfit/gradfit.hpp>

#include "support/files.hpp"

namespace gradfit::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using PointView = std::span<const double>;

double parabola(PointView x) { return (x[0] - 2.5) * (x[0] - 2.5) - 1; }
void parabola_gradient(PointView x, std::span<double> gradient) { gradient[0] = 2 * (x[0] - 2.5); }
double double_well(PointView x) { return std::pow(x[0], 4) - 3 * x[0] * x[0] + x[0]; }

double ill_conditioned_quadratic(PointView x) {
  return std::pow(x[0] - 1, 2) + std::pow(x[1] / 1e5 - 2, 2);
}

Minimum minimize_from(const std::vector<double>& start, const ValueFunction& function,
                      const MinimizeOptions& options = {}, const GradientFunction& gradient = {}) {
  return minimize(function, start, gradient, options);
}

TEST(Minimize, FixedRateIteratesMatchNaiveGradientDescent) {
  const Minimum minimum =
      minimize_from({0}, parabola, {.learning_rate = 0.1, .tol = 1e-8}, parabola_gradient);
  std::vector<double> expected{0};
  do {
    expected.push_back(expected.back() - 0.1 * (2 * (expected.back() - 2.5)));
  } while (std::abs(parabola({&expected.back(), 1}) - parabola({&expected.back() - 1, 1})) >= 1e-8);
  EXPECT_EQ(minimum.descents.at(0).points, expected);
  EXPECT_EQ(minimum.status, Status::converged);
}

TEST(Minimize, ConvergesAtAnyScaleWithoutRateOrGradient) {
  for (const double scale : {1e-12, 1.0, 1e12}) {
    const auto quadratic = [=](PointView x) {
      return scale * (std::pow(x[0] - 3, 2) + 20 * std::pow(x[1] + 500, 2));
    };
    const Minimum minimum = minimize_from({0, 0}, quadratic);
    EXPECT_THAT(minimum.x, ElementsAre(DoubleNear(3, 1e-6), DoubleNear(-500, 1e-6))) << scale;
    EXPECT_EQ(minimum.status, Status::converged) << minimum.descents[0].message;
  }
  EXPECT_NEAR(minimize_from({30}, [](PointView x) { return std::cosh(x[0] - 1); }).x.at(0), 1,
              1e-6);
  EXPECT_NEAR(minimize_from({5}, [](PointView x) { return x[0] * std::log(x[0]); }).x.at(0),
              std::exp(-1), 1e-6);
  const auto rosenbrock = [](PointView x) {
    return std::pow(1 - x[0], 2) + 100 * std::pow(x[1] - x[0] * x[0], 2);
  };
  EXPECT_THAT(minimize_from({-1.2, 1}, rosenbrock, {.momentum = 0.95}).x,
              testing::Each(DoubleNear(1, 1e-5)));
}

TEST(Minimize, AutomaticRateHandlesStationaryIllConditionedAndNonsmoothCases) {
  EXPECT_NEAR(
      minimize_from({-1}, [](PointView x) { return std::pow(x[0], 3) * (x[0] - 3) + 2; }).x.at(0),
      2.25, 1e-6);
  EXPECT_NEAR(minimize_from({0}, [](PointView x) { return std::cos(x[0]); }).value, -1, 1e-12);
  EXPECT_NEAR(minimize_from({0, 0}, ill_conditioned_quadratic, {.tol = 1e-8}).value, 0, 1e-4);
  EXPECT_NEAR(minimize_from({3}, [](PointView x) { return std::abs(x[0] - 1); }).x.at(0), 1, 1e-5);
}

TEST(Minimize, SeededRestartsReturnBestResultDespiteDivergence) {
  const MinimizeOptions options{
      .learning_rate = 0.05, .restarts = 8, .bounds = {{-2, 2}}, .seed = 1};
  const Minimum minimum = minimize_from({50}, double_well, options);
  EXPECT_EQ(minimum.descents.size(), 9);
  EXPECT_EQ(minimum.descents[0].status, Status::diverged);
  EXPECT_THAT(minimum.descents[0].message, HasSubstr("use a smaller rate"));
  EXPECT_NEAR(minimum.x.at(0), -1.30083957, 1e-6);
  EXPECT_EQ(minimize_from({50}, double_well, options).descents[3].points,
            minimum.descents[3].points);
  EXPECT_NEAR(minimize_from({2}, double_well, {.learning_rate = 0.02}).x.at(0), 1.13090112, 1e-6);
}

TEST(Minimize, ReportsCauseOfNonConvergence) {
  const auto format_status = [](const Minimum& minimum) {
    return std::string(to_string(minimum.status)) + ": " + minimum.descents[0].message;
  };
  const auto saddle = [](PointView x) { return x[0] * x[0] - x[1] * x[1]; };
  const MinimizeOptions fixed_rate{.learning_rate = 0.01, .tol = 1e-8};
  EXPECT_THAT(format_status(minimize_from({1, 0}, saddle, fixed_rate)), HasSubstr("stalled"));
  EXPECT_THAT(format_status(minimize_from(
                  {0}, [](PointView x) { return -std::pow(x[0], 4); }, fixed_rate)),
              HasSubstr("maximum"));
  EXPECT_THAT(format_status(minimize_from({0}, [](PointView x) { return std::exp(x[0]); })),
              HasSubstr("no minimum"));
  EXPECT_THAT(format_status(minimize_from(
                  {0}, [](PointView x) { return -std::exp(-std::pow(x[0] - 150, 2)); })),
              HasSubstr("constant around the final point"));
  EXPECT_THAT(format_status(minimize_from({4}, [](PointView x) { return std::sqrt(x[0]); })),
              testing::Not(HasSubstr("without bound")));
  const auto piecewise_linear = [](PointView x) {
    return std::abs(x[0] - x[1]) + std::abs(x[0] + x[1] - 2) / 10;
  };
  EXPECT_THAT(format_status(minimize_from({5, 3}, piecewise_linear)),
              HasSubstr("non-differentiable point"));
  EXPECT_THAT(format_status(minimize_from({0}, parabola, {.learning_rate = 1})),
              HasSubstr("oscillates"));
  EXPECT_THAT(format_status(minimize_from({0, 0}, ill_conditioned_quadratic,
                                          {.learning_rate = 0.1, .tol = 1e-8})),
              HasSubstr("too small"));
  EXPECT_THAT(format_status(minimize_from({1, 1}, saddle)), HasSubstr("decreases without bound"));
  EXPECT_THAT(format_status(minimize_from({0}, parabola, {.learning_rate = 1}, parabola_gradient)),
              HasSubstr("oscillates"));
  EXPECT_THAT(format_status(minimize_from({0}, parabola, {.learning_rate = 1.1})),
              HasSubstr("diverged"));
  EXPECT_THAT(format_status(minimize_from({0}, parabola, {.learning_rate = 1e-5})),
              HasSubstr("had not converged"));
  EXPECT_THAT(format_status(minimize_from({0}, parabola, {.learning_rate = 1e-9, .tol = 1e-6})),
              HasSubstr("too small"));
  EXPECT_THAT(format_status(minimize_from({-1}, [](PointView x) { return std::log(x[0]); })),
              HasSubstr("not finite"));
  EXPECT_TRUE(minimize_from({0}, parabola, {.learning_rate = 1.1}).x.empty());
}

TEST(Minimize, ValidatesUserGradientAndBounds) {
  const auto halved_gradient = [](PointView x, std::span<double> gradient) {
    gradient[0] = x[0] - 2.5;
  };
  for (const double start : {0.0, 2.5})
    EXPECT_THAT(get_error_message([&] { minimize_from({start}, parabola, {}, halved_gradient); }),
                HasSubstr("does not match"));
  EXPECT_NEAR(minimize_from({0}, parabola, {.check_gradient = false}, halved_gradient).x.at(0), 2.5,
              1e-6);
  const auto relu_gradient = [](PointView x, std::span<double> gradient) {
    gradient[0] = x[0] > 0 ? 1 : 0;
  };
  EXPECT_EQ(minimize_from(
                {0}, [](PointView x) { return std::max(0.0, x[0]); }, {}, relu_gradient)
                .value,
            0);
  EXPECT_THAT(get_error_message([] { minimize_from({0}, parabola, {.bounds = {{1, 0}}}); }),
              HasSubstr("lower bound first"));
}

}  // namespace
}  // namespace gradfit::test
