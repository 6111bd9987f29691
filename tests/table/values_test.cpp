// Tests the parsing of formatted numbers, dates and times.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "support/files.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::AllOf;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr double january_31 = 19753;  // 2024-01-31, in days since 1970-01-01.

std::string get_column_error(const std::vector<std::string>& cells, const Options& options = {}) {
  return get_table_error(make_csv(cells), options);
}

TEST(NumberParsing, HandlesGroupingCurrencyPercentAndSigns) {
  for (const char* cell : {"1,234,567.5", "1.234.567,5", "1 234 567,5", "1\u202F234\u00A0567.5",
                           "1'234'567.5", "1\u2019234\u2019567.5", "12,34,567.5", "$1,234,567.50",
                           "1.234.567,50 €", "USD 1234567.5", "+1234567.5", "￥1234567.5"}) {
    EXPECT_THAT(parse_column({cell}), ElementsAre(1234567.5)) << cell;
  }
  EXPECT_THAT(parse_column({"-$5", "$-5", "($5)", "$ (5)", "\u22125"}), Each(-5));
  EXPECT_THAT(parse_column({"12.3%", "7 %", "0", "0.5"}), ElementsAre(0.123, 0.07, 0, 0.5));
  EXPECT_THAT(parse_column({"$ -", "$2"}), ElementsAre(0, 2));
}

TEST(NumberParsing, RejectsMalformedNumbersAndMixedUnits) {
  for (const char* cell : {"10²", "1,23,4", "1 2", "5 kg", "1-2", "0x10", "--5", "None"})
    EXPECT_THAT(get_column_error({"1.5", "2", cell}), HasSubstr("line 4, column 1 ('a')")) << cell;
  EXPECT_THAT(get_column_error({"1.5", "2", "12,34"}),
              HasSubstr("does not match the decimal point"));
  EXPECT_THAT(get_column_error({"$1", "€2"}), HasSubstr("another unit"));
  EXPECT_THAT(get_column_error({"10%", "20"}),
              AllOf(HasSubstr("line 3"), HasSubstr("percent sign")));
}

TEST(NumberParsing, InfersAmbiguousDecimalSeparatorFromColumnOrFile) {
  EXPECT_THAT(parse_column({"1,234", "0,5"}), ElementsAre(1.234, 0.5));
  EXPECT_THAT(parse_column({"1,234", "850"}), ElementsAre(1234, 850));
  EXPECT_THAT(parse_column({"1.234", "1.234.567"}), ElementsAre(1234, 1234567));
  EXPECT_THAT(parse_column({"1,234"}, {.decimal = ","}), ElementsAre(1.234));
  EXPECT_THAT(prepare_table("a;y\n1.234;2,5\n").x, ElementsAre(1234));
  EXPECT_THAT(prepare_table("a;y\n1.234;2.5\n").x, ElementsAre(1.234));
  EXPECT_THAT(prepare_table("a;b;y\n1.5;2,5;1\n1.234;1,234;2\n").x,
              ElementsAre(1.5, 2.5, 1.234, 1.234));
  EXPECT_THAT(get_table_error("a\ty\n850\t1\n1.200\t2\n"), HasSubstr("--decimal"));
}

TEST(NumberParsing, RejectsAmbiguousDecimalSeparatorWhenColumnsConflict) {
  EXPECT_THAT(get_table_error("a;b;y\n1,234;2,5;0.5\n"), HasSubstr("--decimal"));
}

TEST(NumberParsing, InfersDecimalSeparatorFromAllRows) {
  std::string text = "a;b;y\n1.234;1;1\n";
  for (int row = 0; row < 100000; ++row) text += "1;1;1\n";
  EXPECT_EQ(prepare_table(text + "1;2,5;1\n").x.front(), 1234);
  EXPECT_EQ(prepare_table(text + "1;2.5;1\n").x.front(), 1.234);
  EXPECT_THAT(get_table_error(text), HasSubstr("line 2"));
}

TEST(NumberParsing, ResolvesAmbiguousDecimalSeparatorFromTrainingFile) {
  const Model model =
      Model::from_json(fit_text("a\ty\n1.250,5\t1250,5\n950\t950\n1\t1\n").to_json());
  for (const char* text : {"a\tid\n3.125\tx\n", "a\n3.125\n", "a,id\n3125,x\n"})
    EXPECT_NEAR(predict_text(model, text).values.at(0), 3125, 1e-8) << text;
  EXPECT_NEAR(predict_text(model, "a,id\n3.125,x\n").values.at(0), 3.125, 1e-8);
  EXPECT_THAT(get_error_message([&] { predict_text(model, "a|id\n3.125|x\n"); }),
              HasSubstr("--decimal"));
  EXPECT_THAT(
      prepare_table(std::array{Source::text("a\ty\n3.125\t1\n"), Source::text("a\ty\n2,5\t1\n")}).x,
      ElementsAre(3125, 2.5));
}

TEST(NumberParsing, RequiresSameUnitInFitAndPrediction) {
  const Model model = Model::from_json(
      fit_text("a,b,y\n1 kg,$0,1\n2 kg,$1,2\n3.5 kg,$0,3.5\n4 kg,$0,4\n5 kg,$0,5\n6 kg,$0,6\n")
          .to_json());
  EXPECT_NEAR(predict_text(model, "a,b\n\"1,000 kg\",0\n7,USD 1\n").values.at(0), 1000, 1e-8);
  EXPECT_THAT(get_error_message([&] { predict_text(model, "a,b\n7 lb,0\n"); }),
              HasSubstr("'7 lb'"));
  EXPECT_THAT(get_error_message([&] { predict_text(model, "a,b\n7,¥1\n"); }),
              HasSubstr("another unit"));
}

TEST(NumberParsing, MatchesNumericMissingTokenInAnyFormat) {
  EXPECT_THAT(parse_column({"-999.000", "1.500", "2.500"}, {.missing = {"-999"}}),
              ElementsAre(2, 1.5, 2.5));
  EXPECT_THAT(parse_column({"999,000", "999", "9"}, {.missing = {"999,9"}}), Each(999000));
  EXPECT_THAT(prepare_table("a;y\n-99,9;1\n1,5;1\n9;1\n", {.missing = {"-99,9"}}).x,
              ElementsAre(5.25, 1, 1.5, 0, 9, 0));
}

TEST(DateParsing, ReturnsSameValueForEachFormat) {
  for (const char* cell : {"2024-01-31",
                           "2024/1/31",
                           "2024.01.31",
                           "31/01/2024",
                           "1/31/2024",
                           "31.01.2024",
                           "31-01-2024",
                           "1/31/24",
                           "31-Jan-24",
                           "31 January 2024",
                           "Jan. 31, 2024",
                           "Wed, 31st of Jan 2024",
                           "31JAN2024",
                           "2024年1月31日",
                           "20240131T000000Z",
                           "2024-01-30 19:00 EST",
                           "20240131",
                           "2024-01-31 00:00",
                           "2024-01-31T02:30:00.000+02:30",
                           "2024-01-30 19:00:00-0500",
                           "2024-01-31T00:00:00Z",
                           "1/31/2024 12:00 AM",
                           "Wed Jan 31 00:00:00 UTC 2024"}) {
    EXPECT_THAT(parse_column({cell}), ElementsAre(january_31)) << cell;
  }
  EXPECT_THAT(parse_column({"2024-02", "Feb 2024", "02/2024"}), Each(january_31 + 1));
  EXPECT_THAT(parse_column({"1969-12-31 6:00 pm", "2024-02-29"}), ElementsAre(-0.25, 19782));
  EXPECT_THAT(get_column_error({"2023-02-28", "2023-02-29"}),
              HasSubstr("'2023-02-29' is not a date"));
}

TEST(DateParsing, InfersDateOrderOrRejectsAmbiguity) {
  EXPECT_EQ(parse_column({"01/02/2024", "31/01/2024"})[0], january_31 + 1);
  EXPECT_EQ(parse_column({"02/01/2024", "01/31/2024"})[0], january_31 + 1);
  EXPECT_EQ(parse_column({"01.02.2024"})[0], january_31 + 1);
  EXPECT_EQ(parse_column({"01/01/24"})[0], january_31 - 30);
  EXPECT_EQ(parse_column({"02/01/2024"}, {.date_order = DateOrder::mdy})[0], january_31 + 1);
  EXPECT_EQ(prepare_table("a,b,y\n01/02/2024,31/01/2024,1\n").x[0], january_31 + 1);
  EXPECT_THAT(get_column_error({"01/01/2024", "01/02/2024"}),
              AllOf(HasSubstr("line 3"), HasSubstr("--date-order")));
  EXPECT_THAT(get_column_error({"24-01-31", "24-01-02"}), HasSubstr("ymd"));
  EXPECT_THAT(get_column_error({"31/01/2024", "01/31/2024"}), HasSubstr("line 3"));
  EXPECT_THAT(get_column_error({"31/01/52", "31/01/47"}), HasSubstr("century"));
}

TEST(DateParsing, ResolvesAmbiguousDateOrderFromModel) {
  const Model model =
      Model::from_json(fit_text("a,y\n30/01/2024,0\n31/01/2024,1\n28/01/2024,-2\n").to_json());
  for (const char* text : {"a\n01/02/2024\n", "a\n2024-02-01\n", "a\n20240201\n"})
    EXPECT_NEAR(predict_text(model, text).values.at(0), 2, 1e-9) << text;
  EXPECT_NEAR(predict_text(model, "a\n02/01/2024\n01/31/2024\n").values.at(0), 2, 1e-9);
}

TEST(TimeParsing, ConvertsToHours) {
  EXPECT_THAT(parse_column({"18:30", "6:30 PM", "18:30:00.0"}), Each(18.5));
  EXPECT_THAT(parse_column({"18.00.00", "10.03.00", "10.12.36"}), ElementsAre(18, 10.05, 10.21));
  EXPECT_THAT(parse_column({"125:15:00", "12:00 am"}), ElementsAre(125.25, 0));
  EXPECT_THAT(parse_column({"-1:30", "-1 days +22:30:00", "-1 day, 22:30:00"}), Each(-1.5));
  EXPECT_THAT(parse_column({"2 days", "0 days 06:00:00"}), ElementsAre(48, 6));
}

}  // namespace
}  // namespace gradfit::test
