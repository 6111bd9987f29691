#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>

#include "support/files.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

using testing::HasSubstr;

/// Runs batch gradient descent on the unscaled columns. Returns the coefficients, then the
/// intercept.
std::vector<double> run_naive_batch_descent(const TestRows& rows, const Options& options,
                                            const std::function<double(int)>& get_rate) {
  std::vector<double> theta(rows.column_count + 1);
  std::vector<double> velocity = theta;
  for (int step = 0; step < options.max_iter; ++step) {
    std::vector<double> gradient(theta.size());
    for (std::size_t i = 0; i < rows.size(); ++i) {
      double margin = theta.back();
      for (std::size_t j = 0; j < rows.column_count; ++j) margin += theta[j] * rows.at(i, j);
      const double derivative = options.loss == Loss::squared
                                    ? 2 * (margin - rows.y[i])
                                    : 1 / (1 + std::exp(-margin)) - rows.y[i];
      for (std::size_t j = 0; j < theta.size(); ++j)
        gradient[j] += derivative * (j < rows.column_count ? rows.at(i, j) : 1) /
                       static_cast<double>(rows.size());
    }
    for (std::size_t j = 0; j < theta.size(); ++j) {
      if (j < rows.column_count) gradient[j] += options.l2.value_or(0) * theta[j];
      theta[j] += velocity[j] =
          options.momentum.value_or(0) * velocity[j] - get_rate(step) * gradient[j];
    }
  }
  return theta;
}

TEST(BatchDescent, MatchesNaiveImplementationForEachSchedule) {
  const TestRows rows = TestRows::make_synthetic("logistic", 100, 3);
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    const auto expect_matches_naive = [&](Options options,
                                          const std::function<double(int)>& get_rate) {
      options.loss = loss;
      options.solver = Solver::gd;
      options.standardize = false;
      options.max_iter = 25;
      Model model = fit(rows.data(), options);
      model.coefficients.push_back(model.intercept);
      EXPECT_LT(compute_max_difference(model.coefficients,
                                       run_naive_batch_descent(rows, options, get_rate)),
                1e-13);
      EXPECT_EQ(model.report.status, Status::completed);
    };
    expect_matches_naive({.l2 = 0.3, .learning_rate = 0.05}, [](int /*step*/) { return 0.05; });
    expect_matches_naive({.learning_rate = 0.05, .momentum = 0.9},
                         [](int /*step*/) { return 0.05; });
    expect_matches_naive({.t0 = 1, .t1 = 10}, [](int step) { return 1.0 / (step + 10); });
    expect_matches_naive({.learning_rate = 0.1, .power = 0.5},
                         [](int step) { return 0.1 / std::sqrt(step + 1); });
  }
}

TEST(BatchDescent, SparseAndDenseLossHistoriesMatch) {
  for (const char* kind : {"linear", "logistic"}) {
    TestRows rows = TestRows::make_synthetic(kind, 100, 3);
    for (double& value : rows.x) value = std::max(value, 0.0);
    const Options options{.solver = Solver::gd,
                          .standardize = true,
                          .max_iter = 20,
                          .learning_rate = 0.1,
                          .init = Init::uniform};
    EXPECT_LT(compute_max_difference(
                  fit(store_rows(rows, "csr32_double").data, options).report.loss_history,
                  fit(rows.data(), options).report.loss_history),
              1e-12);
  }
}

TEST(FirstOrderSolvers, ConvergeAtAnyScaleWithAutomaticRate) {
  for (const char* kind : {"linear", "logistic"}) {
    TestRows rows = TestRows::make_synthetic(kind, 500, 4);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      rows.at(i, 0) = 1e6 * rows.at(i, 0) + 1e9;
      if (std::string_view(kind) == "linear") rows.y[i] *= 1e-9;
    }
    const std::vector<std::pair<Options, double>> runs{
        {{.solver = Solver::gd}, 1e-9},
        {{.solver = Solver::gd, .momentum = 0.8}, 1e-6},
        {{.solver = Solver::sgd}, 1e-4},
        {{.solver = Solver::sgd, .momentum = 0.9}, 1e-4},
        {{.solver = Solver::gd, .batch_size = 32}, 1e-4},
        {{.solver = Solver::sgd, .max_iter = 10}, 1e-2},
        {{.solver = Solver::sgd, .schedule = Schedule::inverse_power}, 5e-2}};
    for (const auto& [options, max_gap] : runs) {
      const Model model = fit(rows.data(), options);
      const double gap = compute_reference_gap(rows, model);
      EXPECT_LT(gap, max_gap) << summary(model);
      EXPECT_NEAR(model.report.gap.value(), gap, 1e-8);
    }
  }
}

TEST(FirstOrderSolvers, DoNotReportConvergenceWhenRateIsTooSmall) {
  const Report report = fit(TestRows::make_synthetic("linear", 100, 2).data(),
                            {.solver = Solver::gd, .tol = 1e-3, .learning_rate = 1e-6})
                            .report;
  EXPECT_EQ(report.status, Status::completed);
  EXPECT_THAT(report.message, HasSubstr("the optimum is"));
}

TEST(FirstOrderSolvers, ReportSeparableClasses) {
  const TestRows rows{1, {-2, -1, 1, 2}, {0, 0, 1, 1}};
  const Report report = fit(rows.data(), {.solver = Solver::gd, .max_iter = 50}).report;
  EXPECT_EQ(report.status, Status::completed);
  EXPECT_THAT(report.message, HasSubstr("separates"));
}

TEST(Divergence, IsDetectedEarlyAboveLargestStableRate) {
  // The Hessian is diag(2 × 2.5, 2), so the largest stable learning rate is 2 / 5.
  const TestRows rows{1, {-2, -1, 1, 2}, {1, 2, 4, 6}};
  const auto fit_with_rate = [&](double rate, double momentum) {
    return fit_allowing_failure(rows.data(), {.solver = Solver::gd,
                                              .standardize = false,
                                              .learning_rate = rate,
                                              .momentum = momentum})
        .report;
  };
  EXPECT_EQ(fit_with_rate(0.398, 0).status, Status::converged);
  EXPECT_EQ(fit_with_rate(0.59, 0.5).status, Status::converged);
  for (const double rate : {0.402, 1.0, 1e300}) {
    const Report report = fit_with_rate(rate, 0);
    EXPECT_EQ(report.status, Status::diverged);
    EXPECT_LE(report.iterations, 6);
    EXPECT_THAT(report.message, testing::ContainsRegex("largest stable rate is 0.(4|399)\\."));
  }
  EXPECT_EQ(fit_with_rate(0.61, 0.5).status, Status::diverged);
}

TEST(Divergence, IsNotReportedWhenLossRecovers) {
  EXPECT_EQ(fit_file(get_example_path("line.csv"), {.solver = Solver::gd, .t0 = 60, .t1 = 50})
                .model.report.status,
            Status::converged);
  const Options large_rate{
      .solver = Solver::gd, .standardize = false, .max_iter = 200, .learning_rate = 5};
  EXPECT_EQ(fit_file(get_example_path("blobs.csv"), large_rate).model.train.value()["accuracy"], 1);
}

TEST(Divergence, IsReportedForOscillationAtLargestStableRate) {
  EXPECT_THROW(fit_file(get_example_path("line.csv"), {.solver = Solver::gd, .learning_rate = 1}),
               FitFailure);
}

TEST(StochasticDescent, ConvergesWhenLastBatchHasOneRow) {
  const TestRows rows = TestRows::make_synthetic("linear", 1025, 20);
  EXPECT_LT(
      compute_reference_gap(rows, fit(rows.data(), {.solver = Solver::sgd, .batch_size = 256})),
      1e-4);
}

TEST(FirstOrderSolvers, DoNotReportConvergenceEarlyOnNearlyExactFit) {
  TestRows rows = TestRows::make_synthetic("linear", 200, 2);
  for (std::size_t i = 0; i < rows.size(); ++i) rows.y[i] = 1e5 * rows.at(i, 0) + 0.1 * rows.y[i];
  EXPECT_EQ(fit(rows.data(), {.solver = Solver::gd, .tol = 1, .learning_rate = 0.1}).report.status,
            Status::completed);
}

TEST(EarlyStopping, ToleratesMomentumOscillation) {
  const Options options{.solver = Solver::gd, .momentum = 0.9, .early_stopping = true};
  EXPECT_GT(fit_file(get_example_path("boston_train.csv"), options).model.train.value()["r2"], 0.7);
}

TEST(Divergence, MessageSuggestsStableRateForEachSolver) {
  for (const char* kind : {"linear", "logistic"}) {
    const TestRows rows = TestRows::make_synthetic(kind, 400, 3);
    for (Options options : {Options{.solver = Solver::gd}, Options{.solver = Solver::sgd},
                            Options{.solver = Solver::sgd, .batch_size = 16}}) {
      options.learning_rate = 200;
      const Report report = fit_allowing_failure(rows.data(), options).report;
      ASSERT_EQ(report.status, Status::diverged);
      EXPECT_LE(report.iterations, std::string_view(kind) == "linear" ? 6 : 210);
      options.learning_rate = std::stod(report.message.substr(report.message.find("rate is ") + 8));
      EXPECT_NO_THROW(fit(rows.data(), options));
    }
  }
}

TEST(StochasticDescent, ShufflesSortedRowsDeterministicallyFromSeed) {
  TestRows rows = TestRows::make_synthetic("blobs", 400, 2);
  std::sort(rows.y.begin(), rows.y.end());
  const auto fit_with_seed = [&](int seed) {
    return fit(rows.data(),
               {.solver = Solver::sgd, .max_iter = 1, .seed = seed, .learning_rate = 0.02});
  };
  EXPECT_EQ(fit_with_seed(1).coefficients, fit_with_seed(1).coefficients);
  EXPECT_NE(fit_with_seed(1).coefficients, fit_with_seed(2).coefficients);
  EXPECT_NEAR(fit_with_seed(1).intercept, 0, 0.4);
  const Options in_order{
      .solver = Solver::sgd, .max_iter = 1, .learning_rate = 0.02, .sampling = Sampling::in_order};
  EXPECT_GT(fit(rows.data(), in_order).intercept, 0.4);
}

TEST(EarlyStopping, RestoresEpochWithLowestValidationLoss) {
  const TestRows rows = TestRows::make_synthetic("linear", 60, 40);
  for (const Solver solver : {Solver::gd, Solver::sgd}) {
    const Report report = fit(rows.data(), {.solver = solver,
                                            .learning_rate = 0.002,
                                            .early_stopping = true,
                                            .validation_size = 0.3})
                              .report;
    const std::vector<double>& validation_losses = report.validation_history;
    const auto best_epoch = std::min_element(validation_losses.begin(), validation_losses.end()) -
                            validation_losses.begin();
    EXPECT_EQ(report.rows, 42);
    EXPECT_EQ(validation_losses.size(), report.iterations);
    EXPECT_GE(best_epoch, report.iterations - 6);
    EXPECT_LT(report.iterations, 10000);
    EXPECT_EQ(report.objective, report.loss_history.at(best_epoch));
  }
}

}  // namespace
}  // namespace gradfit::test
