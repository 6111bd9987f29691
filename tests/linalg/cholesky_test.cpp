#include "linalg/cholesky.hpp"

#include <gmock/gmock.h>
#include <hwy/targets.h>

#include <algorithm>

#include "core/random.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

using DoubleVector = std::vector<double>;

/// Returns XᵀX for a random X with `size` columns, in which `duplicate_column` equals column 0.
std::vector<DoubleVector> make_gram_matrix(std::size_t size, std::size_t duplicate_column = 0) {
  Random random(size);
  std::vector gram(size, DoubleVector(size));
  for (std::size_t row = 0; row < size + 20; ++row) {
    DoubleVector x(size);
    for (double& value : x) value = random.draw_normal();
    x[duplicate_column] = x[0];
    for (std::size_t i = 0; i < size; ++i) {
      for (std::size_t j = 0; j < size; ++j) gram[i][j] += x[i] * x[j];
    }
  }
  return gram;
}

linalg::Cholesky make_unfactored_cholesky(const std::vector<DoubleVector>& gram) {
  linalg::Cholesky matrix(gram.size());
  for (std::size_t i = 0; i < gram.size(); ++i) std::ranges::copy(gram[i], matrix.get_row(i));
  return matrix;
}

/// Solves a system whose solution is 0 in `excluded_columns` and 1 elsewhere, and returns the
/// maximum absolute error.
double compute_solve_error(const linalg::Cholesky& factor, const std::vector<DoubleVector>& gram,
                           const std::vector<std::size_t>& excluded_columns = {}) {
  DoubleVector expected(gram.size(), 1);
  for (const std::size_t j : excluded_columns) expected[j] = 0;
  DoubleVector values(gram.size());
  for (std::size_t i = 0; i < gram.size(); ++i) {
    for (std::size_t j = 0; j < gram.size(); ++j) values[i] += gram[i][j] * expected[j];
  }
  for (const std::size_t j : excluded_columns) values[j] = 123;
  factor.solve(values.data());
  return compute_max_difference(values, expected);
}

class CholeskyFactor : public testing::TestWithParam<std::int64_t> {
 protected:
  void SetUp() override { hwy::SetSupportedTargetsForTest(GetParam()); }
  void TearDown() override { hwy::SetSupportedTargetsForTest(0); }

  ThreadPool thread_pool{3};
};

TEST_P(CholeskyFactor, SolvesAtBlockBoundarySizes) {
  for (const std::size_t size : {1, 7, 96, 97, 221}) {
    const auto gram = make_gram_matrix(size);
    linalg::Cholesky parallel = make_unfactored_cholesky(gram);
    linalg::Cholesky serial = parallel;
    EXPECT_TRUE(parallel.factorize(1e-9, &thread_pool).empty());
    EXPECT_LT(compute_solve_error(parallel, gram), 1e-11);
    serial.factorize(1e-9, nullptr);
    EXPECT_EQ(serial.get_row(size - 1)[size - 1], parallel.get_row(size - 1)[size - 1]);
  }
}

TEST_P(CholeskyFactor, ExcludesDuplicateAndRemovedColumns) {
  const auto gram = make_gram_matrix(130, 100);
  linalg::Cholesky factor = make_unfactored_cholesky(gram);
  EXPECT_THAT(factor.factorize(1e-9, &thread_pool), testing::ElementsAre(100));
  EXPECT_LT(compute_solve_error(factor, gram, {100}), 1e-11);
  for (const std::size_t j : {41, 3, 129}) factor.exclude_column(j);
  EXPECT_LT(compute_solve_error(factor, gram, {3, 41, 100, 129}), 1e-11);
}

INSTANTIATE_TEST_SUITE_P(Each, CholeskyFactor,
                         testing::ValuesIn(hwy::SupportedAndGeneratedTargets()),
                         [](const auto& test) { return hwy::TargetName(test.param); });

}  // namespace
}  // namespace gradfit::test
