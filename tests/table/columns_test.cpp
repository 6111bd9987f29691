// Tests column type inference and the features that each type produces.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include "core/random.hpp"
#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// Returns `make_cell(row)` for each row index below `row_count`.
template <class MakeCell>
std::vector<std::string> generate_cells(int row_count, const MakeCell& make_cell) {
  std::vector<std::string> cells;
  cells.reserve(row_count);
  for (int row = 0; row < row_count; ++row) cells.emplace_back(make_cell(row));
  return cells;
}

/// Returns the metadata inferred for a column that contains `cells`, unquoted.
Column infer_column(const std::vector<std::string>& cells, const Options& options = {}) {
  std::string text = "a,b,y\n";
  for (const std::string& cell : cells) text += fmt::format("{},1,1\n", cell);
  return prepare_table(text, options).columns.at(0);
}

TEST(MissingNumbers, AreMeanImputedWithIndicator) {
  for (const char* cell : {"", " ", "NA", "NaN", "nan", "null", "NULL", "?", "n/a", "#N/A"}) {
    const PreparedTable table = prepare_table(make_csv({"1", cell, "5"}));
    EXPECT_THAT(table.features, ElementsAre("a", "a=(missing)"));
    EXPECT_THAT(table.x, ElementsAre(1, 0, 3, 1, 5, 0)) << cell;
  }
  EXPECT_THAT(parse_column({"1", "-200", "-200.0", "-", "5"}, {.missing = {"-200", "-"}}),
              ElementsAre(1, 3, 3, 3, 5));
  EXPECT_EQ(prepare_table("a,w,y\n1,3,0\n5,1,0\n,1,0\n9,0,0\n", {.weight = "w"}).columns[0].mean,
            2);
  EXPECT_THAT(parse_column({"0.1", "0.1", "0.1", "", "0.1", "0.1", "0.1"}), testing::Each(0.1));
  EXPECT_THAT(prepare_table("a,b,c,y\n,,1,1\n2,3,,1\n4,5,3,1\n").x,
              ElementsAre(3, 1, 4, 1, 1, 0, 2, 0, 3, 0, 2, 1, 4, 0, 5, 0, 3, 0));
}

TEST(Categories, MissingAndNoneAreSeparateLevels) {
  const PreparedTable table = prepare_table(make_csv({"None", "", "gas", "N/A"}));
  EXPECT_THAT(table.features, ElementsAre("a=None", "a=gas", "a=(missing)"));
  EXPECT_THAT(table.x, ElementsAre(1, 0, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1));
  EXPECT_THAT(prepare_table("a,a=b,y\nb,1,1\n(missing),2,1\n,3,1\n").features,
              ElementsAre("a=(missing)", "a=b'", "a=(missing)'", "a=b"));
}

TEST(Categories, MergesCaseAndUnicodeVariants) {
  const Column column = infer_column({"Zürich", "Zürich", "ZÜRICH", "Zu\u0308rich", "Zürich.",
                                      "St Paul's", "St Paul's", "St\u00A0Paul\u2019s"});
  EXPECT_THAT(column.levels, ElementsAre("St Paul's", "Zürich"));
  EXPECT_THAT(column.note, HasSubstr("read as"));
  EXPECT_THAT(infer_column({"AA", "Aa", "aa"}).levels, ElementsAre("AA", "Aa", "aa"));
  const auto make_letter = [](int row) { return std::string(1, "abcdeABCDE"[row % 10]); };
  EXPECT_EQ(infer_column(generate_cells(30, make_letter)).levels.size(), 10);
  EXPECT_EQ(infer_column({"m", "M", "f"}, {.categorical = {"a"}}).levels.size(), 3);
}

TEST(Categories, PreservesTextOfNumericCodes) {
  EXPECT_THAT(
      infer_column({"10", "007", "7", "1.10", "1.1", "10.0"}, {.categorical = {"a"}}).levels,
      ElementsAre("1.1", "1.10", "007", "7", "10"));
}

TEST(Booleans, AreEncodedAsZeroAndOne) {
  EXPECT_THAT(parse_column({"TRUE", "false", "True", "0"}), ElementsAre(1, 0, 1, 0));
  EXPECT_EQ(infer_column({"true", "false", "maybe"}).kind, ColumnKind::category);
  EXPECT_THAT(get_table_error(make_csv({"1.5", "2", "true"})), HasSubstr("line 4"));
}

TEST(TypeInference, UsesAllRows) {
  const auto make_cells_with_token = [](int first_token_row, const char* token) {
    return generate_cells(
        60000, [=](int row) { return row < first_token_row ? std::to_string(row % 3) : token; });
  };
  EXPECT_THAT(infer_column(make_cells_with_token(30000, "many")).levels,
              ElementsAre("0", "1", "2", "many"));
  EXPECT_THAT(get_table_error(make_csv(make_cells_with_token(59998, "many"))),
              AllOf(HasSubstr("line 60000"), HasSubstr("--categorical"), HasSubstr("--missing")));
  EXPECT_EQ(
      infer_column(generate_cells(60000, [](int row) { return row < 59999 ? "" : "5"; })).mean, 5);
  // A numeric column does not become categorical, however many cells are "unknown".
  const auto make_age = [](int row) { return row % 3 > 0 ? "unknown" : std::to_string(row % 70); };
  EXPECT_THAT(get_table_error(make_csv(generate_cells(600, make_age))), HasSubstr("line 3"));
}

TEST(TypeInference, ExcludesTextIdentifiersButNotUniqueNumbers) {
  const auto make_id = [](int row) { return fmt::format("id{}", row * 9 / 10); };
  EXPECT_EQ(infer_column(generate_cells(100, make_id)).kind, ColumnKind::text);
  EXPECT_EQ(infer_column(generate_cells(100, make_id), {.categorical = {"a"}}).levels.size(), 90);
  EXPECT_EQ(infer_column(generate_cells(100, [](int row) { return std::to_string(row); })).kind,
            ColumnKind::number);
  EXPECT_EQ(infer_column({"a", "b", "c", "a"}).kind, ColumnKind::category);
  EXPECT_EQ(infer_column({"", "NA"}).kind, ColumnKind::empty);
}

/// A random CSV dialect, with its number and date formats.
struct Dialect {
  explicit Dialect(Random& random)
      : separator(",;\t|"[random.draw_index(4)]),
        decimal(".,"[random.draw_index(2)]),
        has_digit_grouping(random.draw_index(2) == 0),
        quotes_all_cells(random.draw_index(3) == 0),
        has_padding(random.draw_index(3) == 0),
        date_format_index(random.draw_index(4)),
        line_ending(std::array{"\n", "\r\n", "\r"}[random.draw_index(3)]),
        missing_token(std::array{"", "NA", "null", "?"}[random.draw_index(4)]) {}

  [[nodiscard]] std::string format_number(std::size_t cents) const {
    const std::size_t integer_part = cents / 100;
    const std::string digits = has_digit_grouping && integer_part >= 1000
                                   ? fmt::format("{}{}{:03}", integer_part / 1000,
                                                 decimal == '.' ? ',' : '.', integer_part % 1000)
                                   : std::to_string(integer_part);
    return fmt::format("{}{}{:02}", digits, decimal, cents % 100);
  }

  [[nodiscard]] std::string format_date(std::size_t month, std::size_t day) const {
    constexpr std::array formats{"2023-{0:02}-{1:02}", "{1:02}/{0:02}/2023", "{0}/{1}/2023",
                                 "{1}.{0}.2023"};
    return fmt::format(fmt::runtime(formats.at(date_format_index)), month, day);
  }

  [[nodiscard]] std::string format_line(const std::vector<std::string>& cells) const {
    std::string text;
    for (const std::string& cell : cells) {
      std::string escaped;
      for (const char character : cell) escaped.append(character == '"' ? 2 : 1, character);
      const bool is_quoted =
          quotes_all_cells || cell.find_first_of({separator, '"', '\n'}) != std::string::npos;
      text += fmt::format("{0}{1}{2}{1}{0}{3}", has_padding ? " " : "", is_quoted ? "\"" : "",
                          escaped, separator);
    }
    text.pop_back();
    return text + line_ending;
  }

  char separator;
  char decimal;
  bool has_digit_grouping;
  bool quotes_all_cells;
  bool has_padding;
  std::size_t date_format_index;
  const char* line_ending;
  const char* missing_token;
};

/// Returns a table whose values depend only on `seed`, in a dialect drawn from `dialect_random`.
std::string make_random_csv(std::uint64_t seed, Random& dialect_random) {
  constexpr std::array towns{"Rome, Italy", "São Paulo", "say \"hi\"",
                             "two\nlines",  "a;b|c",     "北京"};
  const Dialect dialect(dialect_random);
  Random random(seed);
  std::string text = dialect_random.draw_index(3) == 0 ? "\xEF\xBB\xBF" : "";
  if (dialect_random.draw_index(3) == 0)
    text += fmt::format("Sales report{0}{0}", dialect.line_ending);
  text += dialect.format_line({"price", "day", "town", "paid", "y"});
  for (std::size_t row = 0, row_count = 5 + random.draw_index(200); row < row_count; ++row) {
    std::vector<std::string> cells{
        dialect.format_number(random.draw_index(500000)),
        dialect.format_date(1 + random.draw_index(12), row == 0 ? 28 : 1 + random.draw_index(28)),
        towns.at(random.draw_index(towns.size())),
        random.draw_index(2) == 0           ? "true"
        : dialect_random.draw_index(2) == 0 ? "FALSE"
                                            : "false",
        dialect.format_number(random.draw_index(900))};
    if (row > 0 && random.draw_index(4) == 0)
      cells[random.draw_index(cells.size())] = dialect.missing_token;
    text += dialect.format_line(cells);
    if (dialect_random.draw_index(30) == 0)
      text += dialect_random.draw_index(2) == 0 ? dialect.line_ending
                                                : dialect.format_line({"", "", "", "", ""});
  }
  return text;
}

TEST(CsvDialects, ProduceIdenticalFeatures) {
  Random dialect_random(0);
  for (std::uint64_t seed = 0; seed < 150; ++seed) {
    const std::string first = make_random_csv(seed, dialect_random);
    const std::string second = make_random_csv(seed, dialect_random);
    ASSERT_TRUE(prepare_table(first) == prepare_table(second)) << first << "\nagainst\n" << second;
  }
}

}  // namespace
}  // namespace gradfit::test
