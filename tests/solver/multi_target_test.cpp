// Least squares with multiple targets and one feature matrix.

#include <gmock/gmock.h>

#include <cmath>

#include "core/random.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

/// More targets than one pass over the rows handles. Target 0 is constant, and target 1 is exactly
/// linear in the features.
struct TargetMatrix {
  static constexpr std::size_t target_count = 19;

  explicit TargetMatrix(const TestRows& rows) {
    Random random(1);
    for (std::size_t i = 0; i < rows.size(); ++i) {
      values.insert(values.end(), {5, 2 * rows.at(i, 0) - rows.at(i, 1)});
      for (std::size_t k = 2; k < target_count; ++k)
        values.push_back(rows.y[i] + rows.at(i, k % rows.column_count) + random.draw_normal() +
                         100);
    }
  }
  [[nodiscard]] Matrix get_matrix() const {
    return Matrix::row_major(values.data(), values.size() / target_count, target_count);
  }
  [[nodiscard]] std::vector<double> get_column(std::size_t k) const {
    std::vector<double> column;
    for (std::size_t index = k; index < values.size(); index += target_count)
      column.push_back(values[index]);
    return column;
  }

  std::vector<double> values;
};

/// Compares `fit_targets` with separate fits. If `expect_shared_factorization` is true, no target
/// may fall back to a separate fit, which would report a nonzero pass count.
void expect_matches_single_target_fits(const TestRows& rows, const std::string& storage,
                                       const Options& options,
                                       bool expect_shared_factorization = true) {
  const TargetMatrix targets(rows);
  const StoredRows stored = store_rows(rows, storage);
  const Data& data = stored.data;
  const std::vector<TargetFit> fits =
      fit_targets(data.x, targets.get_matrix(), data.weights, options);
  ASSERT_EQ(fits.size(), TargetMatrix::target_count);
  Options single_target_options = options;
  single_target_options.loss = Loss::squared;
  for (const std::size_t k : {0, 1, 2, 18}) {
    SCOPED_TRACE(k);
    const Model expected =
        fit({data.x, targets.get_column(k), data.weights}, single_target_options);
    EXPECT_EQ(fits[k].report.status, Status::converged);
    EXPECT_EQ(fits[k].report.passes == 0, expect_shared_factorization);
    EXPECT_LT(compute_max_difference(fits[k].coefficients, expected.coefficients), 1e-8);
    EXPECT_NEAR(fits[k].intercept, expected.intercept, 1e-8);
    EXPECT_NEAR(fits[k].report.objective, expected.report.objective, 1e-8);
    EXPECT_EQ(fits[k].report.rank, expected.report.rank);
  }
}

TEST(MultiTarget, MatchesSingleTargetFitsInEveryStorageFormat) {
  for (TestRows rows : {make_correlated_rows(203, 9, 0), make_correlated_rows(21, 37, 0)}) {
    for (std::size_t i = 0; i < rows.size(); ++i)
      rows.weights.push_back(static_cast<double>(i % 4));
    for (const std::string& storage : get_storage_names()) {
      SCOPED_TRACE(storage);
      expect_matches_single_target_fits(rows, storage, {});
      expect_matches_single_target_fits(rows, storage, {.l2 = 0.3});
      expect_matches_single_target_fits(rows, storage,
                                        {.l2 = 0.01, .standardize = false, .intercept = false});
    }
  }
}

TEST(MultiTarget, ReturnsMinimumNormSolutionForCollinearColumns) {
  TestRows rows = make_correlated_rows(100, 4, 0);
  rows.add_column([&](std::size_t i) { return 3 * rows.at(i, 0) + rows.at(i, 2); });
  rows.add_column([](std::size_t /*row*/) { return 7; });
  expect_matches_single_target_fits(rows, get_storage_names().front(), {});
}

TEST(MultiTarget, FallsBackToSeparateFitsForDuplicateWideRows) {
  TestRows rows = make_correlated_rows(10, 20, 0);
  for (std::size_t j = 0; j < rows.column_count; ++j) rows.at(3, j) = rows.at(8, j);
  expect_matches_single_target_fits(rows, get_storage_names().front(), {}, false);
}

TEST(MultiTarget, IsBitIdenticalForAnyNumberOfThreads) {
  for (const TestRows& rows :
       {make_correlated_rows(20000, 30, 0), make_correlated_rows(300, 900, 0)}) {
    const TargetMatrix targets(rows);
    const auto fit_last_target = [&](std::int64_t thread_count) {
      return fit_targets(rows.data().x, targets.get_matrix(), {},
                         {.l2 = 0.1, .threads = thread_count})
          .back()
          .coefficients;
    };
    EXPECT_EQ(fit_last_target(1), fit_last_target(3));
  }
}

TEST(MultiTarget, RejectsInvalidInputWithSpecificError) {
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  const TestRows rows = make_correlated_rows(30, 3, 0);
  TargetMatrix targets(rows);
  const auto expect_error = [&](const Matrix& y, const Options& options,
                                const char* expected_message) {
    EXPECT_THAT([&] { fit_targets(rows.data().x, y, {}, options); },
                ThrowsMessage<Error>(HasSubstr(expected_message)));
  };
  expect_error(targets.get_matrix(), {.l1 = 1}, "--l1 supports only a single target");
  expect_error(targets.get_matrix(), {.l2 = cross_validated}, "only a single target");
  expect_error(Matrix::row_major(targets.values.data(), 29, 2), {}, "29");
  targets.values[4 * TargetMatrix::target_count + 3] = NAN;
  expect_error(targets.get_matrix(), {}, "y[4, 3] is NaN");
}

}  // namespace
}  // namespace gradfit::test
