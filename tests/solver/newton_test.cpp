#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// The solver's gap of 1e-10 is an estimate, so this allows 10 times as much.
constexpr double gap_tolerance = 1e-9;

/// Generates columns with scales from 1e-12 to 1e12, and random offsets, sparsity and weights.
TestRows make_badly_scaled_rows(Random& random) {
  const char* kind = random.draw_index(2) == 0 ? "linear" : "logistic";
  TestRows rows = TestRows::make_synthetic(kind, 200 + random.draw_index(600),
                                           1 + random.draw_index(8), random.draw_bits());
  for (std::size_t j = 0; j < rows.column_count; ++j) {
    const double offset = random.draw_index(3) == 0 ? std::pow(10, 7 * random.draw_uniform()) : 0;
    const double scale = std::pow(10, 24 * random.draw_uniform() - 12);
    const double density = random.draw_index(4) == 0 ? 0.1 : 1;
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows.at(i, j) = (offset + (random.draw_uniform() < density ? rows.at(i, j) : 0)) * scale;
  }
  if (random.draw_index(2) == 0) {
    while (rows.weights.size() < rows.size())
      rows.weights.push_back(random.draw_index(10) == 0 ? 0 : std::exp(random.draw_normal()));
  }
  return rows;
}

TEST(NewtonSolver, ConvergesOnBadlyScaledColumns) {
  for (int seed = 0; seed < 150; ++seed) {
    Random random(seed);
    const TestRows rows = make_badly_scaled_rows(random);
    const Options options{.l2 = std::array{0.0, 1e-8, 1e-3, 10.0}[random.draw_index(4)],
                          .standardize = random.draw_index(2) == 0};
    const Model model = fit(store_rows(rows, std::array{"rows_double", "columns_double",
                                                        "csr64_double"}[random.draw_index(3)])
                                .data,
                            options);
    EXPECT_EQ(model.report.status, Status::converged);
    EXPECT_LT(compute_reference_gap(rows, model), gap_tolerance) << "seed " << seed;
  }
}

TEST(NewtonSolver, TakesFewPassesOnTallData) {
  const TestRows rows = TestRows::make_synthetic("logistic", 200000, 10);
  const Model model = fit(rows.data());
  EXPECT_LE(model.report.passes, 7);
  EXPECT_LT(compute_reference_gap(rows, model), gap_tolerance);
}

TEST(NewtonSolver, SinglePrecisionHessianDoesNotReduceAccuracy) {
  TestRows rows = TestRows::make_synthetic("linear", 6000, 70);
  for (const double perturbation : {1.0, 1e-2, 1e-5}) {  // `float` resolves only the first two.
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows.at(i, 1) = rows.at(i, 0) + perturbation * rows.at(i, 1);
    EXPECT_LT(compute_reference_gap(rows, fit(rows.data())), 1e-13) << perturbation;
  }
}

TEST(NewtonSolver, TakesFewPassesOnManyCorrelatedColumns) {
  const TestRows rows = TestRows::make_synthetic("linear", 3000, 1400);
  for (const bool intercept : {true, false}) {
    const Model model = fit(rows.data(), {.l2 = 1, .intercept = intercept});
    EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-5);
    EXPECT_LT(model.report.passes, 40);
  }
}

TEST(NewtonSolver, ConvergesWhenRowSampleMissesRareValues) {
  TestRows rows = TestRows::make_synthetic("logistic", 80000, 6);
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows.y[i] = i >= 79200 ? 1 : 0;  // Imbalanced and sorted.
  for (std::size_t i = 79200; i < rows.size(); ++i) rows.at(i, 0) += 1;
  rows.add_column([](std::size_t i) { return i == 5 || i == 79500 || i == 79501 ? 1 : 0; });
  rows.add_column([&](std::size_t i) { return rows.at(i, 1) + (i == 77 || i == 79999 ? 1 : 0); });
  for (const double l2 : {0.0, 1e-7})
    EXPECT_LT(compute_reference_gap(rows, fit(rows.data(), {.l2 = l2})), gap_tolerance);
}

TEST(NewtonSolver, ConvergesWhenOutlierDominatesHessian) {
  // Until the outlier's curvature vanishes, it dominates the Hessian and the gap is underestimated.
  TestRows rows = TestRows::make_synthetic("logistic", 300, 2);
  const Model clean = fit(rows.data(), {.l2 = 0});
  rows.x.insert(rows.x.end(), {std::copysign(1e15, clean.coefficients[0]), 0});
  rows.y.push_back(1);
  EXPECT_LT(compute_max_difference(fit(rows.data(), {.l2 = 0}).coefficients, clean.coefficients),
            1e-8);
}

TEST(NewtonSolver, MarginsAreInvariantToColumnScale) {
  for (const char* kind : {"linear", "logistic"}) {
    const TestRows unscaled = TestRows::make_synthetic(kind, 200, 3);
    TestRows scaled = unscaled;
    for (std::size_t i = 0; i < unscaled.size(); ++i) {
      scaled.at(i, 0) *= 1e300;
      scaled.at(i, 1) *= 1e-290;
    }
    EXPECT_LT(compute_max_difference(fit(scaled.data()).margins(scaled.data().x),
                                     fit(unscaled.data()).margins(unscaled.data().x)),
              1e-12);
  }
}

TEST(NewtonSolver, PredictsAccuratelyWithLargeColumnOffset) {
  TestRows rows{1, {}, {}};
  for (int i = 0; i < 50; ++i) {
    rows.x.push_back(1e15 + i);
    rows.y.push_back(0.3 * i + 1);
  }
  const Model model = Model::from_json(fit(rows.data()).to_json());
  EXPECT_LT(compute_max_difference(model.predict(rows.data().x).values, rows.y), 1e-12);
}

TEST(NewtonSolver, RefinesCoefficientsDespiteLargeResiduals) {
  // Sixth differences vanish on quintics, so this noise leaves every coefficient exactly 1.
  const std::array noise{1, -6, 15, -20, 15, -6, 1};
  TestRows rows{5, {}, {}};
  for (int x = 0; x < 21; ++x) {
    double y = 1 + 1e6 * noise.at(x % 7);
    for (int power = 1; power <= 5; ++power) y += rows.x.emplace_back(std::pow(x, power));
    rows.y.push_back(y);
  }
  const Model model = fit(rows.data());
  EXPECT_LT(compute_max_difference(model.coefficients, std::vector(5, 1.0)), 1e-11);
  EXPECT_NEAR(model.intercept, 1, 1e-10);
}

TEST(NewtonSolver, IntegerWeightsMatchRepeatedRows) {
  TestRows weighted = TestRows::make_synthetic("logistic", 100, 3);
  TestRows repeated{3, {}, {}};
  for (std::size_t i = 0; i < weighted.size(); ++i) {
    weighted.weights.push_back(static_cast<double>(i % 3));
    for (std::size_t copy = 0; copy < i % 3; ++copy) {
      for (std::size_t j = 0; j < 3; ++j) repeated.x.push_back(weighted.at(i, j));
      repeated.y.push_back(weighted.y[i]);
    }
  }
  weighted.at(0, 0) = 1e200;  // Its weight is 0.
  EXPECT_LT(compute_max_difference(fit(weighted.data(), {.l2 = 0.1}).coefficients,
                                   fit(repeated.data(), {.l2 = 0.1}).coefficients),
            1e-12);
}

TEST(NewtonSolver, ReportsStalledAtIterationLimit) {
  const Report report =
      fit_allowing_failure(TestRows::make_synthetic("logistic", 200, 3).data(), {.max_iter = 1})
          .report;
  EXPECT_EQ(report.status, Status::stalled);
  EXPECT_THAT(report.message, HasSubstr("--max-iter"));
}

TEST(NewtonSolver, StopsAtRoundingErrorWithZeroTolerance) {
  for (const char* kind : {"linear", "logistic"}) {
    const Report report = fit(TestRows::make_synthetic(kind, 200, 3).data(), {.tol = 0}).report;
    EXPECT_LT(report.gap.value(), 1e-25);
    EXPECT_LT(report.iterations, 100);
  }
}

TEST(NewtonSolver, UsesWarmStartAndRecoversFromDistantStart) {
  const TestRows rows = TestRows::make_synthetic("logistic", 300, 2);
  const Model cold_start = fit(rows.data());
  EXPECT_LE(fit(rows.data(), {.start = {cold_start.intercept, cold_start.coefficients[0],
                                        cold_start.coefficients[1]}})
                .report.iterations,
            1);
  EXPECT_LT(compute_max_difference(fit(rows.data(), {.start = {1e6, -1e9, 5}}).coefficients,
                                   cold_start.coefficients),
            1e-12);
}

TEST(Collinearity, ReportsColumnsAndReturnsMinimumNormSolution) {
  for (const auto& [kind, row_count] :
       {std::pair("linear", 100), std::pair("logistic", 100), std::pair("logistic", 60000)}) {
    TestRows rows = TestRows::make_synthetic(kind, row_count, 3);
    const double coefficient = fit(rows.data(), {.l2 = 0}).coefficients[1];
    rows.add_column([&](std::size_t i) { return 3 * rows.at(i, 1) + 100; });
    rows.add_column([](std::size_t i) { return i % 2 == 0 ? 0.3 : 0.1 + 0.2; });

    const Model unstandardized = fit(rows.data(), {.l2 = 0, .standardize = false});
    EXPECT_THAT(unstandardized.report.collinear_features, ElementsAre(1, 3));
    EXPECT_THAT(unstandardized.report.constant_features, ElementsAre(4));
    EXPECT_NEAR(unstandardized.coefficients[1], coefficient / 10, 1e-5);
    EXPECT_NEAR(unstandardized.coefficients[3], 3 * coefficient / 10, 1e-5);
    EXPECT_EQ(unstandardized.coefficients[4], 0);
    const Model standardized = fit(rows.data(), {.l2 = 0});
    EXPECT_NEAR(standardized.coefficients[1], coefficient / 2, 1e-5);
    EXPECT_NEAR(standardized.coefficients[3], coefficient / 6, 1e-5);
  }
}

TEST(Collinearity, IsNotReportedForIllConditionedFullRankMatrix) {
  TestRows rows = TestRows::make_synthetic("linear", 200, 2);
  const double optimum = fit(rows.data()).report.objective;
  for (std::size_t i = 0; i < rows.size(); ++i)
    rows.at(i, 1) = rows.at(i, 0) + 1e-10 * rows.at(i, 1);
  const Report report = fit(rows.data()).report;
  EXPECT_TRUE(report.collinear_features.empty());
  EXPECT_NEAR(report.objective / optimum, 1, 1e-5);
}

TEST(Separation, QuasiCompleteSeparationReportsAllSeparatingColumns) {
  for (const std::size_t row_count : {200, 60000}) {
    TestRows rows = TestRows::make_synthetic("logistic", row_count, 3);
    rows.add_column([&](std::size_t i) { return i < 20 && rows.y[i] == 1 ? 1e-6 : 0; });
    rows.add_column(
        [&](std::size_t i) { return i > row_count - 20 && rows.y[i] == 0 ? 1001 : 1000; });
    for (const char* storage : {"rows_double", "csr32_double"}) {
      const Report report = fit_allowing_failure(store_rows(rows, storage).data, {.l2 = 0}).report;
      EXPECT_EQ(report.status, Status::separable);
      EXPECT_THAT(report.separating_features, ElementsAre(3, 4));
    }
    EXPECT_EQ(fit(rows.data()).report.status, Status::converged);
  }
}

TEST(Separation, IsDetectedWithTiesOnObliqueBoundary) {
  TestRows rows{3, {}, {}};
  Random random(0);
  for (int i = 0; i < 300; ++i) {
    const auto a = static_cast<double>(random.draw_index(5));
    const auto b = static_cast<double>(random.draw_index(5));
    rows.x.insert(rows.x.end(), {a, random.draw_normal(), b});
    rows.y.push_back(a + b == 4 ? static_cast<double>(random.draw_index(2)) : a + b > 4 ? 1 : 0);
  }
  EXPECT_THAT(fit_allowing_failure(rows.data(), {.l2 = 0}).report.separating_features,
              ElementsAre(0, 2));
}

TEST(Separation, IsNotReportedWhenClassesOverlapSlightly) {
  const TestRows rows{1, {-3, -2, -1, 1e-6, -1e-6, 1, 2, 3}, {0, 0, 0, 0, 1, 1, 1, 1}};
  EXPECT_LT(compute_reference_gap(rows, fit(rows.data(), {.l2 = 0})), gap_tolerance);
}

}  // namespace
}  // namespace gradfit::test
