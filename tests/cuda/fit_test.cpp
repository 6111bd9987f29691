// Compares whole fits on the CUDA back end with those on the CPU.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>

#include "backend/device_backend.hpp"
#include "core/random.hpp"
#include "support/rows.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// A loss and its number of margins per row.
using Family = std::pair<Loss, std::size_t>;

/// Returns correlated columns of different scales and offsets, and targets drawn for `family`.
TestRows make_rows(Family family, std::size_t row_count, std::size_t column_count) {
  Random random(row_count + column_count);
  TestRows rows{column_count, {}, {}};
  for (std::size_t i = 0; i < row_count; ++i) {
    const double common = random.draw_normal();
    double margin = 0;
    for (std::size_t j = 0; j < column_count; ++j) {
      const double value = common + random.draw_normal();
      rows.x.push_back(
          static_cast<float>(std::pow(10, j % 3) * (value + static_cast<double>(j % 5))));
      margin += j < 3 ? value * (0.4 - 0.3 * static_cast<double>(j)) : 0;
    }
    const double noisy = margin + random.draw_normal() / 2;
    const auto last_class = static_cast<double>(std::max<std::size_t>(1, family.second - 1));
    rows.y.push_back(
        family.first == Loss::logistic
            ? std::clamp(std::round(noisy + last_class / 2 + random.draw_normal() * last_class / 4),
                         0.0, last_class)
        : family.first == Loss::gamma ? std::exp(noisy)
        : family.first == Loss::poisson || family.first == Loss::tweedie
            ? std::floor(std::exp(noisy))
            : noisy);
  }
  return rows;
}

/// Fits `device_data` on the GPU and `data` on the CPU, and returns both models in that order.
std::pair<Model, Model> expect_same_fit(const Data& data, Options options,
                                        const std::optional<Data>& device_data = {}) {
  const Model expected = fit_allowing_failure(data, options);
  options.device = Device::cuda;
  const Model actual = fit_allowing_failure(device_data.value_or(data), options);
  EXPECT_EQ(actual.report.status, expected.report.status);
  if (expected.report.status == Status::separable) return {actual, expected};
  EXPECT_NEAR(actual.report.objective / expected.report.objective, 1, 1e-9);
  // Margins are accurate to about the root of the objective's tolerance.
  EXPECT_LT(compute_max_difference(actual.margins(device_data.value_or(data).x),
                                   expected.margins(data.x)),
            1e-3);
  return {actual, expected};
}

class CudaFit : public testing::TestWithParam<Family> {};

TEST_P(CudaFit, MatchesCpuUnderEachOption) {
  const TestRows rows = make_rows(GetParam(), 700, 6);
  const std::map<std::string, Options> cases{
      {"default", {}},
      {"unpenalized", {.l2 = 0}},
      {"no intercept", {.l2 = 0.01, .intercept = false}},
      {"L1", {.l1 = 0.02}},
      {"positive", {.l2 = 0.01, .positive = true}},
      {"test split", {.test_size = 0.3}},
      {"cross-validation", {.l2 = cross_validated, .folds = 2}},
      {"gradient descent", {.solver = Solver::gd, .max_iter = 20}}};
  for (auto [name, options] : cases) {
    SCOPED_TRACE(name);
    options.loss = GetParam().first;
    if (GetParam().second > 1 && options.positive) continue;
    const auto [actual, expected] = expect_same_fit(rows.data(), options);
    if (!options.solver) {
      EXPECT_EQ(actual.report.status, Status::converged);
    }
  }
}

TEST_P(CudaFit, MatchesCpuWithWeightsOffsetsAndStandardErrors) {
  TestRows rows = make_rows(GetParam(), 500, 4);
  std::vector<double> offsets;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows.weights.push_back(static_cast<double>(i % 4));
    if (GetParam().second == 1) offsets.push_back(std::sin(i) / 4);
  }
  Data data = rows.data();
  data.offsets = offsets;
  const auto [actual, expected] = expect_same_fit(data, {.loss = GetParam().first, .stats = true});
  const auto& estimates = expected.statistics.value().estimates;
  ASSERT_EQ(actual.statistics.value().estimates.size(), estimates.size());
  for (std::size_t j = 0; j < estimates.size(); ++j) {
    const auto& estimate = actual.statistics.value().estimates[j];
    EXPECT_NEAR(estimate.standard_error / estimates[j].standard_error, 1, 1e-4);
    EXPECT_NEAR(estimate.robust_standard_error / estimates[j].robust_standard_error, 1, 1e-4);
  }
}

TEST_P(CudaFit, UsesDeviceArraysInPlaceAndRepeatsBitForBit) {
  const TestRows rows = make_rows(GetParam(), 35'000 / GetParam().second, 3);
  for (const std::string storage : {"rows_float", "columns_double"}) {
    SCOPED_TRACE(storage);
    const StoredRows stored = store_rows(rows, storage);
    const BackendRows uploaded = get_cuda_backend().upload_rows({stored.data.x, {}});
    Data data = rows.data();
    std::visit([&](auto array) { data.x = view_on_device({data.x.rows, data.x.columns, array}); },
               std::get<DeviceStorage>(uploaded.data.x.storage).array);
    Options options{.loss = GetParam().first, .test_size = 0.2};
    const auto [actual, expected] = expect_same_fit(stored.data, options, data);
    EXPECT_EQ(actual.test.value().rows, expected.test.value().rows);
    options.device = Device::cuda;
    options.threads = 1;
    EXPECT_EQ(fit(stored.data, options).coefficients, actual.coefficients);
  }
}

INSTANTIATE_TEST_SUITE_P(Each, CudaFit,
                         testing::Values(Family(Loss::squared, 1), Family(Loss::logistic, 1),
                                         Family(Loss::poisson, 1), Family(Loss::gamma, 1),
                                         Family(Loss::tweedie, 1), Family(Loss::huber, 1),
                                         Family(Loss::logistic, 4)),
                         [](const auto& test) {
                           return get_test_name(test.param.first) +
                                  std::to_string(test.param.second);
                         });

TEST(CudaFitShapes, MatchCpuWithoutColumnsAndAroundTheLimitOfTheFusedKernel) {
  for (const std::size_t column_count : {0, 1024, 1025, 2100}) {
    SCOPED_TRACE(column_count);
    expect_same_fit(make_rows({Loss::logistic, 1}, 41, column_count).data(), {.l2 = 1});
  }
  expect_same_fit(make_rows({Loss::logistic, 3}, 41, 0).data(), {.loss = Loss::logistic});
}

TEST(CudaFitShapes, MatchCpuOnStridedAndReversedDeviceArrays) {
  for (const std::size_t output_count : {1, 3}) {
    const TestRows rows = make_rows({Loss::logistic, output_count}, 300, 9);
    const BackendRows uploaded = get_cuda_backend().upload_rows(rows.data());
    const auto select_columns = [&](const double* values) {
      return Matrix::strided(values + 8, rows.size(), 5, 9, -2);
    };
    const double* values =
        std::get<0>(std::get<DeviceStorage>(uploaded.data.x.storage).array).values;
    expect_same_fit({select_columns(rows.x.data()), rows.y}, {.loss = Loss::logistic},
                    Data{view_on_device(select_columns(values)), rows.y});
  }
}

TEST(CudaFitShapes, MatchCpuWhereEachBlockOfARealGpuHasSeveralTiles) {
  const TestRows wide = make_rows({Loss::logistic, 1}, 5000, 1024);
  for (const std::string storage : {"rows_float", "rows_double"})
    expect_same_fit(store_rows(wide, storage).data,
                    {.solver = Solver::gd, .max_iter = 2, .learning_rate = 0.001});
  expect_same_fit(make_rows({Loss::squared, 1}, 150'000, 2).data(), {});
}

TEST(CudaFitShapes, MatchCpuWithManyClassesAndWithSampledHessians) {
  expect_same_fit(make_rows({Loss::logistic, 30}, 900, 25).data(),
                  {.loss = Loss::logistic, .l2 = 0.01});
  expect_same_fit(make_rows({Loss::poisson, 1}, 150, 500).data(),
                  {.loss = Loss::poisson, .l1 = 0.1});
}

TEST(CudaFitShapes, ReportCollinearityAndSeparationLikeCpu) {
  TestRows rows = make_rows({Loss::squared, 1}, 300, 3);
  rows.add_column([&](std::size_t row) { return 2 * rows.at(row, 0); });
  const auto [collinear, expected] = expect_same_fit(rows.data(), {});
  EXPECT_EQ(collinear.report.rank, 3);
  EXPECT_LT(compute_max_difference(collinear.coefficients, expected.coefficients), 1e-10);

  rows = make_rows({Loss::logistic, 1}, 300, 3);
  rows.add_column([&](std::size_t row) { return row < 40 ? rows.y[row] : 0; });
  EXPECT_EQ(expect_same_fit(rows.data(), {.l2 = 0}).first.report.separating_features,
            std::vector<std::size_t>{3});
}

TEST(CudaFormulas, FitStoredTermsAndRejectComputedOnes) {
  const auto fit_formula = [](const std::string& formula, Device device) {
    Options options;
    options.formula = formula;
    options.device = device;
    return fit_text("x,z,y\n1,2,3.5\n2,1,4.5\n3,5,4\n4,3,7\n5,9,6\n6,4,9\n", options);
  };
  EXPECT_NEAR(fit_formula("y ~ log(x) + center(z)", Device::cuda).report.objective,
              fit_formula("y ~ log(x) + center(z)", Device::cpu).report.objective, 1e-10);
  for (const std::string term : {"x:z", "poly(x, 2)"}) {
    EXPECT_THAT([&] { fit_formula("y ~ " + term, Device::cuda); },
                ThrowsMessage<Error>(HasSubstr(term + "' has several features or factors")));
  }
}

TEST(CudaErrors, NameTheUnsupportedInputAndTheFix) {
  TestRows rows = make_rows({Loss::squared, 1}, 300, 3);
  const auto expect_error = [](const Data& data, const Options& options, const char* message) {
    EXPECT_THAT([&] { fit(data, options); }, ThrowsMessage<Error>(HasSubstr(message)));
  };
  expect_error(rows.data(), {.solver = Solver::sgd, .device = Device::cuda},
               "cannot run on a GPU; drop --device");
  expect_error(store_rows(rows, "csr32_double").data, {.device = Device::cuda},
               "needs dense features");
  EXPECT_THAT([&] { view_on_device(rows.data().x); },
              ThrowsMessage<Error>(HasSubstr("not in the memory of the first visible GPU")));

  rows.at(271, 2) = NAN;
  const BackendRows uploaded = get_cuda_backend().upload_rows({rows.data().x, {}});
  expect_error({uploaded.data.x, rows.y}, {}, "add --device cuda");
  expect_error({uploaded.data.x, rows.y}, {.device = Device::cuda}, "X[271, 2] is NaN");
}

}  // namespace
}  // namespace gradfit::test
