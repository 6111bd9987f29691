// A reduction must give the same result on one resident batch and on many streamed ones.

#include <gtest/gtest.h>

#include <cmath>
#include <vector>

#include "data/streamed_source.hpp"
#include "reduction/operations/hessian_product.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/operations/max_row_norm.hpp"
#include "reduction/operations/saturated_log_likelihood.hpp"
#include "reduction/operations/separation_counts.hpp"
#include "reduction/operations/trimmed_loss.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

/// A reduction that the library does not know: the size of each batch, in order.
struct BatchSizes {
  struct Result {
    std::vector<std::size_t> sizes;

    void merge(const Result& other) { sizes.append_range(other.sizes); }
  };

  static Result compute(Batch& batch) { return {{batch.shape.row_count}}; }
};

class ReductionStorage : public testing::Test {
 protected:
  static constexpr std::size_t row_count = 6000;
  static constexpr double tolerance = 1e-12;

  ReductionStorage() {
    // Holds out the first third, which is several whole batches, and every tenth row.
    for (std::size_t row = 0; row < row_count; ++row)
      split_ids.push_back(row < row_count / 3 || row % 10 == 0 ? test_split
                                                               : always_training_split);
    streamed_source.file.append({rows.data(), split_ids});
    resident = ResidentSource({rows.data(), split_ids}).make_dataset({}, 1, false, thread_pool);
    streamed = streamed_source.make_dataset({}, 1, false, thread_pool);
  }

  [[nodiscard]] EvaluationPoint make_point(double damping = 0) const {
    return {{Loss::logistic}, &scaling, theta, CurvatureKind::observed, damping};
  }

  const TestRows rows = TestRows::make_synthetic("logistic", row_count, 3);
  const ColumnScaling scaling{{0.5, -1, 0}, {2, 0.25, 1, 1}, 0, 1.0 / row_count};
  const std::vector<double> theta{0.3, -0.2, 0.1, 0.4};
  std::vector<SplitId> split_ids;
  ThreadPool thread_pool{2};
  StreamedSource streamed_source{200'000, true};
  std::unique_ptr<Dataset> resident;
  std::unique_ptr<Dataset> streamed;
};

TEST_F(ReductionStorage, NewReductionRunsOnSelectedRowsOfEveryBatch) {
  constexpr std::size_t selected_count = row_count * 2 / 3 * 9 / 10;
  EXPECT_EQ(resident->reduce(BatchSizes()).sizes, std::vector{selected_count});
  const std::vector<std::size_t> sizes = streamed->reduce(BatchSizes()).sizes;
  EXPECT_GT(sizes.size(), 3);
  EXPECT_GT(std::ranges::min(sizes), 0);
  EXPECT_EQ(std::ranges::fold_left(sizes, std::size_t{0}, std::plus()), selected_count);
  EXPECT_EQ(streamed->get_pass_count(), 1);
}

TEST_F(ReductionStorage, LossEvaluationMergesEveryMember) {
  const std::vector<double> metric(3, 1);
  const LossEvaluation evaluation{
      make_point(), GradientKind::plain, HessianSpec(), TopRowSpec{7, metric}, theta, true, true};
  const LossEvaluation::Result expected = resident->reduce(evaluation);
  const LossEvaluation::Result actual = streamed->reduce(evaluation);
  using Result = LossEvaluation::Result;
  EXPECT_NEAR(actual.loss, expected.loss, tolerance);
  EXPECT_NEAR(actual.pearson, expected.pearson, tolerance);
  for (const auto member :
       {&Result::curvatures, &Result::gradient, &Result::diagonal, &Result::first_moments})
    EXPECT_LT(compute_max_difference(actual.*member, expected.*member), tolerance);
  EXPECT_LT(compute_max_difference(actual.hessian, expected.hessian), tolerance);
  EXPECT_NEAR(actual.max_margin_change.of_weighted_rows,
              expected.max_margin_change.of_weighted_rows, tolerance);
  EXPECT_NEAR(actual.max_margin_change.of_curved_rows, expected.max_margin_change.of_curved_rows,
              tolerance);
  ASSERT_EQ(actual.top_rows.at(0).size(), 7);
  EXPECT_LT(compute_max_difference(actual.top_rows[0].values, expected.top_rows[0].values),
            tolerance);
  EXPECT_NEAR(actual.top_rows[0].total_leverage, expected.top_rows[0].total_leverage, tolerance);
}

TEST_F(ReductionStorage, HessianProductDoesNotDependOnEarlierPasses) {
  const LossEvaluation damped{.point = make_point(0.5), .caches_curvature = true};
  const CurvatureCache cache = resident->reduce(damped).curvature_cache.value();
  const std::vector<double> expected =
      resident->reduce(HessianProduct{damped.point, theta, {}, cache.values}).products;
  for (Dataset* dataset : {resident.get(), streamed.get()}) {
    dataset->reduce(LossEvaluation{.point = make_point(0.1), .caches_curvature = true});
    EXPECT_LT(compute_max_difference(dataset->reduce(HessianProduct{damped.point, theta}).products,
                                     expected),
              tolerance);
    EXPECT_GT(compute_max_difference(dataset->reduce(HessianProduct{make_point(), theta}).products,
                                     expected),
              1e-3);
  }
}

TEST_F(ReductionStorage, ScalarReductionsMatchResidentRows) {
  const SeparationCounts separation{{Loss::logistic}, scaling, theta};
  const SeparationCounts::Result counts = streamed->reduce(separation);
  EXPECT_EQ(counts.improved_row_count, resident->reduce(separation).improved_row_count);
  EXPECT_EQ(counts.improved_row_count + counts.worsened_row_count, resident->get_shape().row_count);

  const TrimmedLoss trimmed{make_point(), 0.08};
  EXPECT_NEAR(streamed->reduce(trimmed).value, resident->reduce(trimmed).value, tolerance);
  EXPECT_LT(streamed->reduce(trimmed).value, resident->reduce(LossEvaluation{make_point()}).loss);

  // A Poisson count of 1 has probability 1/e at its own mean, and a count of 0 has probability 1.
  const double positive_count =
      resident->compute_class_fractions()[1] * resident->get_shape().total_weight;
  EXPECT_NEAR(streamed->reduce(SaturatedLogLikelihood{{Loss::poisson}}).value, -positive_count,
              1e-9);
  EXPECT_NEAR(streamed->reduce(MaxRowNorm{&scaling}).squared_norm,
              resident->reduce(MaxRowNorm{&scaling}).squared_norm, tolerance);
}

}  // namespace
}  // namespace gradfit::test
