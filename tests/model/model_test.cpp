#include <gmock/gmock.h>

#include <bit>
#include <cmath>

#include "core/random.hpp"
#include "support/files.hpp"
#include "support/optimality.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// Returns a model whose margin equals its only feature. It is a classifier if `labels` is not
/// empty.
Model make_identity_model(std::vector<std::string> labels) {
  Model model;
  model.features = {"x"};
  model.coefficients = {1};
  model.options.loss = labels.empty() ? Loss::squared : Loss::logistic;
  model.labels = std::move(labels);
  return model;
}

TEST(Metrics, MatchKnownValuesForRegression) {
  const Metrics metrics =
      make_identity_model({}).score(TestRows{1, {1, 2, 5}, {2, 2, 2 + 5}, {1, 2, 1}}.data());
  EXPECT_DOUBLE_EQ(metrics["mse"], 5.0 / 4);
  EXPECT_DOUBLE_EQ(metrics["mae"], 3.0 / 4);
  EXPECT_DOUBLE_EQ(metrics["r2"], 1 - 5 / 18.75);
}

TEST(Metrics, MatchKnownValuesForTwoClasses) {
  const double log_odds = std::log(3);  // Probabilities of 1/4, 1/2, 1/2 and 3/4.
  const Metrics metrics =
      make_identity_model({"-1", "1"})
          .score(TestRows{1, {-log_odds, 0, 0, log_odds}, {-1, -1, 1, 1}, {1, 1, 1, 2}}.data());
  EXPECT_DOUBLE_EQ(metrics["accuracy"], 4.0 / 5);
  EXPECT_DOUBLE_EQ(metrics["log_loss"], -(3 * std::log(0.75) + 2 * std::log(0.5)) / 5);
  EXPECT_DOUBLE_EQ(metrics["brier"], (3.0 / 16 + 2.0 / 4) / 5);
  EXPECT_DOUBLE_EQ(metrics["auc"], 5.5 / 6);
  EXPECT_THAT(metrics.confusion, ElementsAre(ElementsAre(1, 1), ElementsAre(0, 3)));
  EXPECT_TRUE(
      std::isnan(make_identity_model({"0", "1"}).score(TestRows{1, {1}, {1}}.data())["auc"]));
}

TEST(Metrics, MatchKnownValuesForThreeClasses) {
  Model model = make_identity_model({"a", "b", "c"});
  model.set_equations({{{std::log(2)}, 0}, {{0}, 0}, {{-std::log(2)}, 0}});
  // The probabilities are 4/7, 2/7 and 1/7 at x = 1, and the reverse at −1.
  const Metrics metrics = model.score(TestRows{1, {1, 1, -1}, {0, 1, 2}}.data());
  EXPECT_DOUBLE_EQ(metrics["accuracy"], 2.0 / 3);
  EXPECT_DOUBLE_EQ(metrics["log_loss"], -std::log(4.0 * 2 * 4 / 343) / 3);
  EXPECT_DOUBLE_EQ(metrics["brier"], (14.0 + 42 + 14) / 49 / 3);
  EXPECT_DOUBLE_EQ(metrics["auc"], (0.75 + 0.5 + 1) / 3);
  EXPECT_THAT(metrics.confusion[1], ElementsAre(1, 0, 0));
}

TEST(TestSplit, IsSeededStratifiedAndExcludedFromTraining) {
  TestRows rows = TestRows::make_synthetic("logistic", 1000, 2);
  for (std::size_t i = 0; i < rows.size(); ++i) rows.y[i] = i < 50 ? 1 : 0;
  const Model model = fit(rows.data(), {.test_size = 0.2});
  const auto& confusion = model.test.value().confusion;
  EXPECT_EQ(confusion[1][0] + confusion[1][1], 10);
  EXPECT_EQ(model.test.value().rows, 200);
  EXPECT_EQ(model.report.rows, 800);
  EXPECT_EQ(model.options.l2, 1.0 / 800);
  EXPECT_EQ(fit(rows.data(), {.test_size = 0.2}).coefficients, model.coefficients);
  EXPECT_NE(fit(rows.data(), {.test_size = 0.2, .seed = 1}).coefficients, model.coefficients);

  int held_out_count = 0;
  for (std::size_t i = 0; i < 50; ++i) {
    TestRows changed = rows;
    changed.at(i, 0) += 100;
    held_out_count +=
        fit(changed.data(), {.test_size = 0.2}).coefficients == model.coefficients ? 1 : 0;
  }
  EXPECT_EQ(held_out_count, 10);
}

TEST(ClassWeight, BalancedMatchesClosedForm) {
  const TestRows rows{1, {0, 0, 0, 0, 1, 1}, {0, 0, 0, 1, 0, 1}};
  const Model model = fit(rows.data(), {.l2 = 0, .class_weight = ClassWeight::balanced});
  EXPECT_NEAR(model.intercept, std::log(2.0 / 3), 1e-12);
  EXPECT_NEAR(model.coefficients[0], std::log(3), 1e-12);
}

TEST(ArrayInput, RejectsInvalidValuesWithSpecificError) {
  const auto get_fit_error = [](const TestRows& rows, const Options& options = {}) {
    return get_error_message([&] { fit(rows.data(), options); });
  };
  EXPECT_THAT(get_fit_error({2, {1, 2, 3, NAN, 5, 6}, {1, 2, 4}}), HasSubstr("X[1, 1] is NaN"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {1, INFINITY, 4}}), HasSubstr("y[1] is infinity"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {1, 2, 4}, {1, -1, 1}}), HasSubstr("weights[1] is -1"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {1, 2, 4}, {0, 0, 0}}),
              HasSubstr("every weight is zero"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {0, 1, 1}, {0, 1, 1}}), HasSubstr("only one class"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {1, 2, 4.5}}, {.loss = Loss::logistic}),
              HasSubstr("data row 3 has 4.5"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {1, 1, 1}}), HasSubstr("only one class"));
  EXPECT_THAT(get_fit_error({1, {1, 2, 3}, {1e200, 2, 4}}), HasSubstr("change its units"));
  EXPECT_THAT(get_fit_error({1, {}, {}}), HasSubstr("no rows"));

  TestRows large_rows = TestRows::make_synthetic("linear", 5000, 3);
  large_rows.at(4321, 2) = INFINITY;
  for (const std::string& storage : get_storage_names()) {
    EXPECT_THAT(get_error_message([&] { fit(store_rows(large_rows, storage).data); }),
                HasSubstr("X[4321, 2] is infinity"));
  }
  const std::vector<double> values{1, 2};
  const std::vector<std::int32_t> column_indices{0, 7};
  const std::vector<std::int32_t> row_offsets{0, 1, 2};
  EXPECT_THAT(
      get_error_message([&] {
        fit({Matrix::csr(values.data(), column_indices.data(), row_offsets.data(), 2, 3), values});
      }),
      HasSubstr("row index 1"));
  EXPECT_THAT(
      get_error_message([] {
        static_cast<void>(make_identity_model({}).predict(TestRows{1, {NAN}, {0}}.data().x));
      }),
      HasSubstr("X[0, 0] is NaN"));
}

TEST(Options, RejectsInvalidOrInapplicableValues) {
  const TestRows rows = TestRows::make_synthetic("linear", 20, 1);
  const std::vector<std::pair<Options, std::string>> invalid_cases{
      {{.l2 = -1}, "--l2 needs a number of 0 or more"},
      {{.learning_rate = 0.1}, "--solver gd"},
      {{.class_weight = ClassWeight::balanced}, "--class-weight"},
      {{.solver = Solver::gd, .momentum = 1}, "--momentum"},
      {{.solver = Solver::gd, .learning_rate = 1, .t0 = 1}, "drop one"},
      {{.solver = Solver::gd, .schedule = Schedule::constant, .power = 1}, "--power"},
      {{.solver = Solver::sgd, .validation_size = 0.2}, "--early-stopping"},
  };
  for (const auto& invalid_case : invalid_cases)
    EXPECT_THAT(get_error_message([&] { fit(rows.data(), invalid_case.first); }),
                HasSubstr(invalid_case.second));
}

TEST(Options, ResolvedValuesReproduceFit) {
  const TestRows rows = TestRows::make_synthetic("logistic", 100, 2);
  for (const Options& options :
       {Options{}, Options{.solver = Solver::gd}, Options{.solver = Solver::sgd},
        Options{.solver = Solver::sgd, .max_iter = 5},
        Options{.solver = Solver::sgd, .t0 = 1, .steps = 250}}) {
    const Model model = Model::from_json(fit(rows.data(), options).to_json());
    EXPECT_EQ(fit(rows.data(), model.options).coefficients, model.coefficients) << model.to_json();
  }
}

TEST(ModelFile, RoundTripsCoefficientsAndNamesExactly) {
  Model model = fit(TestRows::make_synthetic("logistic", 50, 1).data(), {.test_size = 0.2},
                    {{"a \"b\"\n\\ 价格"}, {"=no", "yes"}});
  Random random(0);
  for (const double value : {-0.0, 5e-324, 1.7976931348623157e308, 1e22})
    model.coefficients.push_back(value);
  while (model.coefficients.size() < 2000) {
    if (const auto value = std::bit_cast<double>(random.draw_bits()); std::isfinite(value))
      model.coefficients.push_back(value);
  }
  while (model.features.size() < 2000)
    model.features.push_back(std::to_string(model.features.size()));

  const TemporaryDirectory temp_directory;
  model.save(temp_directory / "model.json");
  const Model loaded = Model::load(temp_directory / "model.json");
  EXPECT_EQ(loaded.features, model.features);
  EXPECT_EQ(loaded.labels, model.labels);
  EXPECT_EQ(loaded.coefficients, model.coefficients);
  EXPECT_TRUE(std::signbit(loaded.coefficients[1]));
  EXPECT_EQ(loaded.to_json(), model.to_json());
}

TEST(ModelFile, SaveRejectsDuplicateFeatureNames) {
  const Model model = fit(TestRows::make_synthetic("linear", 20, 2).data(), {}, {{"a", "a"}});
  const TemporaryDirectory temp_directory;
  EXPECT_THAT(get_error_message([&] { model.save(temp_directory / "model.json"); }),
              HasSubstr("used twice"));
  EXPECT_TRUE(temp_directory.list_files().empty());
}

TEST(ModelFile, LoadsFormatVersion1) {
  const Model model = Model::load(get_source_path("tests/data/model-format-1.json"));
  EXPECT_THAT(model.features, ElementsAre("x1", "x2"));
  EXPECT_THAT(model.labels, ElementsAre("0", "1"));
  EXPECT_EQ(model.options.target, "label");
  EXPECT_EQ(model.report.status, Status::converged);
  EXPECT_EQ(model.test.value().rows, 50);
  EXPECT_NEAR(model.margins(TestRows{2, {1, 1}, {0}}.data().x)[0],
              -2.63750097 + 1.3212227 - 0.516908451, 1e-7);
}

TEST(ModelFile, LoadsFormatVersion2) {
  std::string text = read_text(get_source_path("tests/data/model-format-2.json"));
  const Model model = Model::from_json(text);
  EXPECT_THAT(model.labels, ElementsAre("a", "b", "c"));
  EXPECT_EQ(model.options.l1, 0.05);
  EXPECT_EQ(model.train.value().confusion[2][1], 5);
  EXPECT_LT(
      compute_max_difference(model.margins(TestRows{2, {1, 2}, {0}}.data().x),
                             std::vector{-0.63188872 + 0.92533386, -0.15657894 + 2 * 1.1147455,
                                         0.78846766 - 0.18437199}),
      1e-7);
  EXPECT_THAT(get_error_message([&] {
                Model::from_json(text.replace(text.find("\"x2\", 0.0,"), 10, "\"x2\","));
              }),
              HasSubstr("a number for each class"));
}

TEST(ModelFile, RejectsCorruptFileAndNewerVersion) {
  const std::string text = read_text(get_source_path("tests/data/model-format-1.json"));
  for (std::size_t size = 0; size + 2 < text.size(); size += 7) {
    EXPECT_THAT(get_error_message([&] { Model::from_json(text.substr(0, size)); }),
                AllOf(HasSubstr("damaged"), HasSubstr("line")));
  }
  const auto get_error_after_edit = [&](std::string_view from, std::string_view to) {
    return get_error_message(
        [&] { Model::from_json(std::string(text).replace(text.find(from), from.size(), to)); });
  };
  EXPECT_THAT(get_error_after_edit("\"version\": 1", "\"version\": 999"),
              AllOf(HasSubstr("999"), HasSubstr("upgrade")));
  EXPECT_THAT(get_error_after_edit("\"x2\"", "\"x1\""), HasSubstr("twice"));
  EXPECT_THAT(get_error_after_edit("\"logistic\"", "\"squared\""), HasSubstr("labels"));
  EXPECT_THAT(get_error_after_edit("\"coefficients\"", "\"other\""), HasSubstr("coefficients"));
  EXPECT_THAT(get_error_after_edit("\"x2\", ", "\"x2\", null, "), HasSubstr("damaged"));
  EXPECT_THAT(get_error_after_edit("\"x2\", ", "\"x2\", 1, "),
              HasSubstr("entry 2 of the coefficients"));
  EXPECT_THAT(get_error_after_edit("\"x2\", ", "\"x2\" "), HasSubstr("line"));
  EXPECT_THAT(get_error_after_edit("\"logistic\"", "logistic"), Not(HasSubstr("line 1,")));
  EXPECT_THAT(get_error_message([&] { Model::from_json(text + "{}"); }), HasSubstr("line"));
  EXPECT_EQ(Model::from_json("\xEF\xBB\xBF" + text).to_json(), Model::from_json(text).to_json());
  EXPECT_THAT(get_error_message([] { Model::from_json("[1]"); }), HasSubstr("not a model"));
}

TEST(WriteFile, PreservesSymlinkAndPermissions) {
  namespace fs = std::filesystem;
  TemporaryDirectory temp_directory;
  fs::permissions(temp_directory.write_file("real", "old"),
                  fs::perms::owner_read | fs::perms::owner_write);
  fs::create_symlink("real", temp_directory / "link");
  write_file(temp_directory / "link", [](const TextSink& sink) { sink("new"); });
  EXPECT_TRUE(fs::is_symlink(temp_directory / "link"));
  EXPECT_EQ(read_text(temp_directory / "real"), "new");
  EXPECT_EQ(fs::status(temp_directory / "real").permissions(),
            fs::perms::owner_read | fs::perms::owner_write);
}

TEST(Predictions, SingleSparseRowMatchesBatchResult) {
  for (const std::size_t class_count : {2, 5}) {
    const WordCountData documents(300, 2000, class_count);
    const Model model = fit(documents.data());
    Matrix x = documents.data().x;
    const std::vector<double> batch_margins = model.margins(x);
    ASSERT_GT(documents.row_offsets.back(), x.columns);
    ASSERT_LT(documents.row_offsets[1], x.columns);
    x.rows = 1;
    EXPECT_THAT(model.margins(x),
                testing::ElementsAreArray(batch_margins.data(), model.equations().size()));
  }
}

TEST(Predictions, EscapesLabelsInCsvOutput) {
  const auto predict_to_csv = [](std::vector<std::string> labels) {
    const Model model = make_identity_model(std::move(labels));
    std::string text;
    write_predictions(model, model.predict(TestRows{1, {-800, 0}, {0, 0}}.data().x),
                      [&](std::string_view chunk) { text += chunk; });
    return text;
  };
  EXPECT_EQ(predict_to_csv({"-1", "1"}), "prediction,p_-1,p_1\n-1,1,0\n1,0.5,0.5\n");
  EXPECT_EQ(predict_to_csv({"=1+1", "a,\"b\""}),
            "prediction,p_=1+1,\"p_a,\"\"b\"\"\"\n'=1+1,1,0\n\"a,\"\"b\"\"\",0.5,0.5\n");
}

}  // namespace
}  // namespace gradfit::test
