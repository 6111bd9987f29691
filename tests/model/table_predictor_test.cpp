// Tests the prediction of few rows.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <thread>

#include "support/files.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::ElementsAre;
using testing::ElementsAreArray;
using testing::HasSubstr;

/// Returns a model of three classes, with one category of 200 levels.
Model fit_shop_model() {
  std::string text = "shop,x,open,y\n";
  for (int row = 0; row < 1200; ++row) {
    text += fmt::format("s{},{},{},c{}\n", row % 200, std::sin(row), row % 7 < 3,
                        (row % 200 + row / 1000) % 3);
  }
  return fit_text(text);
}

TEST(TablePredictor, CellsMatchBatchOfTextOnEveryThread) {
  const Predictions expected =
      predict_text(fit_shop_model(), "shop,x,open\ns150,0.25,true\nS7,1,false\nnew,,\n");
  const TablePredictor predictor(fit_shop_model());  // It outlives its model.
  const std::vector<std::vector<CellColumn>> rows{
      {{"shop", {"s150"}}, {"x", {0.25}}, {"open", {true}}},
      {{"open", {false}}, {"x", {1}}, {"shop", {"S7"}}},
      {{"shop", {"new"}}, {"x", {NAN}}, {"open", {std::monostate()}}}};
  std::vector<Predictions> results(rows.size());
  {
    std::vector<std::jthread> threads;
    threads.reserve(rows.size());
    for (std::size_t row = 0; row < rows.size(); ++row)
      threads.emplace_back(
          [&, row] { results[row] = predictor.predict(Source::cells(rows[row])); });
  }
  for (std::size_t row = 0; row < rows.size(); ++row) {
    EXPECT_THAT(results[row].classes, ElementsAre(expected.classes[row]));
    EXPECT_THAT(results[row].probabilities,
                ElementsAreArray(std::span(expected.probabilities).subspan(3 * row, 3)));
  }
  EXPECT_EQ(results.back().notes, expected.notes);
}

TEST(TablePredictor, RejectsInvalidCellColumns) {
  const TablePredictor predictor(fit_shop_model());
  const auto get_message = [&](const std::vector<CellColumn>& columns) {
    return get_error_message([&] { static_cast<void>(predictor.predict(Source::cells(columns))); });
  };
  EXPECT_THAT(get_message({{"x", {1, "2"}}}), HasSubstr("the column 'x' mixes"));
  EXPECT_THAT(get_message({{"x", {1, 2.5}}, {"shop", {"a"}}}),
              HasSubstr("'shop' has 1 cell, but 'x' has 2"));
  EXPECT_THAT(get_message({}), HasSubstr("no columns"));
  EXPECT_THAT(get_message({{"shop", {"a"}}, {"x", {"b"}}, {"open", {true}}}),
              HasSubstr("row 1, column 2"));
}

TEST(Margins, FewRowsWithManyClassesMatchBatch) {
  constexpr std::size_t class_count = 45;
  constexpr std::size_t row_count = 16;
  for (const std::size_t column_count : {1, 3, 8, 29, 1000}) {
    Model model;
    model.class_equations.resize(class_count);
    double angle = 0;
    for (Equation& equation : model.class_equations) {
      equation.intercept = std::sin(++angle);
      for (std::size_t j = 0; j < column_count; ++j)
        equation.coefficients.push_back(std::sin(++angle));
    }
    std::vector<double> x(row_count * column_count);
    for (double& value : x) value = std::cos(++angle);
    const auto compute_margins = [&](std::size_t count) {
      return model.margins(Matrix::row_major(x.data(), count, column_count));
    };
    const std::vector<double> expected = compute_margins(row_count);
    for (const std::size_t count : {1, 7}) {
      EXPECT_THAT(compute_margins(count),
                  ElementsAreArray(std::span(expected).first(count * class_count)));
    }
    x[0] = NAN;
    EXPECT_THAT(get_error_message([&] { compute_margins(1); }), HasSubstr("X[0, 0] is NaN"));
  }
}

}  // namespace
}  // namespace gradfit::test
