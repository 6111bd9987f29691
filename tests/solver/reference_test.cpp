// Compares fits with published and independently computed results.

#include <gtest/gtest.h>

#include <cmath>
#include <sstream>

#include "core/random.hpp"
#include "support/files.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

Options make_batch_descent_options(bool standardize) {
  return {.solver = Solver::gd,
          .standardize = standardize,
          .max_iter = 10000,
          .tol = 1e-8,
          .learning_rate = 0.01};
}

/// Fits the example `dataset_name`_train.csv, and returns R² on `dataset_name`_test.csv.
double compute_test_r2(const std::string& dataset_name, const Options& options) {
  const FileFit fit = fit_file(get_example_path(dataset_name + "_train.csv"), options,
                               get_example_path(dataset_name + "_test.csv"));
  return fit.model.test.value()["r2"];
}

TEST(ReferenceResults, BatchDescentMatchesOnLineData) {
  const Model model =
      fit_file(get_example_path("line.csv"), make_batch_descent_options(false)).model;
  EXPECT_EQ(model.report.status, Status::converged);
  EXPECT_EQ(model.report.iterations, 1751);
  EXPECT_EQ(model.report.loss_history.size(), 1751);
  EXPECT_NEAR(model.intercept, 4.02145786, 5e-9);
  EXPECT_NEAR(model.coefficients[0], 3.00706277, 5e-9);
}

TEST(ReferenceResults, DefaultSolverMatchesOnLineData) {
  const Model model = fit_file(get_example_path("line.csv")).model;
  EXPECT_NEAR(model.intercept, 4.02369667, 5e-9);
  EXPECT_NEAR(model.coefficients[0], 3.00517447, 5e-9);
}

TEST(ReferenceResults, BatchDescentMatchesOnBostonData) {
  EXPECT_EQ(fit_file(get_example_path("boston_train.csv"), make_batch_descent_options(true))
                .model.report.iterations,
            4566);
  EXPECT_NEAR(compute_test_r2("boston", make_batch_descent_options(true)), 0.8129873310487505,
              1e-12);
}

TEST(ReferenceResults, DefaultSolverMatchesOnBostonData) {
  EXPECT_NEAR(compute_test_r2("boston75", {}), 0.80093902, 5e-9);
}

TEST(ReferenceResults, SgdMatchesSklearnOnBostonData) {
  // SGDRegressor() halves the squared loss, so its rate is halved here and its penalty and
  // tolerance doubled.
  Options options{
      .solver = Solver::sgd, .l2 = 2e-4, .tol = 2e-3, .learning_rate = 0.005, .power = 0.25};
  for (const auto& [n_iter_no_change, expected] : {std::pair(5, 0.797), std::pair(100, 0.801)}) {
    options.n_iter_no_change = n_iter_no_change;
    double mean_r2 = 0;
    for (int seed = 0; seed < 10; ++seed) {
      options.seed = seed;
      mean_r2 += compute_test_r2("boston75", options) / 10;
    }
    EXPECT_NEAR(mean_r2, expected, 0.002);
  }
}

TEST(ReferenceResults, SgdRecoversLineInOneThirdOfEpoch) {
  TestRows rows{1, {}, {}};
  Random random(1);
  while (rows.size() < 100000)
    rows.y.push_back(4 * rows.x.emplace_back(random.draw_normal()) + 3 + 3 * random.draw_normal());
  for (int seed = 0; seed < 5; ++seed) {
    const Model model = fit(rows.data(), {.solver = Solver::sgd,
                                          .standardize = false,
                                          .seed = seed,
                                          .t0 = 5,
                                          .t1 = 50,
                                          .steps = 33333});
    EXPECT_EQ(model.report.status, Status::completed);
    EXPECT_NEAR(model.intercept, 3, 0.15);
    EXPECT_NEAR(model.coefficients[0], 4, 0.15);
  }
}

TEST(ReferenceResults, LogisticBatchDescentClassifiesBlobs) {
  for (int seed = 0; seed < 5; ++seed) {
    const Options options{.solver = Solver::gd,
                          .standardize = false,
                          .max_iter = 100,
                          .seed = seed,
                          .learning_rate = 0.01,
                          .init = Init::uniform};
    const Model model = fit_file(get_example_path("blobs.csv"), options).model;
    const std::vector<double>& losses = model.report.loss_history;
    EXPECT_EQ(model.report.status, Status::completed);
    EXPECT_EQ(losses.size(), 100);
    EXPECT_EQ(std::adjacent_find(losses.begin(), losses.end(), std::less_equal()), losses.end());
    EXPECT_EQ(model.train.value()["accuracy"], 1);
  }
}

TEST(ReferenceResults, ObjectiveMatchesOnLibsvmData) {
  if (!exists(get_third_party_path("libsvm")))
    GTEST_SKIP() << "the LIBSVM data sets were not found";
  EXPECT_NEAR(fit_file(get_third_party_path("libsvm/a9a")).model.report.objective, 0.3233491733,
              1e-9 * 0.33);
  EXPECT_NEAR(fit_file(get_third_party_path("libsvm/heart_scale")).model.report.objective,
              0.3505749045, 1e-9 * 0.35);
  EXPECT_THROW(fit_file(get_third_party_path("libsvm/agaricus.txt.train"), {.l2 = 0}), FitFailure);
}

/// A NIST StRD linear regression data set with its certified parameters.
struct NistDataset {
  TestRows rows;
  std::vector<double> coefficients;
  std::optional<double> intercept;
};

/// Reads a NIST StRD file. One x column with several coefficients is expanded to a polynomial.
NistDataset read_nist(const std::filesystem::path& path) {
  constexpr std::size_t header_line_count = 60;
  NistDataset dataset;
  const std::vector<std::string> lines = split_text(read_text(path), '\n');
  for (std::size_t i = 0; i < lines.size(); ++i) {
    std::istringstream tokens(lines[i]);
    std::string name;
    double value = 0;
    if (i < header_line_count) {
      if (!(tokens >> name >> value) || name[0] != 'B' ||
          name.find_first_not_of("B0123456789") != std::string::npos)
        continue;
      if (name == "B0") dataset.intercept = value;
      if (name != "B0") dataset.coefficients.push_back(value);
    } else if (tokens >> value) {
      dataset.rows.y.push_back(value);
      std::vector<double> x;
      while (tokens >> value) x.push_back(value);
      while (x.size() < dataset.coefficients.size()) x.push_back(std::pow(x[0], x.size() + 1));
      dataset.rows.x.insert(dataset.rows.x.end(), x.begin(), x.end());
    }
  }
  dataset.rows.column_count = dataset.coefficients.size();
  return dataset;
}

class NistRegression : public testing::TestWithParam<std::string> {};

TEST_P(NistRegression, MatchesCertifiedCoefficients) {
  if (!exists(get_third_party_path("nist"))) GTEST_SKIP() << "the NIST data sets were not found";
  const NistDataset dataset = read_nist(get_third_party_path("nist/" + GetParam() + ".dat"));
  ASSERT_FALSE(dataset.coefficients.empty());
  const double tolerance = GetParam() == "Filip" ? 1e-7 : 1e-9;
  for (const char* storage : {"rows_double", "columns_double", "csr32_double"}) {
    const Model model = fit(store_rows(dataset.rows, storage).data,
                            {.loss = Loss::squared, .intercept = dataset.intercept.has_value()});
    EXPECT_TRUE(model.report.collinear_features.empty());
    EXPECT_NEAR(model.intercept, dataset.intercept.value_or(0),
                tolerance * std::abs(dataset.intercept.value_or(0)));
    for (std::size_t j = 0; j < dataset.coefficients.size(); ++j) {
      EXPECT_NEAR(model.coefficients[j] / dataset.coefficients[j], 1, tolerance)
          << storage << ' ' << j;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Each, NistRegression,
                         testing::Values("Filip", "Longley", "NoInt1", "NoInt2", "Norris",
                                         "Pontius", "Wampler1", "Wampler2", "Wampler3", "Wampler4",
                                         "Wampler5"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gradfit::test
