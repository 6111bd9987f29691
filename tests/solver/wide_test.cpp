// Fits with more columns than rows.

#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

/// Sparse rows that share no column: row i has the values 1 and 2 in columns 2i and 2i + 1.
struct DisjointRows {
  explicit DisjointRows(std::int32_t row_count) {
    Random random(0);
    for (std::int32_t i = 0; i < row_count; ++i) {
      values.insert(values.end(), {1, 2});
      column_indices.insert(column_indices.end(), {2 * i, 2 * i + 1});
      row_offsets.push_back(2 * i + 2);
      y.push_back(random.draw_normal());
    }
  }
  [[nodiscard]] Data data() const {
    return {Matrix::csr(values.data(), column_indices.data(), row_offsets.data(), y.size(),
                        2 * y.size()),
            y};
  }

  std::vector<double> values;
  std::vector<std::int32_t> column_indices;
  std::vector<std::int32_t> row_offsets{0};
  std::vector<double> y;
};

TEST(WideData, SquaredLossMatchesClosedForm) {
  const DisjointRows disjoint_rows(5000);
  const double mean = std::accumulate(disjoint_rows.y.begin(), disjoint_rows.y.end(), 0.0) / 5000;
  for (const double l2 : {0.0, 1e-3}) {
    std::vector<double> expected;
    for (const double y : disjoint_rows.y) {
      const double coefficient = (y - mean) / (5 + l2 * 5000 / 2);
      expected.insert(expected.end(), {coefficient, 2 * coefficient});
    }
    const Model model = fit(disjoint_rows.data(), {.l2 = l2});
    EXPECT_LT(compute_max_difference(model.coefficients, expected), 1e-6);
    EXPECT_EQ(model.report.collinear_features.size(), l2 == 0 ? 10000 : 0);
  }
}

TEST(WideData, NonnegativeFitConvergesInFewIterations) {
  for (const std::size_t class_count : {0, 2}) {
    const TestRows rows = make_correlated_rows(150, 600, class_count);
    for (const Options& options :
         {Options{.l2 = class_count == 0 ? 0 : 1e-4, .positive = true},
          Options{.l2 = 0.01, .positive = true}, Options{.l2 = 0, .positive = true, .l1 = 0.01}}) {
      const Model model = fit(rows.data(), options);
      EXPECT_LE(model.report.iterations, 5);
      const double l1 = options.l1.value_or(0);
      Options unstandardized_options = options;
      unstandardized_options.standardize = false;
      const Model unstandardized = fit(rows.data(), unstandardized_options);
      const std::vector<double> gradient =
          compute_loss_gradients(rows.data(), unstandardized).front();
      for (std::size_t j = 0; j < rows.column_count; ++j) {
        const double subgradient =
            gradient[j + 1] + l1 + options.l2.value() * unstandardized.coefficients[j];
        ASSERT_GE(unstandardized.coefficients[j], 0);
        ASSERT_LT(unstandardized.coefficients[j] > 0 ? std::abs(subgradient) : -subgradient, 1e-5);
      }
    }
  }
}

TEST(WideData, DuplicateColumnsGetEqualCoefficientsUnderBounds) {
  TestRows rows = make_correlated_rows(5000, 60, 0);
  for (std::size_t i = 0; i < rows.size(); ++i) rows.y[i] += 10 * rows.at(i, 5);
  rows.add_column([&](std::size_t i) { return rows.at(i, 5); });
  const Model model = fit(rows.data(), {.positive = true});
  EXPECT_GT(model.coefficients[5], 1);
  EXPECT_NEAR(model.coefficients[5], model.coefficients[60], 1e-6);
  EXPECT_THAT(model.report.collinear_features, testing::ElementsAre(5, 60));
}

TEST(WideData, LogisticFitHasZeroGradient) {
  DisjointRows disjoint_rows(5000);
  for (double& y : disjoint_rows.y) y = y > 1 ? 1 : 0;
  const Model model = fit(disjoint_rows.data());
  const Predictions predictions = model.predict(disjoint_rows.data().x);
  for (std::size_t i = 0; i < disjoint_rows.y.size(); ++i) {
    ASSERT_NEAR(model.coefficients[2 * i],
                disjoint_rows.y[i] - predictions.probabilities[2 * i + 1], 1e-4);
  }
  EXPECT_EQ(fit_allowing_failure(disjoint_rows.data(), {.l2 = 0}).report.status, Status::separable);
}

TEST(WideData, FitsMillionSparseColumns) {
  const WordCountData documents(400, 1'000'000, 2);
  EXPECT_LT(compute_max_kkt_violation(documents.data(), fit(documents.data())), 1e-4);
}

TEST(WideData, MergingSingleRowColumnsPreservesSolution) {
  for (const std::size_t class_count : {2, 4}) {
    const WordCountData documents(200, 50'000, class_count);
    Data data = documents.data();
    std::vector<double> weights(data.y.size());
    for (std::size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<double>(i % 3);
    data.weights = weights;
    for (const Loss loss : {Loss::squared, Loss::logistic}) {
      Options options{.loss = loss, .l2 = 0.1, .tol = 1e-14};
      const Model merged = fit(data, options);
      options.start.resize(50'001 * merged.equations().size());  // Disables column merging.
      const Model unmerged = fit(data, options);
      EXPECT_NE(merged.equations()[0].coefficients, unmerged.equations()[0].coefficients);
      EXPECT_LT(compute_max_difference(merged.equations()[0].coefficients,
                                       unmerged.equations()[0].coefficients),
                1e-6);
      EXPECT_NEAR(merged.report.objective, unmerged.report.objective, 1e-12);
      EXPECT_EQ(merged.report.constant_features, unmerged.report.constant_features);
    }
  }
}

TEST(WideData, TakesFewPassesWithVaryingColumnScales) {
  TestRows rows = make_correlated_rows(150, 700, 0);
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::size_t j = 0; j < rows.column_count; ++j) rows.at(i, j) *= std::pow(1.01, j);
  }
  const Model model = fit(rows.data(), {.l2 = 0.01, .standardize = false});
  EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-8);
  EXPECT_LT(model.report.passes, 60);
}

TEST(WideData, TakesFewPassesWithSomeHighNormRows) {
  for (const std::size_t class_count : {2, 3}) {
    const WordCountData documents(2000, 8000, class_count);
    for (const Loss loss : {Loss::squared, Loss::logistic}) {
      const Model model = fit(documents.data(), {.loss = loss, .l2 = 1e-3});
      EXPECT_LT(compute_max_kkt_violation(documents.data(), model), 1e-5);
      EXPECT_LT(model.report.passes, 500) << class_count << ' ' << to_string(loss);
    }
  }
}

}  // namespace
}  // namespace gradfit::test
