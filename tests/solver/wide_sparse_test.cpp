// L2-penalized fits to sparse rows with enough columns for nonlinear conjugate gradients.

#include <gtest/gtest.h>

#include <array>
#include <cmath>
#include <set>

#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

/// Returns word counts that are scaled so that each row has unit length.
WordCountData make_normalized_documents(std::size_t row_count, std::size_t column_count) {
  WordCountData documents(row_count, column_count, 2);
  for (std::size_t i = 0; i < row_count; ++i) {
    const std::span row(documents.values.begin() + documents.row_offsets[i],
                        documents.values.begin() + documents.row_offsets[i + 1]);
    double norm = 0;
    for (const double value : row) norm = std::hypot(norm, value);
    for (double& value : row) value /= norm;
  }
  return documents;
}

TEST(WideSparse, FitWithOffsetsIsOptimalForAnyThreadCount) {
  const WordCountData documents = make_normalized_documents(900, 40'000);
  constexpr double offset = 8;
  const std::vector offsets(documents.y.size(), offset);
  Data data = documents.data();
  data.offsets = offsets;
  for (const Loss loss : {Loss::squared, Loss::logistic}) {
    const auto fit_with_threads = [&](int thread_count) {
      return fit(data, {.loss = loss, .l2 = 1e-3, .tol = 1e-18, .threads = thread_count});
    };
    Model model = fit_with_threads(1);
    model.intercept += offset;  // The reference ignores offsets.
    EXPECT_LT(compute_max_kkt_violation(data, model), 1e-7);
    EXPECT_LT(model.report.passes, static_cast<double>(model.report.iterations) + 5);
    EXPECT_TRUE(fit_with_threads(5).coefficients == model.coefficients);
  }
}

TEST(WideSparse, ReportsEmptyColumnsAndRecordsPathWithoutChangingModel) {
  const WordCountData documents = make_normalized_documents(300, 40'000);
  const Model model = fit(documents.data());
  const std::set<std::size_t> stored_columns(documents.column_indices.begin(),
                                             documents.column_indices.end());
  std::vector<std::size_t> empty_columns;
  for (std::size_t j = 0; j < documents.column_count; ++j) {
    if (!stored_columns.contains(j)) empty_columns.push_back(j);
  }
  EXPECT_TRUE(model.report.constant_features == empty_columns);

  const Model plotted_model = fit(documents.data(), {.plots = true});
  EXPECT_TRUE(plotted_model.coefficients == model.coefficients);
  EXPECT_TRUE(plotted_model.report.path.back().equations[0].coefficients == model.coefficients);
}

TEST(WideSparse, NewtonCgContinuesAfterIterationLimit) {
  // More rows than columns, so that the last iterate becomes the start.
  constexpr std::size_t size = 33'000;
  WordCountData documents(0, size - 1, 2);
  for (std::size_t i = 0; i < size; ++i) {
    documents.column_indices.append_range(std::array{i % 50, 50 + i * i % (size - 51)});
    documents.values.append_range(std::array{1.0, std::cos(i)});
    documents.row_offsets.push_back(static_cast<std::int32_t>(documents.values.size()));
    documents.y.push_back(std::sin(i % 50) + std::sin(i));
  }
  const Model model = fit(documents.data(), {.l2 = 1e-4, .max_iter = 2});
  EXPECT_GT(model.report.passes, 6);
  EXPECT_LT(compute_max_kkt_violation(documents.data(), model), 1e-5);
}

}  // namespace
}  // namespace gradfit::test
