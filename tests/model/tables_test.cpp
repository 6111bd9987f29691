// Tests models that store the preprocessing of their table.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/files.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::AllOf;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Pointwise;

/// y = 2x + 10, 20 or 60 in town a, b or c.
constexpr std::string_view rents_csv = "x,town,y\n0,a,10\n1,a,12\n2,a,14\n0,b,20\n3,b,26\n1,c,62\n";

auto is_near_each(const std::vector<double>& values) { return Pointwise(DoubleNear(1e-8), values); }

TEST(TableModel, LevelCoefficientsSumToZero) {
  const Model model = fit_text(rents_csv);
  EXPECT_THAT(model.features, ElementsAre("x", "town=a", "town=b", "town=c"));
  EXPECT_THAT(model.coefficients, is_near_each({2, -20, -10, 30}));
  EXPECT_NEAR(model.intercept, 30, 1e-9);
  EXPECT_THAT(model.report.collinear_features, IsEmpty());
  EXPECT_THAT(model.report.constant_features, IsEmpty());
  EXPECT_THAT(fit_text(rents_csv, {.l2 = 1e-12}).coefficients, is_near_each({2, -20, -10, 30}));
}

TEST(TableModel, UnseenLevelGetsWeightedMeanCoefficientWithAnySolver) {
  constexpr double mean_prediction = (3 * 12 + 2 * 22 + 62) / 6.0;
  for (const Options& options : {Options{}, Options{.intercept = false},
                                 Options{.solver = Solver::gd, .max_iter = 100000, .tol = 0}}) {
    const Predictions predictions =
        predict_text(fit_text(rents_csv, options), "town,x\nz,1\n,1\nB,1\n");
    EXPECT_THAT(predictions.values, is_near_each({mean_prediction, mean_prediction, 22}));
    EXPECT_THAT(predictions.notes, ElementsAre(HasSubstr("2 rows with a category unseen")));
  }
}

TEST(TableModel, StandardizesNumericColumnsButNotIndicators) {
  // One step from zero moves each parameter by 2 × rate × mean(y z).
  const Options one_step{.solver = Solver::gd, .learning_rate = 0.5, .steps = 1};
  EXPECT_THAT(fit_text("x,t,y\n0,a,1\n4,b,7\n0,b,1\n4,b,3\n", one_step).coefficients,
              is_near_each({1, 0.25, 2.75}));
  EXPECT_THAT(fit_text("x,y\n0,1\n4,5\n,2\n,4\n", one_step).coefficients, is_near_each({1, 1.5}));
}

TEST(TableModel, PreprocessingIgnoresHeldOutRows) {
  const auto fit_with_replaced_row = [](int replaced_row, std::string_view cells) {
    std::string text = "x,town,y\n";
    for (int row = 0; row < 40; ++row) {
      const std::string default_cells =
          fmt::format("{},{}", row % 5 == 0 ? "" : std::to_string(row), "abc"[row % 3]);
      text += fmt::format("{},{}\n", row == replaced_row ? cells : default_cells, row * row);
    }
    Model model = fit_text(text, {.test_size = 0.25});
    model.test.reset();
    return model.to_json();
  };
  int held_out_count = 0;
  for (int row = 0; row < 40; ++row)
    held_out_count +=
        fit_with_replaced_row(row, "1e6,new") == fit_with_replaced_row(-1, "") ? 1 : 0;
  EXPECT_EQ(held_out_count, 10);
}

TEST(TableModel, WarnsWhenContinuousTargetResemblesClassIndices) {
  const auto get_target_note = [](int first, int step, const Options& options) {
    std::string text = "x,y\n";
    for (int row = 0; row < 30; ++row)
      text += std::to_string(row) + ',' + std::to_string(first + step * (row % 3)) + '\n';
    return fit_table(std::array{Source::text(text)}, options).model.report.target_note;
  };
  EXPECT_THAT(get_target_note(1, 1, {}), AllOf(HasSubstr("1 to 3"), HasSubstr("--loss logistic")));
  EXPECT_EQ(get_target_note(1, 1, {.loss = Loss::squared}), "");
  EXPECT_EQ(get_target_note(0, 10, {}), "");
  EXPECT_EQ(get_target_note(3, 1, {}), "");
}

TEST(TableModel, MatchesColumnsByName) {
  const Model model =
      fit_text("Floor Area,town,note,y\n0,a,p,0\n1,a,q,1\n0,b,r,5\n1,b,s,6\n2,b,t,7\n");
  EXPECT_THAT(predict_text(model, "extra;TOWN;floor_area\nx;b;2,5\n").values, is_near_each({7.5}));
  EXPECT_THAT(get_error_message([&] { predict_text(model, "town,area\nb,2\n"); }),
              HasSubstr("no column 'Floor Area'"));
  EXPECT_THAT(get_error_message([&] { predict_text(model, "town,Floor Area\nb,big\n"); }),
              HasSubstr("line 2, column 2 ('Floor Area'): 'big' is not a number"));
  const Predictions blank_predictions = predict_text(model, "town,Floor Area\nb,\n,\n");
  EXPECT_THAT(blank_predictions.values, is_near_each({5.8}));
  EXPECT_THAT(blank_predictions.notes,
              ElementsAre(HasSubstr("imputed with the mean"), HasSubstr("1 empty line")));
}

TEST(TableModel, AcceptsBooleansForYesNoColumn) {
  const Model model = fit_text("paid,y\nYes,1\nNo,4\nNo,6\n");
  EXPECT_THAT(predict_text(model, "paid\ntrue\nFALSE\n1\n").values, is_near_each({1, 5, 1}));
}

TEST(TableModel, RequiresAllColumnsInHeaderlessInput) {
  const Model model = fit_text("1,0,5\n3,1,7\n5,2,2\n", {.target = "1", .ignore = {"3"}});
  EXPECT_THAT(predict_text(model, ",4,0\n").values, is_near_each({9}));
  EXPECT_THAT(get_error_message([&] { predict_text(model, "4,0\n"); }),
              HasSubstr("keep every column"));
}

TEST(TableModel, SavesCategoricalCodesAndMissingTokens) {
  const Model model = Model::from_json(fit_text("zip,x,y\n01,1,1\n01,3,3\n02,1,11\n02,-9,17\n",
                                                {.categorical = {"zip"}, .missing = {"-9"}})
                                           .to_json());
  const Predictions predictions = predict_text(model, "zip,x\n1,2\n2.0,-9\n");
  EXPECT_THAT(predictions.values, is_near_each({2, 17}));
  EXPECT_THAT(predictions.notes, IsEmpty());
}

TEST(TableModel, IsIdenticalForAnyNumberOfThreads) {
  const std::string example_text = read_text(get_example_path("churn.csv"));
  std::string text;
  for (int copy = 0; copy < 60; ++copy) text += example_text;
  const Model model = fit_text(text, {.ignore = {"id"}, .threads = 1});
  EXPECT_EQ(model.report.rows, 24000);
  EXPECT_EQ(fit_text(text, {.ignore = {"id"}, .threads = 5}).to_json(), model.to_json());
}

TEST(ModelFile, LoadsFormatVersion4) {
  const std::string text = read_text(get_source_path("tests/data/model-format-4.json"));
  const Model model = Model::from_json(text);
  EXPECT_EQ(model.to_json(), text);
  EXPECT_EQ(model.statistics.value().estimates.size(), 2);
  // Town b had 9 claims in 3 years.
  EXPECT_NEAR(predict_text(model, "town,years\nb,2\n").values.at(0), 6, 1e-9);
}

TEST(ModelFile, LoadsFormatVersion3) {
  const std::string text = read_text(get_source_path("tests/data/model-format-3.json"));
  const Model model = Model::from_json(text);
  EXPECT_EQ(model.to_json(), text);
  const Predictions predictions = predict_text(model, "x,town,day,paid\n-,b,01/02/2024,yes\n");
  // The terms are the imputed x, its missing indicator, the town, the day and the boolean.
  const std::vector<double>& coefficients = model.coefficients;
  EXPECT_NEAR(predictions.values.at(0),
              model.intercept + 2.5 * coefficients[0] + coefficients[1] + coefficients[3] +
                  19754 * coefficients[5] + coefficients[6],
              1e-9);
  const auto get_error_after_edit = [&](std::string_view from, std::string_view to) {
    return get_error_message(
        [&] { Model::from_json(std::string(text).replace(text.find(from), from.size(), to)); });
  };
  EXPECT_THAT(get_error_after_edit(R"(["a","b"])", R"(["a"])"), HasSubstr("do not match"));
  EXPECT_THAT(get_error_after_edit(R"("kind":"date")", R"("kind":"colour")"),
              AllOf(HasSubstr("damaged"), HasSubstr("colour")));
}

TEST(ModelFile, RejectsDeeplyNestedJson) {
  const std::string nested_arrays = std::string(300000, '[') + std::string(300000, ']');
  EXPECT_THAT(
      get_error_message([&] { Model::from_json(R"({"a":)" + nested_arrays + R"(,"b":1,"c":2})"); }),
      HasSubstr("not a model"));
}

struct RealTableCase {
  const char* file;
  Options options;
  std::size_t expected_row_count;
  const char* metric = nullptr;
  double expected_value = 0;
};

TEST(RealTables, MatchReferenceRowCountsAndMetrics) {
  if (!exists(get_third_party_path("tables")))
    GTEST_SKIP() << "the third-party tables were not found";
  const std::vector<RealTableCase> tables{
      {"california_housing.csv", {.target = "median_house_value"}, 20640, "r2", 0.645},
      {"winequality-red.csv", {.target = "quality"}, 1599, "r2", 0.361},
      {"boston_house_prices.csv", {.target = "MEDV"}, 506, "r2", 0.741},
      {"auto-mpg.data", {.target = "1"}, 398, "r2", 0.821},
      {"AirQualityUCI.csv", {.target = "CO(GT)", .ignore = {"Date", "Time"}}, 9357, "r2", 0.474},
      {"AirQualityUCI.csv", {.target = "CO(GT)"}, 9357},
      {"zh_beijing_flats_gbk.csv",
       {.target = "价格(万元)", .ignore = {"小区"}, .encoding = "gbk"},
       23677,
       "r2",
       0.760},
      {"adult.data", {.target = "15"}, 32561, "log_loss", 0.316},
      {"bank-additional.csv", {.target = "y"}, 4119, "log_loss", 0.194},
      {"telco_churn.csv", {.target = "Churn"}, 7043, "log_loss", 0.414},
      {"titanic_train.csv",
       {.target = "Survived", .ignore = {"PassengerId"}},
       891,
       "log_loss",
       0.439},
      {"penguins.csv", {.target = "species"}, 344, "log_loss", 0.026},
      {"zh_watermelon.csv", {.target = "好瓜"}, 17},
      {"bike_hour.csv", {.target = "cnt"}, 17379, "r2", 1},
      {"beMTPL97.csv.gz", {.target = "nclaims"}, 163212},
  };
  for (const RealTableCase& table : tables) {
    SCOPED_TRACE(table.file);
    const Model model = fit_file(get_third_party_path("tables") / table.file, table.options).model;
    EXPECT_EQ(model.report.rows, table.expected_row_count);
    if (table.metric == nullptr) continue;
    EXPECT_NEAR(model.train.value()[table.metric], table.expected_value, 5e-4);
    const Metrics reloaded_metrics =
        score_file(Model::from_json(model.to_json()), get_third_party_path("tables") / table.file,
                   {.encoding = table.options.encoding});
    EXPECT_NEAR(reloaded_metrics[table.metric], model.train.value()[table.metric], 1e-12);
    EXPECT_THAT(reloaded_metrics.notes, IsEmpty());
  }
}

}  // namespace
}  // namespace gradfit::test
