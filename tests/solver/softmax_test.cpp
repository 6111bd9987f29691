#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "support/files.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

/// At a relative gap of 1e-10, the gradient is about its square root.
constexpr double gradient_tolerance = 3e-5;

/// Sums each parameter over the classes, and returns the largest absolute sum.
double compute_max_class_sum(const Model& model) {
  std::vector<double> sums(model.features.size() + 1);
  for (const Equation& equation : model.class_equations) {
    sums.back() += equation.intercept;
    for (std::size_t j = 0; j < model.features.size(); ++j) sums[j] += equation.coefficients[j];
  }
  return compute_max_difference(sums, std::vector<double>(sums.size()));
}

TEST(Softmax, ConvergesOnBadlyScaledColumns) {
  for (int seed = 0; seed < 40; ++seed) {
    Random random(seed);
    TestRows rows =
        make_correlated_rows(400, 2 + random.draw_index(5), 3 + random.draw_index(4), seed);
    for (std::size_t j = 0; j < rows.column_count; ++j) {
      const double offset = random.draw_index(2) == 0 ? 1000 : 0;
      const double scale = std::pow(10, 12 * random.draw_uniform() - 6);
      for (std::size_t i = 0; i < rows.size(); ++i)
        rows.at(i, j) = (offset + rows.at(i, j)) * scale;
    }
    while (seed % 2 == 0 && rows.weights.size() < rows.size())
      rows.weights.push_back(static_cast<double>(random.draw_index(3)));
    const Model model =
        fit(store_rows(rows, seed % 3 == 0 ? "csr32_double" : "columns_double").data,
            {.loss = Loss::logistic,
             .l2 = std::array{0.0, 1e-3, 1.0}[random.draw_index(3)],
             .standardize = true});
    EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-9) << "seed " << seed;
  }
}

TEST(Softmax, ConvergesWithEachHessianStrategy) {
  // The shapes select a sampled Hessian, a block Jacobi and a Jacobi preconditioner.
  for (const auto& [row_count, column_count, class_count] :
       {std::array<std::size_t, 3>{40000, 6, 3}, {1500, 60, 8}, {80, 900, 4}}) {
    const TestRows rows = make_correlated_rows(row_count, column_count, class_count);
    for (const bool intercept : {true, false}) {
      const Model model = fit(rows.data(), {.loss = Loss::logistic, .intercept = intercept});
      EXPECT_LT(compute_max_kkt_violation(rows.data(), model), gradient_tolerance) << row_count;
      EXPECT_LT(compute_max_class_sum(model), 1e-10);
      EXPECT_LT(model.report.passes, 250);
    }
  }
}

TEST(Softmax, ReportsCollinearColumnsAndReturnsMinimumNormSolution) {
  TestRows rows = make_correlated_rows(300, 3, 3);
  const Options options{.loss = Loss::logistic, .l2 = 0, .standardize = false};
  const Model full_rank = fit(rows.data(), options);
  rows.add_column([&](std::size_t i) { return 3 * rows.at(i, 1); });
  const Model model = fit(rows.data(), options);
  EXPECT_THAT(model.report.collinear_features, ElementsAre(1, 3));
  EXPECT_EQ(model.report.rank, 3);
  for (std::size_t k = 0; k < 3; ++k) {
    EXPECT_NEAR(model.class_equations[k].coefficients[3],
                0.3 * full_rank.class_equations[k].coefficients[1], 1e-9);
  }
}

TEST(Softmax, DetectsSingleSeparableClass) {
  for (const double separable_class : {0, 1, 2}) {
    TestRows rows = make_correlated_rows(300, 3, 3);
    rows.add_column(
        [&](std::size_t i) { return (rows.y[i] == separable_class ? 5 : 0) + std::sin(i); });
    const Report report =
        fit_allowing_failure(rows.data(), {.loss = Loss::logistic, .l2 = 0}).report;
    EXPECT_EQ(report.status, Status::separable);
    EXPECT_THAT(report.separating_features, ElementsAre(3));
    EXPECT_THAT(report.message, HasSubstr("some classes from others"));
  }
}

TEST(Softmax, BalancedClassWeightMatchesInverseFrequencyWeights) {
  TestRows rows = make_correlated_rows(300, 2, 3);
  const Model balanced =
      fit(rows.data(),
          {.loss = Loss::logistic, .standardize = false, .class_weight = ClassWeight::balanced});
  for (const double y : rows.y)
    rows.weights.push_back(1 / static_cast<double>(std::ranges::count(rows.y, y)));
  EXPECT_LT(compute_max_kkt_violation(rows.data(), balanced), 1e-12);
}

TEST(Softmax, ZeroWeightClassHasZeroProbability) {
  TestRows rows = make_correlated_rows(200, 3, 3);
  for (const double y : rows.y) rows.weights.push_back(y == 1 ? 0 : 1);
  for (const double l1 : {0.0, 0.01}) {
    const Model model = fit(rows.data(), {.loss = Loss::logistic, .l1 = l1});
    EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-9);
    EXPECT_EQ(model.predict(rows.data().x).probabilities[1], 0);
  }
}

TEST(Softmax, BatchDescentMatchesNaiveImplementation) {
  const TestRows rows = make_correlated_rows(60, 3, 4);
  Options options{.loss = Loss::logistic,
                  .solver = Solver::gd,
                  .standardize = false,
                  .max_iter = 5,
                  .learning_rate = 0.3};
  Model expected = fit(rows.data(), options);
  for (int step = 0; step < 5; ++step) {
    const auto gradients = compute_loss_gradients(rows.data(), expected);
    for (std::size_t k = 0; k < 4; ++k) {
      expected.class_equations[k].intercept -= 0.3 * gradients[k][0];
      for (std::size_t j = 0; j < 3; ++j)
        expected.class_equations[k].coefficients[j] -= 0.3 * gradients[k][j + 1];
    }
  }
  options.max_iter = 10;
  EXPECT_LT(compute_max_difference(fit(rows.data(), options).margins(rows.data().x),
                                   expected.margins(rows.data().x)),
            1e-13);
}

TEST(Softmax, FirstOrderSolversConvergeWithAutomaticRate) {
  const TestRows rows = make_correlated_rows(500, 4, 5);
  for (const char* storage : {"rows_double", "csr32_double"}) {
    for (const Solver solver : {Solver::gd, Solver::sgd}) {
      const Report report =
          fit(store_rows(rows, storage).data,
              {.loss = Loss::logistic, .solver = solver, .l2 = 0.01, .standardize = true})
              .report;
      EXPECT_LT(report.gap.value(), solver == Solver::gd ? 1e-8 : 1e-3);
    }
  }
}

TEST(Softmax, MatchesReferenceObjectiveOnDnaData) {
  if (!exists(get_third_party_path("libsvm")))
    GTEST_SKIP() << "the LIBSVM data sets were not found";
  const Model model =
      fit_file(get_third_party_path("libsvm/dna.scale"), {.loss = Loss::logistic}).model;
  EXPECT_NEAR(model.report.objective, 0.0796152228, 1e-10);
}

}  // namespace
}  // namespace gradfit::test
