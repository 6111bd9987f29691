#include <fmt/format.h>
#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

std::vector<std::string> get_case_names() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(get_source_path("tests/data/cases")))
    names.push_back(entry.path().filename());
  std::sort(names.begin(), names.end());
  return names;
}

std::vector<double> read_csv_column(const std::string& csv, const std::string& name) {
  const std::vector<std::string> lines = split_text(csv, '\n');
  const std::vector<std::string> header = split_text(lines.at(0), ',');
  const auto column_index = std::find(header.begin(), header.end(), name) - header.begin();
  std::vector<double> values;
  for (std::size_t i = 1; i < lines.size(); ++i)
    values.push_back(std::stod(split_text(lines[i], ',').at(column_index)));
  return values;
}

class CommandCase : public testing::TestWithParam<std::string> {};

TEST_P(CommandCase, MatchesExpectedResult) {
  const std::filesystem::path case_directory = get_source_path("tests/data/cases") / GetParam();
  const auto expected = nlohmann::json::parse(read_text(case_directory / "expect.json"));
  const TemporaryDirectory temp_directory;
  std::string options;
  for (const std::string argument : expected["options"]) options += " " + argument;
  const CommandResult fit_result = temp_directory.run_shell(
      fmt::format("gradfit fit '{}'/data.* -o model.json{}", case_directory.string(), options));
  ASSERT_EQ(fit_result.exit_code, expected["exit"]) << fit_result.stderr_text;
  if (fit_result.exit_code != 0) {
    // Skips the directory name, which could contain the expected substrings.
    const std::size_t name_offset = fit_result.stderr_text.find(GetParam());
    const std::string message = fit_result.stderr_text.substr(
        name_offset == std::string::npos ? 0 : fit_result.stderr_text.find("/data.", name_offset));
    for (const std::string substring : expected["error_mentions"])
      EXPECT_THAT(message, testing::HasSubstr(substring));
    EXPECT_TRUE(temp_directory.list_files().empty());
    return;
  }
  if (expected.contains("test_metric")) {
    const nlohmann::json& metric = expected["test_metric"];
    const CommandResult score_result = temp_directory.run_shell(
        fmt::format("gradfit score model.json '{}'/{} --json", case_directory.string(),
                    metric["file"].get<std::string>()));
    const double value =
        nlohmann::json::parse(score_result.stdout_text).at(metric["name"].get<std::string>());
    EXPECT_GE(value, metric.value("min", -HUGE_VAL));
    EXPECT_LE(value, metric.value("max", HUGE_VAL));
    return;
  }
  const CommandResult predict_result = temp_directory.run_shell(
      fmt::format("gradfit predict model.json '{}'/{}", case_directory.string(),
                  expected.value("predict_data", "data.*")));
  EXPECT_LE(compute_max_difference(read_csv_column(predict_result.stdout_text, expected["column"]),
                                   expected["values"].get<std::vector<double>>()),
            expected["tolerance"].get<double>());
}

INSTANTIATE_TEST_SUITE_P(Each, CommandCase, testing::ValuesIn(get_case_names()),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace gradfit::test
