#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "core/embedded.hpp"
#include "core/random.hpp"
#include "gradfit/files.hpp"
#include "gradfit/fit.hpp"
#include "report/demo/examples.hpp"

namespace gradfit::report {
namespace {

Options make_batch_descent_options(bool standardize) {
  return {.solver = Solver::gd,
          .standardize = standardize,
          .max_iter = 10000,
          .tol = 1e-8,
          .learning_rate = 0.01};
}

std::string format_fitted_line(const Model& model, int decimal_places) {
  return fmt::format("intercept {:.{}f}, slope {:.{}f}", model.intercept, decimal_places,
                     model.coefficients[0], decimal_places);
}

double get_test_r2(const Model& model) { return model.test.value()["r2"]; }

/// Returns the test R² of SGD on the Boston data, averaged over several seeds because it varies in
/// the third digit.
double compute_mean_sgd_r2(std::int64_t n_iter_no_change) {
  constexpr int seed_count = 10;
  // scikit-learn's SGDRegressor() halves the squared loss, so its rate is halved here and its
  // penalty and tolerance doubled.
  Options options{.solver = Solver::sgd,
                  .l2 = 2e-4,
                  .tol = 2e-3,
                  .learning_rate = 0.005,
                  .power = 0.25,
                  .n_iter_no_change = n_iter_no_change};
  double sum = 0;
  for (options.seed = 0; options.seed < seed_count; ++*options.seed)
    sum += get_test_r2(fit_example("boston75_train.csv", options, "boston75_test.csv"));
  return sum / seed_count;
}

/// Fits synthetic data, y = 4x + 3 + noise, by SGD for a third of an epoch.
Model fit_partial_epoch() {
  constexpr std::size_t row_count = 100'000;
  std::vector<double> x;
  std::vector<double> y;
  for (Random random(1); y.size() < row_count;) {
    const double value = x.emplace_back(random.draw_normal());
    y.push_back(4 * value + 3 + 3 * random.draw_normal());
  }
  return fit(
      {Matrix::row_major(x.data(), row_count, 1), y},
      {.solver = Solver::sgd, .standardize = false, .t0 = 5, .t1 = 50, .steps = row_count / 3});
}

}  // namespace

Model fit_example(std::string_view train_name, const Options& options, std::string_view test_name) {
  std::vector<Source> test_sources;
  if (!test_name.empty()) test_sources.push_back(Source::text(get_embedded_file(test_name)));
  try {
    return fit_table(std::array{Source::text(get_embedded_file(train_name))}, options, test_sources)
        .model;
  } catch (const FitFailure& failure) {
    return failure.last();
  }
}

Options make_blobs_batch_options() {
  return {.solver = Solver::gd,
          .standardize = false,
          .max_iter = 100,
          .learning_rate = 0.01,
          .init = Init::uniform};
}

std::vector<model::Line> run_reference_examples() {
  const Model line = fit_example("line.csv", make_batch_descent_options(false));
  const Model boston =
      fit_example("boston_train.csv", make_batch_descent_options(true), "boston_test.csv");
  const Model blobs = fit_example("blobs.csv", make_blobs_batch_options());
  const std::vector<double>& losses = blobs.report.loss_history;
  const auto& confusion = blobs.train.value().confusion;
  return {
      {"Data", "Run", "Result"},
      {"line", "batch, raw, rate 0.01",
       fmt::format("{} steps; {}", line.report.iterations, format_fitted_line(line, 8))},
      {"line", "the optimum", format_fitted_line(fit_example("line.csv", {}), 8)},
      {"Boston 80/20", "batch, standardised, rate 0.01",
       fmt::format("{} steps; test R² {:.10f}", boston.report.iterations, get_test_r2(boston))},
      {"Boston 75/25", "the optimum",
       fmt::format("test R² {:.8f}",
                   get_test_r2(fit_example("boston75_train.csv", {}, "boston75_test.csv")))},
      {"Boston 75/25", "shuffled epochs, n_iter_no_change 5",
       fmt::format("test R² {:.3f}, the mean of ten runs", compute_mean_sgd_r2(5))},
      {"Boston 75/25", "shuffled epochs, n_iter_no_change 100",
       fmt::format("test R² {:.3f}, the mean of ten runs", compute_mean_sgd_r2(100))},
      {"y = 4x + 3 + noise", "stochastic, a third of an epoch",
       format_fitted_line(fit_partial_epoch(), 3)},
      {"blobs", "logistic batch, 100 epochs",
       fmt::format("the loss {} every epoch; {} of {} rows correct",
                   std::ranges::adjacent_find(losses, std::less_equal()) == losses.end()
                       ? "decreases"
                       : "does not decrease",
                   confusion[0][0] + confusion[1][1], blobs.train.value().rows)},
  };
}

}  // namespace gradfit::report
