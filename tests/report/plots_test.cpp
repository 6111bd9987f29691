#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <numeric>

#include "support/files.hpp"
#include "support/optimality.hpp"
#include "support/rows.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using SeriesKind = Series::Kind;

std::vector<std::string> get_plot_names(const Model& model) {
  std::vector<std::string> names;
  for (const Plot& plot : plots_of(model)) names.push_back(plot.name);
  names.erase(std::ranges::unique(names).begin(), names.end());
  return names;
}

/// Returns the first series of `kind` in the plot `name`. An empty `label` matches any label.
Series find_series(const Model& model, std::string_view name, SeriesKind kind,
                   std::string_view label = {}) {
  for (const Plot& plot : plots_of(model)) {
    for (const Series& series : plot.series) {
      if (plot.name == name && series.kind == kind && (label.empty() || series.label == label))
        return series;
    }
  }
  throw std::logic_error(fmt::format("the {} plot has no such series", name));
}

TEST(Plots, SelectionDependsOnModelType) {
  const auto get_example_plot_names = [](const char* file) {
    return get_plot_names(fit_file(get_example_path(file), {.plots = true}).model);
  };
  EXPECT_THAT(get_example_plot_names("line.csv"),
              ElementsAre("loss", "path", "fit", "predicted", "residuals", "term"));
  EXPECT_THAT(get_example_plot_names("blobs.csv"),
              ElementsAre("loss", "path", "boundary", "roc", "calibration", "effects", "term"));
  EXPECT_THAT(get_example_plot_names("churn.csv"),
              ElementsAre("loss", "path", "roc", "calibration", "effects", "term"));
  EXPECT_THAT(get_plot_names(fit_file(get_example_path("line.csv")).model), ElementsAre("loss"));
}

TEST(Plots, DoNotChangeFittedModel) {
  for (Options options : {Options{}, Options{.l1 = 0.01}, Options{.solver = Solver::gd},
                          Options{.solver = Solver::sgd},
                          Options{.solver = Solver::sgd, .momentum = 0.5, .batch_size = 7},
                          Options{.solver = Solver::sgd, .l1 = 0.01, .average = 50}}) {
    for (const char* file : {"boston_train.csv", "churn.csv"}) {
      options.plots = false;
      const std::string without_plots = fit_file(get_example_path(file), options).model.to_json();
      options.plots = true;
      EXPECT_EQ(fit_file(get_example_path(file), options).model.to_json(), without_plots);
    }
  }
}

TEST(PathPlot, MatchesSolverIterates) {
  for (const std::optional<std::int64_t> batch_size :
       {std::optional<std::int64_t>(), std::optional<std::int64_t>(3)}) {
    Options options{.solver = Solver::gd,
                    .standardize = false,
                    .learning_rate = 0.05,
                    .batch_size = batch_size,
                    .steps = 5000,
                    .plots = true};
    const Model model = fit_file(get_example_path("line.csv"), options).model;
    const Series path = find_series(model, "path", SeriesKind::path);
    EXPECT_LT(path.x.size(), 200);
    EXPECT_EQ(path.x.back(), model.intercept);
    options.steps = 7;
    const Model seven_step_model = fit_file(get_example_path("line.csv"), options).model;
    EXPECT_NEAR(path.x.at(7), seven_step_model.intercept, 1e-12);
    EXPECT_NEAR(path.y.at(7), seven_step_model.coefficients[0], 1e-12);
    EXPECT_NEAR(find_series(model, "loss", SeriesKind::line).y.at(7),
                seven_step_model.report.objective, 1e-9);
  }
}

TEST(PathPlot, ContoursAreLevelSetsOfObjective) {
  // With many rows the contours are computed from a sample, and must still enclose the optimum.
  for (const auto& [row_count, tolerance] : {std::pair(300, 0.005), std::pair(60000, 0.15)}) {
    const TestRows rows = TestRows::make_synthetic("logistic", row_count, 1);
    Model model = fit(rows.data(), {.solver = Solver::gd, .standardize = false, .plots = true});
    const Series contours = find_series(model, "path", SeriesKind::contour);
    const auto compute_excess_loss = [&](std::size_t k) {
      model.intercept = contours.x[k];
      model.coefficients = {contours.y[k]};
      return model.score(rows.data())["log_loss"] - model.report.objective;
    };
    std::vector<double> excess_losses;
    for (std::size_t k = 0; k < contours.x.size(); k += 3 * 23)
      excess_losses.push_back(compute_excess_loss(k));
    std::ranges::sort(excess_losses);
    EXPECT_GT(excess_losses.front(), 0);
    // There are 11 contour levels, so the excess losses form at most 11 clusters.
    std::size_t cluster_count = 1;
    for (std::size_t k = 1; k < excess_losses.size(); ++k)
      cluster_count += excess_losses[k] > (1 + tolerance) * excess_losses[k - 1] ? 1 : 0;
    EXPECT_LE(cluster_count, 11) << row_count;
    EXPECT_GT(excess_losses.size(), 40);
  }
}

TEST(LossPlot, HeldOutCurveEndsAtTestMetric) {
  const Options options{.solver = Solver::gd, .plots = true};
  const Model model =
      fit_file(get_example_path("boston_train.csv"), options, get_example_path("boston_test.csv"))
          .model;
  EXPECT_NEAR(find_series(model, "loss", SeriesKind::line, "held out").y.back(),
              model.test.value()["mse"], 1e-9);
  const Model large = fit(TestRows::make_synthetic("logistic", 100000, 5).data(),
                          {.test_size = 0.3, .plots = true});
  EXPECT_NEAR(find_series(large, "loss", SeriesKind::line, "held out").y.back(),
              large.test.value()["log_loss"], 1e-9);
}

TEST(PathPlot, AxisRangeDoesNotShrinkToRoundingError) {
  for (std::uint64_t seed = 0; seed < 10; ++seed) {
    const Plot plot = plots_of(fit(generate("line", {.seed = seed}).data(), {.plots = true})).at(1);
    EXPECT_GT(plot.x.high - plot.x.low, 1) << seed;
  }
}

TEST(ScatterPlot, SampleIncludesOutlier) {
  TestRows rows = TestRows::make_synthetic("line", 50000, 1);
  rows.y[31415] = 1e5;
  EXPECT_THAT(find_series(fit(rows.data(), {.plots = true}), "fit", SeriesKind::points).y,
              testing::Contains(1e5));
}

TEST(ScatterPlot, FormatsDateAxisTicks) {
  const Model model =
      fit_text("day,y\n2024-01-15,1\n2024-03-01,3\n2024-06-20,4\n", {.plots = true});
  EXPECT_THAT(report_page(model), HasSubstr(">2024-03<"));
}

TEST(RocPlot, AreaMatchesAucForRareClass) {
  TestRows rows = TestRows::make_synthetic("logistic", 100000, 3);
  for (std::size_t i = 0; i < rows.size(); ++i) rows.y[i] *= i % 200 == 0 ? 1 : 0;
  const Model model = fit(rows.data(), {.plots = true});
  const Series curve = find_series(model, "roc", SeriesKind::line);
  double area = 0;
  for (std::size_t k = 1; k < curve.x.size(); ++k)
    area += (curve.x[k] - curve.x[k - 1]) * (curve.y[k] + curve.y[k - 1]) / 2;
  EXPECT_NEAR(area, model.train.value()["auc"], 0.01);
  const Series calibration = find_series(model, "calibration", SeriesKind::line);
  EXPECT_THAT(calibration.y, testing::Pointwise(DoubleNear(0.0015), calibration.x));
}

TEST(BoundaryPlot, TopTwoMarginsAreEqualOnBoundary) {
  const Model model =
      fit(make_correlated_rows(300, 2, 3).data(), {.loss = Loss::logistic, .plots = true});
  const Series boundary = find_series(model, "boundary", SeriesKind::line);
  int endpoint_count = 0;
  for (std::size_t k = 0; k < boundary.x.size(); ++k) {
    if (std::isnan(boundary.x[k])) continue;
    std::vector<double> margins =
        model.margins(TestRows{2, {boundary.x[k], boundary.y[k]}, {0}}.data().x);
    std::ranges::sort(margins);
    EXPECT_NEAR(margins[1], margins[2], 1e-9);
    ++endpoint_count;
  }
  EXPECT_GE(endpoint_count, 4);
}

TEST(Report, EscapesHtmlAndHasBoundedSize) {
  std::string text =
      fmt::format("<script>alert(1)</script>,\"a\"\"&{}\",<b>\n", std::string(100000, 'x'));
  for (int row = 0; row < 30000; ++row)
    text += fmt::format("{},{},</svg><i>{}\n", row % 91, row % 17, row % 91 / 5);
  const std::string page = report_page(fit_text(text, {.plots = true}));
  for (const char* markup : {"<script>alert", "<b>", "<i>", "a\"&", "http://w"}) {
    std::string stripped_page = page;
    for (std::size_t match_index = 0;
         (match_index = stripped_page.find(" xmlns=\"http://w")) != std::string::npos;)
      stripped_page.erase(match_index, 20);
    EXPECT_THAT(stripped_page, Not(HasSubstr(markup)));
  }
  EXPECT_THAT(page, HasSubstr("&#60;script&#62;alert(1)"));
  EXPECT_LT(page.size(), 500000);
}

TEST(Report, HasFiniteCoordinatesAtAnyScale) {
  for (const auto& [offset, scale] : {std::pair(0.0, 1e-100), std::pair(1.76e15, 1.0),
                                      std::pair(0.0, 1e100), std::pair(5.0, 0.0)}) {
    TestRows rows = TestRows::make_synthetic("line", 50, 1);
    for (double& x : rows.x) x = offset + scale * std::round(100 * x);
    for (const bool standardize : {true, false}) {
      const std::string page =
          report_page(fit(rows.data(), {.standardize = standardize, .plots = true}));
      EXPECT_THAT(page, Not(testing::ContainsRegex("[^a-z](nan|inf)[^a-z]"))) << scale;
      EXPECT_THAT(page, HasSubstr("plot-fit"));
    }
  }
}

TEST(Report, CommandWritesReportForFailedFit) {
  TemporaryDirectory temp_directory;
  EXPECT_EQ(
      temp_directory
          .run_shell(
              "gradfit fit examples/line.csv --solver gd --learning-rate 5 --report r.html -o m")
          .exit_code,
      3);
  EXPECT_THAT(read_text(temp_directory / "r.html"),
              testing::AllOf(HasSubstr("largest stable rate"), HasSubstr("plot-path")));
  temp_directory.write_file("data.csv", "x,y\n1,2\n");
  EXPECT_THAT(
      temp_directory.run_shell("gradfit fit examples/line.csv --report data.csv").stderr_text,
      HasSubstr("not HTML"));
  EXPECT_THAT(temp_directory.run_shell("gradfit fit examples/line.csv --report m.html -o ./m.html")
                  .stderr_text,
              HasSubstr("same file"));
  EXPECT_THAT(temp_directory.list_files(), ElementsAre("data.csv", "r.html"));
}

TEST(Demo, ReproducesReferenceResultsAndDocumentationPlots) {
  const TemporaryDirectory temp_directory;
  const CommandResult result =
      temp_directory.run_shell("rm examples; gradfit demo --pictures pictures");
  for (const char* expected :
       {"1751 steps; intercept 4.02145786, slope 3.00706277",
        "intercept 4.02369667, slope 3.00517447", "4566 steps; test R² 0.8129873310", "0.80093902",
        "decreases every epoch; 250 of 250"}) {
    EXPECT_THAT(result.stdout_text, HasSubstr(expected));
  }
  EXPECT_THAT(read_text(temp_directory / "gradfit-demo.html"), HasSubstr("It diverges"));
  for (const auto& plot_file :
       std::filesystem::directory_iterator(get_source_path("docs/pictures"))) {
    // Coordinates may round differently on another processor.
    const auto size = static_cast<double>(file_size(plot_file));
    EXPECT_NEAR(
        static_cast<double>(file_size(temp_directory / "pictures" / plot_file.path().filename())),
        size, size / 200)
        << "run: gradfit demo --pictures docs/pictures";
  }
}

}  // namespace
}  // namespace gradfit::test
