#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "core/random.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

/// Generates independent normal columns, of which the first 20 determine the target. That is a
/// class index, or continuous if `class_count` is 0.
TestRows make_wide_rows(std::size_t row_count, std::size_t column_count, std::size_t class_count) {
  Random random(class_count);
  TestRows rows{column_count, std::vector<double>(row_count * column_count), {}};
  for (double& x : rows.x) x = 3 + random.draw_normal();
  for (std::size_t i = 0; i < row_count; ++i) {
    std::vector<double> scores(std::max<std::size_t>(1, class_count));
    for (double& score : scores) score = random.draw_normal();
    for (std::size_t j = 0; j < 20; ++j) scores[j % scores.size()] += (rows.at(i, j) - 3) / 2;
    rows.y.push_back(class_count == 0
                         ? scores[0]
                         : static_cast<double>(std::ranges::max_element(scores) - scores.begin()));
    rows.weights.push_back(static_cast<double>(random.draw_index(8)) / 4);
  }
  return rows;
}

/// Generates log-normal columns of very different scales, and classes of which the last has at
/// most 5 rows.
TestRows make_log_normal_rows(std::uint64_t seed) {
  Random random(seed);
  const std::size_t row_count = 100 << random.draw_index(3);
  const std::size_t class_count = 3 + random.draw_index(3);
  TestRows rows =
      make_correlated_rows(row_count, 10 + random.draw_index(25), class_count - 1, seed);
  for (std::size_t j = 0; j < rows.column_count; ++j) {
    const double sigma = 0.5 + 3 * random.draw_uniform();
    const double scale = std::pow(10, 6 * random.draw_uniform() - 1);
    for (std::size_t i = 0; i < row_count; ++i)
      rows.at(i, j) = scale * std::exp(sigma * rows.at(i, j));
  }
  std::fill_n(rows.y.begin(), 1 + random.draw_index(5), static_cast<double>(class_count - 1));
  return rows;
}

TEST(WorkingSet, ConvergesOnWideRowsInEachDenseLayout) {
  for (const std::size_t class_count : {0, 2, 3}) {
    // The row count is no multiple of the vector width, and the support approaches it.
    const TestRows rows = make_wide_rows(class_count == 0 ? 403 : 203, 2500, class_count);
    for (const char* storage : {"rows_double", "columns_double"}) {
      Options options{
          .loss = class_count > 0 ? Loss::logistic : Loss::squared, .l2 = 0, .l1 = 0.01};
      options.threads = 1;
      const Model model = fit(store_rows(rows, storage).data, options);
      EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-9) << class_count << storage;
      options.threads = 3;
      EXPECT_EQ(fit(store_rows(rows, storage).data, options).coefficients, model.coefficients);
    }
  }
}

TEST(WorkingSet, PathMatchesSeparateFits) {
  for (const auto& [class_count, l2_ratio] : {std::pair(0, 0.0), {0, 0.5}, {2, 0.0}}) {
    TestRows rows = make_wide_rows(150, 4000, class_count);
    Options options{
        .loss = class_count > 0 ? Loss::logistic : Loss::squared, .l2 = 0, .l1 = cross_validated};
    options.standardize = false;
    options.plan.keeps_fits = true;
    auto& path = options.plan.paths.emplace_back();
    for (int k = 0; k < 40; ++k) {
      const double l1 = (class_count > 0 ? 0.2 : 1.5) * std::pow(0.93, k);
      path.push_back({l1, l2_ratio * l1});
    }
    for (std::size_t fold = 0; fold < 3; ++fold) {
      Fold& indices = options.plan.folds.emplace_back();
      for (std::size_t i = 0; i < rows.size(); ++i)
        (i % 3 == fold ? indices.test : indices.train).push_back(i);
    }
    const CrossValidation results = fit(rows.data(), options).cross_validation.value();
    EXPECT_EQ(results.unfinished, 0);

    for (const std::size_t i : options.plan.folds[1].test) rows.weights[i] = 0;
    for (const std::size_t k : {5, 22, 39}) {
      Options single{.loss = options.loss, .l2 = path[k].l2, .l1 = path[k].l1};
      single.standardize = false;
      const Model expected = fit(rows.data(), single);
      EXPECT_LT(compute_max_kkt_violation(rows.data(), expected), 1e-6);
      EXPECT_LT(compute_max_difference(results.candidates[k].trials[1].equations[0].coefficients,
                                       expected.coefficients),
                1e-5)
          << class_count << " classes, penalty " << k;
    }
  }
}

TEST(WorkingSet, SoftmaxConvergesOnLogNormalColumnsWithRareClass) {
  constexpr int problem_count = 20;
  std::int64_t iteration_count = 0;
  for (int seed = 0; seed < problem_count; ++seed) {
    const TestRows rows = make_log_normal_rows(seed);
    Options options{.loss = Loss::logistic, .l2 = 0, .l1 = 0.1 / static_cast<double>(rows.size())};
    options.standardize = false;
    const Model model = fit_allowing_failure(rows.data(), options);
    EXPECT_EQ(model.report.status, Status::converged) << "seed " << seed;
    EXPECT_LT(compute_max_kkt_violation(rows.data(), model), 1e-7) << "seed " << seed;
    iteration_count += model.report.iterations;
  }
  EXPECT_LT(iteration_count, 80 * problem_count);
}

}  // namespace
}  // namespace gradfit::test
