// Least squares along a sequence of penalties.

#include <gmock/gmock.h>

#include <array>
#include <gradfit/gradfit.hpp>
#include <gradfit/penalty_path.hpp>

#include "core/random.hpp"

namespace gradfit::test {
namespace {

TEST(PenaltyPath, MatchesSeparateFitsWithIntercept) {
  constexpr std::size_t row_count = 60;
  constexpr std::size_t column_count = 5;
  Random random(1);
  std::vector<double> x(row_count * column_count);
  for (double& value : x) value = 100 + random.draw_normal();
  std::vector<double> y;
  y.reserve(row_count);
  for (std::size_t i = 0; i < row_count; ++i)
    y.push_back(2 * x[i * column_count] - x[i * column_count + 1] + random.draw_normal());
  const Data data{Matrix::row_major(x.data(), row_count, column_count), y};
  // The last two have no L1 term, so they are solved on the rows.
  const std::array<Penalty, 4> penalties{{{1, 0.5}, {0.1, 0}, {0, 0.1}, {0, 0}}};

  for (const bool positive : {false, true}) {
    const std::vector<TargetFit> fits = fit_penalty_path(data, penalties, {.positive = positive});
    ASSERT_EQ(fits.size(), penalties.size());
    for (std::size_t k = 0; k < fits.size(); ++k) {
      Options options{.l2 = penalties[k].l2, .standardize = false};
      options.l1 = penalties[k].l1;
      options.positive = positive;
      const Model expected = fit(data, options);
      EXPECT_EQ(fits[k].report.status, Status::converged);
      EXPECT_NEAR(fits[k].intercept, expected.intercept, 1e-6);
      EXPECT_THAT(fits[k].coefficients,
                  testing::Pointwise(testing::DoubleNear(1e-8), expected.coefficients));
    }
  }
}

TEST(PenaltyPath, RejectsInvalidArguments) {
  const std::vector<double> values{1, 2, 4};
  const Data data{Matrix::row_major(values.data(), values.size(), 1), values};
  EXPECT_THROW(fit_penalty_path(data, std::array{Penalty{-1, 0}}), Error);
  EXPECT_THROW(fit_penalty_path(data, std::array{Penalty{1, 0}}, {.start = {0}}), Error);
  EXPECT_THROW(fit_penalty_path(data, std::array{Penalty{1, 0}}, {.max_iter = 0}), Error);
}

}  // namespace
}  // namespace gradfit::test
