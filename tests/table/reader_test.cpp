#include <fmt/format.h>
#include <gmock/gmock.h>
#include <zlib.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "core/random.hpp"
#include "support/files.hpp"
#include "support/tables.hpp"
#include "table/csv/cell_scanner.hpp"
#include "table/limits.hpp"

namespace gradfit::test {
namespace {

using namespace std::string_literals;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

PreparedTable parse_text(std::string_view text, const Options& options = {}) {
  return prepare_table(text, options);
}

/// Predicts `text` with a model that has no column metadata. Coefficient j is 100^j, so each
/// feature occupies two decimal digits of the margin.
std::vector<double> predict_margins(std::string_view text,
                                    const std::vector<std::string>& features) {
  Model model;
  model.features = features;
  for (std::size_t j = 0; j < features.size(); ++j) model.coefficients.push_back(std::pow(100, j));
  return predict_text(model, text).values;
}

/// Encodes `ascii` as UTF-16LE with a byte order mark.
std::string encode_utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char character : ascii) bytes += {character, '\0'};
  return bytes;
}

TEST(Csv, ParsesSameTableInEachDialect) {
  const std::vector<std::string> texts{
      "a,b,y\n1.5,-2,3\n4,0.25,6\n",
      "a,b,y\r\n1.5,-2,3\r\n4,0.25,6",
      "a,b,y\r1.5,-2,3\r4,0.25,6\r",
      "\xEF\xBB\xBF\"a\",\"b\",\"y\"\n\"1.5\",\"-2\",\"3\"\n+4,2.5E-1,6.\n",
      "a;b;y\n1,5;-2;3\n4;0,25;6\n",
      "a,b,y\n\"1,5\",-2,3\n4,\"0,25\",6\n",
      "a\tb\ty\n1.5\t-2\t3\n4\t.25\t6\n",
      "a | b | y\n1.5 | -2 | 3\n4 | 0.25 | 6\n",
      "  a     b  y\n1.5    -2  3\n  4  0.25  6 \n",
      "a, b, y\n 1.5 , -2, 3\n4, 0.25, 6\n",
      "\n\na,b,y\n\n1.5,-2,3\n,,\n4,0.25,6\n\n\n",
      "Sales report\nMade today, by a script\n\na,b,y\n1.5,-2,3\n4,0.25,6\n",
      "Title,,\na,b,y\n1.5,-2,3\n4,0.25,6\n",
      "sep=;\na;b;y\n1.5;-2;3\n4;0.25;6\n",
      ",a,b,y,,\n,1.5,-2,3,,\n,4,0.25,6\n",
      "a,b,y\n1.5,-2,3,\n4,0.25,6,\n",
      "a,,b,y\n1.5,,-2,3\n4,,0.25,6\n",
      "a,b,y\n1.5,-2,3\na,b,y\n4,0.25,6\n",
      "a,b,y\n1.5,-2,3\n9,9,\n9,oops,NA\n4,0.25,6\n",
      "a b y\n1,5 -2 3\n4 0,25 6\n",
      "a,b,y\n$1.50,(2),3\n$4.00,0.25,6\n",
      "a,b,y\n150%,\u22122,3\n400%,\uFF10.25,6\n",
      encode_utf16("a\tb\ty\r\n1.5\t-2\t3\r\n4\t0.25\t6\r\n"),
  };
  for (const std::string& text : texts) {
    SCOPED_TRACE(text);
    const PreparedTable table = parse_text(text);
    EXPECT_THAT(table.features, ElementsAre("a", "b"));
    EXPECT_EQ(table.target, "y");
    EXPECT_THAT(table.x, ElementsAre(1.5, -2, 4, 0.25));
    EXPECT_THAT(table.y, ElementsAre(3, 6));
  }
}

TEST(Csv, DistinguishesHeaderFromDataRow) {
  EXPECT_THAT(parse_text("1.5,2,yes\n3,4,no\n5,6,no\n").features, ElementsAre("1", "2"));
  EXPECT_EQ(parse_text("1,2,3\n4,5,6\n7,8,9\n").row_count, 3);
  EXPECT_THAT(parse_text("0,1,2\n0.5,1.5,2.5\n3.5,4.5,5.5\n").features, ElementsAre("0", "1"));
  EXPECT_THAT(parse_text("2019,2020,sales\n1,2,3\n4,5,6\n").features, ElementsAre("2019", "2020"));
  EXPECT_THAT(parse_text("10,20\n1,2\n", {.header = true}).features, ElementsAre("10"));
}

TEST(Csv, ReadsPandasAndNumpyHeaders) {
  EXPECT_THAT(parse_text(",0,1,y\n0,1.5,2,3\n1,4,5,6\n").features,
              ElementsAre("unnamed_1", "0", "1"));
  EXPECT_THAT(parse_text("# a b y\n1 2 3\n4 5 6\n").features, ElementsAre("a", "b"));
  EXPECT_THAT(parse_text("# a,b,y\n1,2,3\n4,5,6\n").features, ElementsAre("a", "b"));
  EXPECT_THAT(get_error_message([] { parse_text("0,1,2\n3,1,0\n1,4,1\n"); }),
              HasSubstr("--no-header"));
  EXPECT_THAT(get_error_message([] { parse_text("0,1,2,0\n.5,.5,.5,.5\n"); }),
              HasSubstr("used twice"));
}

TEST(Csv, DoesNotTreatDataRowAsTitleOrHeader) {
  EXPECT_EQ(parse_text("#ai,1.5,yes\n#ml,2.5,no\ncy,0.5,yes\n", {.ignore = {"1"}}).row_count, 3);
  EXPECT_EQ(
      parse_text("#,name,city,x,y\n1,a,b,2,3\n2,c,d,4,5\n", {.ignore = {"name", "city"}}).row_count,
      2);
  EXPECT_EQ(parse_text("1,2,fraud\n2,7,0\n3,1,0\n4,4,fraud\n5,3,0\n").row_count, 5);
  EXPECT_EQ(parse_text("t1\tt2\tx\ty\n10:30\t11:30\t1\t2\n", {.ignore = {"t1", "t2"}}).row_count,
            1);
  EXPECT_THAT(get_error_message([] {
                parse_text("ann,paris,1.5\nbob,rome,2.5,no\ncy,oslo,0.5,yes\n",
                           {.ignore = {"1", "2"}});
              }),
              HasSubstr("line 1"));
}

TEST(Csv, InfersLayoutFromModelFeatureNames) {
  EXPECT_THAT(predict_margins("2020,2019\n1.5,2.5\n", {"2019", "2020"}), ElementsAre(152.5));
  EXPECT_THAT(predict_margins("floor area\n1,5\n2,5\n", {"floor area"}), ElementsAre(1.5, 2.5));
  EXPECT_THAT(predict_margins("a\t_\n1\t2\n", {"a"}), ElementsAre(1));
  EXPECT_THAT(predict_margins("1,2\n", {"1", "2"}), ElementsAre(201));
  EXPECT_THAT(predict_margins("a,note,b\n1,\"x,\ny\",2\n", {"b", "a"}), ElementsAre(102));
  EXPECT_THAT(get_error_message([&] { predict_margins("x\n1\n\"\"\n3\n", {"x"}); }),
              HasSubstr("line 3"));
}

TEST(Csv, DetectsHeaderAboveTextColumns) {
  EXPECT_EQ(parse_text("colour,kind\nred,a\nblue,b\nred,a\n").target, "kind");
  EXPECT_EQ(parse_text("red,a\nblue,b\nred,a\n").row_count, 3);
  EXPECT_EQ(parse_text("2024-01-31,$5,a\n2024-02-01,$6,b\n").row_count, 2);
  EXPECT_EQ(parse_text("?,red,a\n1,blue,b\n2,red,a\n").row_count, 3);
  EXPECT_THAT(get_table_error("ann,rome,a\nbob,oslo,b\ncy,bonn,a\n"), HasSubstr("--no-header"));
}

TEST(Csv, DetectsNumericHeaderOutsideDataRange) {
  const auto append_rows = [](std::string text) {
    for (int row = 0; row < 12; ++row)
      text += fmt::format("{}.5,{}.5,{}.5\n", row, row % 5, row % 7);
    return text;
  };
  for (const char* header : {"2000,2010,2020\n", "2023,2022,2021\n", "400,410,420\n"})
    EXPECT_EQ(parse_text(append_rows(header)).row_count, 12) << header;
  EXPECT_EQ(parse_text(append_rows("2,4,6\n")).row_count, 13);
  EXPECT_EQ(parse_text("land,2019,2020\na,1,2\na,3,5\n").target, "2020");
  EXPECT_THAT(get_table_error("0,1\n0.5,1.5\n2.5,0.5\n"), HasSubstr("--no-header"));
}

TEST(Csv, DoesNotTreatTextHeaderAsDataRow) {
  std::string rows;
  for (int row = 0; row < 6; ++row) rows += "known,spam\nnew,ham\n";
  EXPECT_THAT(get_table_error("sender,spam\n" + rows), HasSubstr("--header"));
  EXPECT_EQ(parse_text("from,kind\n" + rows + "from,kind\n" + rows).row_count, 24);
}

TEST(Csv, DetectsHeaderBelowPaddedTitleAndWithRowNames) {
  EXPECT_THAT(parse_text("Exported:,2024-01-05,\nx,z,y\n1,3,1\n2,5,2\n4,1,3\n").features,
              ElementsAre("x", "z"));
  EXPECT_EQ(parse_text("Survey,March,\nhue,size,buy\nred,big,y\nred,wee,n\n").target, "buy");
  EXPECT_EQ(parse_text("\"x\" \"y\"\n\"1\" 1.5 3\n\"2\" 2.5 4\n").y, (std::vector<double>{3, 4}));
  EXPECT_EQ(parse_text("x,y,,\n1,2,,checked\n2,4,,\n\x1A").target, "y");
}

TEST(Csv, DoesNotInferSeparatorFromSpacesOrCommasInCells) {
  EXPECT_THAT(parse_text("2024-01-31 10:00,a,x\n2024-02-01 11:00,b,y\n").features,
              ElementsAre("1", "2=a", "2=b"));
  EXPECT_THAT(parse_text("Rome, Italy;1\nOslo, Norway;2\n").features,
              ElementsAre("1=Oslo, Norway", "1=Rome, Italy"));
}

TEST(Csv, ConcatenatesMultipleFiles) {
  const auto read_with_second_file = [](std::string_view second) {
    return prepare_table(
        std::array{Source::text("a,b,y\n1.5,x,3\n"), Source::text(second, "second")});
  };
  const PreparedTable expected = parse_text("a,b,y\n1.5,x,3\n1234.5,z,4\n");
  EXPECT_EQ(read_with_second_file("Y;b;a\n4;z;1.234,5\n"), expected);
  EXPECT_EQ(read_with_second_file("1234.5,z,4\n"), expected);
  EXPECT_THAT(get_error_message([&] { read_with_second_file("a,b,y\n2,x,3\nfive,x,4\n"); }),
              HasSubstr("second, line 3"));
  EXPECT_THAT(get_error_message([&] { read_with_second_file("a,y\n2,3\n"); }),
              HasSubstr("no column 'b'"));
  EXPECT_THAT(get_error_message([&] { read_with_second_file("a,b,c,y\n2,x,1,3\n"); }),
              HasSubstr("'c' is not in the first"));
  EXPECT_THAT(get_error_message([&] { read_with_second_file("1 1:2\n"); }), HasSubstr("one kind"));
}

TEST(Csv, AppliesTargetWeightAndIgnoreOptions) {
  const PreparedTable table = parse_text("id,y,w,a\nx1,1,2,3\nx2,4,5,6\n",
                                         {.target = "y", .weight = "w", .ignore = {"id"}});
  EXPECT_THAT(table.x, ElementsAre(3, 6));
  EXPECT_THAT(table.y, ElementsAre(1, 4));
  EXPECT_THAT(table.weights, ElementsAre(2, 5));
  EXPECT_EQ(parse_text("a,y,w\n1,2,3\n", {.weight = "w"}).target, "y");
}

TEST(Csv, DecodesSpecifiedEncoding) {
  EXPECT_THAT(parse_text("gr\xF6sse,y\n1,2\n", {.encoding = "windows-1252"}).features,
              ElementsAre("grösse"));
}

TEST(Csv, ReadsGzipAndRejectsTruncatedFile) {
  TemporaryDirectory temp_directory;
  gzFile file = gzopen((temp_directory / "data.gz").c_str(), "wb");
  gzputs(file, "a,y\n1,2\n3,4\n");
  gzclose(file);
  const std::array sources{Source::file(temp_directory / "data.gz")};
  EXPECT_THAT(prepare_table(sources).y, ElementsAre(2, 4));
  resize_file(temp_directory / "data.gz", file_size(temp_directory / "data.gz") - 6);
  EXPECT_THAT(get_error_message([&] { prepare_table(sources); }), HasSubstr("truncated"));
}

TEST(Csv, PreservesRowOrderValuesAndLineNumbersAcrossChunks) {
  Random random(0);
  std::string text = "a,note,y\r\n";
  std::vector<double> values;
  std::vector<double> labels;
  for (int row = 0; row < 40000; ++row) {
    const bool is_positive = labels.emplace_back(static_cast<double>(random.draw_index(2))) > 0;
    text += fmt::format("{},{},{}\r\n", values.emplace_back(random.draw_normal()),
                        row % 2 == 0 ? "\"two\n\"\"lines\"\",\"" : "5\" nail",
                        is_positive ? "yes" : "no");
  }
  const PreparedTable table = parse_text(text, {.ignore = {"note"}});
  EXPECT_EQ(table.x, values);
  EXPECT_EQ(table.y, labels);
  EXPECT_THAT(table.labels, ElementsAre("no", "yes"));
  EXPECT_THAT(
      get_error_message([&] { parse_text(text + "oops,,no\n" + text, {.ignore = {"note"}}); }),
      HasSubstr("line 60002, column 1 ('a'): 'oops'"));
  EXPECT_THAT(get_error_message([&] { parse_text(text + "1,,nno\n", {.ignore = {"note"}}); }),
              HasSubstr("line 60002, column 3 ('y'): the label 'nno'"));
}

TEST(Csv, TokenizesCsvSpectrumCorpus) {
  if (!exists(get_third_party_path("csv-spectrum"))) GTEST_SKIP() << "csv-spectrum was not found";
  for (const auto& entry :
       std::filesystem::directory_iterator(get_third_party_path("csv-spectrum/csvs"))) {
    std::string text = read_text(entry.path());
    if (!text.ends_with('\n')) text += '\n';
    table::CellScanner cells(text, ',');
    std::vector<std::string> names;
    while (!cells.is_at_record_end()) names.emplace_back(cells.read_cell());
    nlohmann::json rows;
    while (cells.has_record()) {
      auto& row = rows.emplace_back();
      for (const std::string& name : names) row[name] = cells.read_cell();
    }
    EXPECT_EQ(rows, nlohmann::json::parse(read_text(get_third_party_path(
                        "csv-spectrum/json/" + entry.path().stem().string() + ".json"))));
  }
}

TEST(Libsvm, NamesFeaturesByIndexInAnyInputOrder) {
  const PreparedTable table =
      parse_text("# made by hand\n+1 qid:3 7:0.5 0:2  # note\r\n\n-1\t2000000000:-1 \n-1\n");
  EXPECT_THAT(table.features, ElementsAre("0", "7", "2000000000"));
  EXPECT_THAT(table.x, ElementsAre(2, 0.5, 0, 0, 0, -1, 0, 0, 0));
  EXPECT_THAT(table.y, ElementsAre(1, -1, -1));
}

TEST(Libsvm, PredictionIgnoresFeaturesAbsentFromModel) {
  EXPECT_THAT(predict_margins("2:1 3:9 5:4\n1 9:9\n", {"5", "2"}), ElementsAre(104, 0));
}

TEST(Readers, ErrorIncludesLocationAndSuggestedFix) {
  // Each case holds the input and two expected substrings: the location or cause, and the fix.
  const std::vector<std::array<std::string, 3>> error_cases{
      {"a,b,y\n1,2,3\n4,5\n6,7,8\n", "line 3: the row has 2 cells but the header has 3",
       "add or remove"},
      {"a,b,y\n1,2,3\n4,5,6,7\n6,7,8\n", "line 3: the row has 4 cells", "add or remove"},
      {"a,b,y\n4\n1,2,3\n6,7,8\n", "line 2: the row has 1 cell ", "add or remove"},
      {"1,2\n1,2,3\n6,7,8\n4,5,6\n", "line 1: the row has 2 cells", "add or remove"},
      {"a,y\n1,2,3\n6,7,8\n", "line 2: the row has 3 cells", "add or remove"},
      {"a,b,y\n1,2,3\n4,five,6\n", "line 3, column 2 ('b'): 'five'", "--ignore"},
      {"a,y\n1,2\n3,four\n5,6\n", "line 3, column 2 ('y'): 'four'", "correct it"},
      {"1,two,3\n4,5,6\n7,8,9\n", "line 1", "--header"},
      {"a,y\n1,2\n-Infinity,6\n", "line 3, column 1 ('a'): '-Infinity' is infinite",
       "finite number"},
      {"a,y\n1,2\n3,1e999\n", "line 3, column 2 ('y'): '1e999' is infinite", "finite number"},
      {"a,y\n1,\n3,NA\n", "'y' has no value", "--target"},
      {"a,y\n1,a\n2,b\n3,c\n4,7\n", "line 5, column 2 ('y'): '7' is a number", "--loss logistic"},
      {"a,b,y\nx,1,2\nx,3,4\nTotal,4,6\n", "line 4, column 1 ('a')", "delete the row"},
      {"a,y\n1,2\n2,4\n3,7\n4,8\n10,21\n", "line 6", "totals"},
      {"a,y\n59:59,1\n1:02:03,2\n", "line 2", "all three"},
      {"7\nred,a\nblue,b\nred,a\n", "line 1", "add the cells"},
      {"a,y\nred,1\ngr\xFCn,2\n", "line 3, column 1 ('a')", "--encoding"},
      {"a,y\n,1\n,2\n", "every column besides the target is empty", "add a feature"},
      {"a,y\n1,2\n\"3,4\n5,6\n", "line 3", "close it"},
      {"a,a,y\n1,2,3\n", "line 1, column 2", "rename"},
      {"a;y\n1.234;2\n12.500;3\n", "line 2, column 1 ('a')", "--decimal"},
      {"a\ty\n1,234\t2\n5\t3\n", "line 2, column 1 ('a')", "thousands"},
      {"gr\xF6sse,y\n1,2\n", "line 1, column 1", "--encoding"},
      {"PK\3\4\0\0"s, "workbook", "pip install"},
      {"PAR1\x15\0"s, "Parquet", "pip install"},
      {"\x7F\2\0\0"s, "not a text file", "CSV"},
      {"", "empty", "give"},
      {"a,y\n", "no rows", "check"},
      {"y\n1\n2\n", "no column besides the target", "--separator"},
      {"1 1:2 2:3\n0 1:1 2:x\n", "line 2, feature 2: 'x'", "correct it"},
      {"1 1:2 2:3\n0 1:nan 2:1\n", "line 2, feature 1", "fill it in"},
      {"1 1:2 2:3\n0 2:1 1:1 2:4\n", "line 2, feature 2", "keep one"},
      {"1 1:2 2:3\n0 -1:1\n", "line 2: '-1:1'", "correct it"},
      {"1 1:2 2:3\n1:1 2:2\n", "line 2", "label"},
  };
  for (const auto& error_case : error_cases) {
    EXPECT_THAT(get_error_message([&] { parse_text(error_case[0]); }),
                AllOf(HasSubstr("data.txt"), HasSubstr(error_case[1]), HasSubstr(error_case[2])))
        << error_case[0];
  }
}

TEST(Readers, RejectInputExceedingSizeLimits) {
  const std::string rows = "a,y\n" + std::string(20, '\n') + "1,2\n";
  const std::string oversized_line(table::max_line_bytes + 1, 'x');
  EXPECT_THAT(get_table_error(oversized_line),
              HasSubstr("line 1: the row is longer than the limit of 64 MiB"));
  EXPECT_THAT(get_table_error(rows + '"' + oversized_line),
              HasSubstr("line 23: the row is longer"));
  EXPECT_THAT(
      get_table_error(std::string(table::max_column_count, ',') + "y\n", {.separator = ","}),
      HasSubstr("more columns than the limit of 1000000"));
  std::string many_levels = "a,y\n";
  for (std::size_t row = 0; row <= table::max_level_count; ++row)
    many_levels += fmt::format("{},1\n", row);
  EXPECT_THAT(get_table_error(many_levels, {.categorical = {"a"}}), HasSubstr("1000001 levels"));
}

}  // namespace
}  // namespace gradfit::test
