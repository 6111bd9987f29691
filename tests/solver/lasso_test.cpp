#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "core/random.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

using testing::ElementsAre;

/// Selects the logistic loss, or the squared loss if `class_count` is 0.
Options make_lasso_options(std::size_t class_count, double l1, double l2 = 0) {
  return {.loss = class_count > 0 ? Loss::logistic : Loss::squared, .l2 = l2, .l1 = l1};
}

TEST(Lasso, MatchesClosedFormForOrthogonalColumns) {
  // y = 3a + 0.2b + 1, so the mean squared error soft-thresholds each coefficient by l1 / 2.
  const TestRows rows{2, {1, 1, 1, -1, -1, 1, -1, -1}, {4.2, 3.8, -1.8, -2.2}};
  EXPECT_THAT(fit(rows.data(), make_lasso_options(0, 1)).coefficients,
              ElementsAre(testing::DoubleNear(2.5, 1e-12), 0));
  EXPECT_NEAR(fit(rows.data(), make_lasso_options(0, 1, 2)).coefficients[0], 1.25, 1e-12);
  const Model null_model = fit(rows.data(), make_lasso_options(0, 6));
  EXPECT_THAT(null_model.coefficients, ElementsAre(0, 0));
  EXPECT_DOUBLE_EQ(null_model.intercept, 1);
}

TEST(Lasso, ConvergesForEachLossOnBadlyScaledColumns) {
  std::size_t zero_count = 0;
  for (int seed = 0; seed < 120; ++seed) {
    Random random(seed);
    const std::size_t class_count = std::array{0, 2, 4}[seed % 3];
    TestRows rows = make_correlated_rows(150 + random.draw_index(200), 1 + random.draw_index(12),
                                         class_count, seed);
    for (std::size_t j = 0; j < rows.column_count; ++j) {
      const double offset = random.draw_index(3) == 0 ? 100 : 0;
      const double scale = std::pow(10, 8 * random.draw_uniform() - 4);
      for (std::size_t i = 0; i < rows.size(); ++i)
        rows.at(i, j) = (offset + rows.at(i, j)) * scale;
    }
    if (seed % 4 == 0) rows.add_column([&](std::size_t i) { return rows.at(i, 0); });
    while (seed % 5 == 0 && rows.weights.size() < rows.size())
      rows.weights.push_back(static_cast<double>(random.draw_index(3)));
    Options options =
        make_lasso_options(class_count, std::array{1e-12, 1e-4, 0.03, 0.3}[random.draw_index(4)],
                           random.draw_index(3) == 0 ? 0.01 : 0);
    options.standardize = random.draw_index(2) == 0;
    const Model model =
        fit(store_rows(rows, seed % 2 == 0 ? "rows_double" : "csr64_double").data, options);
    // At a relative gap of 1e-10, the gradient is about its square root.
    EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-5) << "seed " << seed;
    zero_count += count_zeros(model);
  }
  EXPECT_GT(zero_count, 300);
}

TEST(Lasso, ConvergesOnTallAndWideData) {
  for (const std::size_t class_count : {0, 2, 3}) {
    for (const auto& [row_count, column_count] : {std::pair(30000, 30), {1200, 400}, {60, 1500}}) {
      const TestRows rows = make_correlated_rows(row_count, column_count, class_count);
      const Model model = fit(rows.data(), make_lasso_options(class_count, 0.01));
      EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-8)
          << class_count << " classes, " << row_count;
      EXPECT_GT(count_zeros(model), 0);
    }
  }
}

TEST(Lasso, ConvergesOnSparseWordCounts) {
  for (const std::size_t class_count : {2, 3}) {
    const WordCountData documents(1200, 20000, class_count);
    const Model model = fit(documents.data(), make_lasso_options(class_count, 5e-4));
    EXPECT_LT(compute_max_kkt_violation(documents.data(), model), 1e-8);
    EXPECT_GT(count_zeros(model), 19000 * model.equations().size());
  }
}

TEST(Lasso, FindsMinimumNormInterpolantWithSmallPenalty) {
  TestRows rows = make_correlated_rows(30, 60, 0);
  const double l1_norm = [&] {
    const Model model = fit(rows.data(), make_lasso_options(0, 1e-7));
    return model.report.objective / 1e-7;  // The penalty dominates the objective.
  }();
  for (double& y : rows.y) y *= 1e6;
  const Model model = fit(rows.data(), make_lasso_options(0, 1e-8));
  EXPECT_GE(count_zeros(model), 31);
  EXPECT_NEAR(model.report.objective / 1e-2 / l1_norm, 1, 1e-5);
}

TEST(Lasso, ConvergesWhenColumnIsRoundedSumOfOthers) {
  for (int seed = 0; seed < 10; ++seed) {
    TestRows rows = make_correlated_rows(400, 4, 0, seed);
    const auto round_to_cents = [](double amount) { return std::round(100 * amount) / 100; };
    for (double& x : rows.x) x *= 1e5;
    for (double& y : rows.y) y *= 1e5;
    rows.add_column([&](std::size_t i) { return rows.at(i, 0) + rows.at(i, 1); });
    std::ranges::transform(rows.x, rows.x.begin(), round_to_cents);
    // The penalized objective at the unpenalized optimum, from another solver, is an upper bound.
    const Model unpenalized = fit(rows.data());
    double bound = unpenalized.report.objective;
    for (const double coefficient : unpenalized.coefficients) bound += 1e-3 * std::abs(coefficient);
    Options options = make_lasso_options(0, 1e-3);
    options.standardize = false;
    EXPECT_LE(fit(rows.data(), options).report.objective, bound * (1 + 1e-10)) << seed;
  }
}

TEST(Lasso, ReportedGapBoundsTrueGap) {
  for (const std::size_t class_count : {0, 2, 3}) {
    const TestRows rows = make_correlated_rows(100, 200, class_count);
    Options options = make_lasso_options(class_count, 0.01);
    const double optimum = fit(rows.data(), options).report.objective;
    for (options.max_iter = 1; options.max_iter < 5; ++*options.max_iter) {
      const Report report = fit_allowing_failure(rows.data(), options).report;
      EXPECT_GE(report.gap.value() + 1e-10, 1 - optimum / report.objective);
      EXPECT_EQ(report.status == Status::converged, report.gap <= 1e-10);
    }
  }
}

TEST(Lasso, BatchDescentMatchesNaiveProximalGradient) {
  for (const std::size_t class_count : {0, 2}) {
    const TestRows rows = make_correlated_rows(80, 6, class_count);
    Options options = make_lasso_options(class_count, 0.08);
    options.solver = Solver::gd;
    options.standardize = false;
    options.learning_rate = 0.1;
    options.max_iter = 1;
    Model expected = fit(rows.data(), options);
    for (int step = 1; step < 30; ++step) {
      const std::vector<double> gradient = compute_loss_gradients(rows.data(), expected)[0];
      expected.intercept -= 0.1 * gradient[0];
      for (std::size_t j = 0; j < rows.column_count; ++j) {
        const double updated = expected.coefficients[j] - 0.1 * gradient[j + 1];
        expected.coefficients[j] = std::copysign(std::max(0.0, std::abs(updated) - 0.008), updated);
      }
    }
    options.max_iter = 30;
    const Model model = fit(rows.data(), options);
    EXPECT_LT(compute_max_difference(model.coefficients, expected.coefficients), 1e-13);
    EXPECT_GT(count_zeros(model), 0);

    options.max_iter.reset();
    options.momentum = 0.5;
    EXPECT_EQ(fit(rows.data(), options).report.status, Status::converged);
  }
}

}  // namespace
}  // namespace gradfit::test
