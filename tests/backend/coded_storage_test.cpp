// Coded rows and Hessians that are summed by level, checked against the same rows as dense
// indicator columns.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <ranges>
#include <vector>

#include "backend/cpu/cpu_backend.hpp"
#include "core/coded_columns.hpp"
#include "core/random.hpp"
#include "reduction/operations/loss_evaluation.hpp"
#include "reduction/resident_dataset.hpp"
#include "support/opaque_backend.hpp"

namespace gradfit::test {
namespace {

/// Three categories around two numbers. The first pair has more cells than rows.
struct CodedRows {
  static constexpr std::size_t row_count = 1003;
  static constexpr std::size_t feature_count = 155;

  CodedRows() {
    Random random(1);
    for (std::size_t row = 0; row < row_count; ++row) {
      double* indicators = &dense_values[row * feature_count];
      for (const std::size_t j : columns.numeric_features)
        numbers.push_back(indicators[j] = 5 + random.draw_normal());
      for (const LevelRange levels : columns.categories) {
        const std::size_t j = levels.first + random.draw_index(levels.count);
        codes.push_back(static_cast<std::int32_t>(j));
        indicators[j] = 1;
      }
      y.push_back(static_cast<double>(random.draw_index(2)));
      weights.push_back(static_cast<double>(random.draw_index(3)));
    }
    for (double& parameter : theta) parameter = random.draw_normal() / 2;
    for (const std::size_t j : columns.numeric_features) {
      scaling.shift[j] = 4;
      scaling.scale[j] = 0.5;
    }
  }

  [[nodiscard]] Data get_coded() const {
    return {{row_count, feature_count, CodedStorage{&columns, numbers.data(), 2, codes.data()}},
            y,
            weights};
  }
  [[nodiscard]] Data get_dense() const {
    return {Matrix::row_major(dense_values.data(), row_count, feature_count), y, weights};
  }
  [[nodiscard]] LossEvaluation make_spec(const HessianSpec& hessian) const {
    return {.point = {{Loss::logistic}, &scaling, theta},
            .gradient = GradientKind::plain,
            .hessian = hessian,
            .computes_diagonal = true};
  }

  CodedColumns columns{{{0, 90}, {91, 60}, {152, 3}}, feature_count};
  std::vector<double> dense_values = std::vector<double>(row_count * feature_count);
  std::vector<double> numbers;
  std::vector<std::int32_t> codes;
  std::vector<double> y;
  std::vector<double> weights;
  std::vector<double> theta = std::vector<double>(feature_count + 1);
  ColumnScaling scaling{std::vector<double>(feature_count), std::vector(feature_count + 1, 1.0)};
};

/// Returns the upper triangle of the Hessian that `sums` holds in compressed form.
std::vector<double> expand_grouped_sums(const LossEvaluation::Result& sums,
                                        std::span<const LevelRange> categories) {
  constexpr std::size_t size = CodedRows::feature_count + 1;
  std::vector<double> hessian(size * size);
  const auto add_entry = [&](std::size_t i, std::size_t j, double value) {
    hessian[std::min(i, j) * size + std::max(i, j)] += value;
  };
  const std::vector<std::size_t> dense = list_numeric_features(categories, size);
  for (std::size_t i = 0; i < dense.size(); ++i) {
    for (std::size_t j = i; j < dense.size(); ++j)
      add_entry(dense[i], dense[j], sums.hessian[i * dense.size() + j]);
  }
  auto table = sums.groups.tables.begin();
  for (std::size_t a = 0; a < categories.size(); ++a) {
    for (std::size_t level = 0; level < categories[a].count; ++level) {
      const double* row = &sums.groups.level_sums[a][level * GroupedSums::get_stride(2)];
      const std::size_t i = categories[a].first + level;
      for (std::size_t j = 0; j < dense.size(); ++j) add_entry(i, dense[j], row[j]);
      add_entry(i, i, row[dense.size() - 1]);
    }
    for (std::size_t b = a + 1; b < categories.size(); ++b) {
      for (const Cell& cell : (table++)->runs | std::views::join)
        add_entry(categories[a].first + cell.row, categories[b].first + cell.column, cell.weight);
    }
  }
  return hessian;
}

auto is_near_vector(const std::vector<double>& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-10), expected);
}

TEST(CodedStorage, GroupedSumsOfEveryStorageEqualTheDenseHessian) {
  const CodedRows rows;
  ThreadPool thread_pool(2);
  const auto reduce = [&](const Data& data, const Backend& backend, const HessianSpec& spec) {
    return ResidentDataset(data, backend, thread_pool).reduce(rows.make_spec(spec));
  };
  const LossEvaluation::Result expected = reduce(rows.get_dense(), get_cpu_backend(), {});
  const std::vector expected_hessian(std::from_range, expected.hessian);
  const HessianSpec spec{.categories = {{91, 60}, {0, 90}, {152, 3}}, .max_cell_count = SIZE_MAX};
  OwnedRows csr;
  csr.append(rows.get_coded());
  LossEvaluation::Result merged =
      reduce(slice_rows(rows.get_coded(), {0, 401}), get_cpu_backend(), spec);
  merged.merge(
      reduce(slice_rows(rows.get_coded(), {401, CodedRows::row_count}), get_cpu_backend(), spec));

  for (const LossEvaluation::Result& actual :
       {reduce(rows.get_coded(), get_cpu_backend(), spec),
        reduce(rows.get_coded(), get_opaque_backend(), spec),
        reduce(csr.get_view(), get_cpu_backend(), spec), merged}) {
    EXPECT_NEAR(actual.loss, expected.loss, 1e-10);
    EXPECT_THAT(actual.gradient, is_near_vector(expected.gradient));
    EXPECT_THAT(actual.diagonal, is_near_vector(expected.diagonal));
    EXPECT_THAT(expand_grouped_sums(actual, spec.categories), is_near_vector(expected_hessian));
  }
}

TEST(CodedStorage, GroupedSumsAboveTheCellLimitAreIncomplete) {
  const CodedRows rows;
  ThreadPool thread_pool(1);
  const GroupedSums sums =
      ResidentDataset(rows.get_coded(), get_cpu_backend(), thread_pool)
          .reduce(rows.make_spec({.categories = rows.columns.categories, .max_cell_count = 100}))
          .groups;
  EXPECT_TRUE(sums.is_incomplete);
  EXPECT_TRUE(sums.tables.empty());
}

TEST(CodedStorage, ColumnSummariesEqualThoseOfIndicators) {
  const CodedRows rows;
  ThreadPool thread_pool(2);
  const auto summarize = [&](const Data& data) {
    return ResidentDataset(data, get_cpu_backend(), thread_pool).summarize_features();
  };
  for (const auto& [actual, expected] :
       std::views::zip(summarize(rows.get_coded()), summarize(rows.get_dense()))) {
    EXPECT_NEAR(actual.mean, expected.mean, 1e-12);
    EXPECT_NEAR(actual.standard_deviation, expected.standard_deviation, 1e-12);
    EXPECT_EQ(actual.max_abs_deviation, expected.max_abs_deviation);
  }
}

}  // namespace
}  // namespace gradfit::test
