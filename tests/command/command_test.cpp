#include <gmock/gmock.h>

#include <gradfit/gradfit.hpp>
#include <nlohmann/json.hpp>

#include "support/files.hpp"

namespace gradfit::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::ElementsAre;
using testing::HasSubstr;

class Command : public testing::Test {
 protected:
  /// Runs `script`, expects exit code 0, and returns its standard output.
  std::string run_expecting_success(const std::string& script) {
    const CommandResult result = temp_directory.run_shell(script);
    EXPECT_EQ(result.exit_code, 0) << script << '\n' << result.stderr_text;
    return result.stdout_text;
  }

  /// Runs `script`, expects `expected_exit_code`, and returns its standard error.
  std::string run_expecting_failure(const std::string& script, int expected_exit_code = 2) {
    const CommandResult result = temp_directory.run_shell(script);
    EXPECT_EQ(result.exit_code, expected_exit_code) << script << '\n' << result.stderr_text;
    return result.stderr_text;
  }

  TemporaryDirectory temp_directory;
};

TEST_F(Command, FitPrintsSummaryAndWritesNoFileByDefault) {
  EXPECT_THAT(run_expecting_success("gradfit fit examples/line.csv"),
              AllOf(HasSubstr("100 rows"), HasSubstr("regression of 'y'"), HasSubstr("converged"),
                    HasSubstr("R²"), HasSubstr("3.00517447")));
  EXPECT_TRUE(temp_directory.list_files().empty());
}

TEST_F(Command, PrintsJsonToStdoutAndProgressToStderr) {
  const CommandResult result = temp_directory.run_shell(
      "gradfit fit examples/blobs.csv --solver gd --epochs 7 --test-size 0.2 --verbose --json");
  const json summary = json::parse(result.stdout_text);
  EXPECT_EQ(summary["status"], "completed");
  EXPECT_EQ(summary["iterations"], 7);
  EXPECT_EQ(summary["rows"], 200);
  EXPECT_EQ(summary["test"]["accuracy"], 1);
  EXPECT_EQ(summary["train"]["log_loss"].get<float>(), summary["objective"].get<float>());
  EXPECT_GT(summary["coefficients"]["x1"], 0);
  EXPECT_EQ(split_text(result.stderr_text, '\n').size(), 7);
}

TEST_F(Command, ScoreAndShowMatchFitOutput) {
  const json fitted = json::parse(run_expecting_success(
      "gradfit fit examples/boston_train.csv --test examples/boston_test.csv -o m.json --json"));
  EXPECT_EQ(
      json::parse(run_expecting_success("gradfit score m.json examples/boston_test.csv --json")),
      fitted["test"]);
  EXPECT_EQ(json::parse(run_expecting_success("gradfit show m.json --json")), fitted);
  EXPECT_THAT(run_expecting_success("gradfit show m.json"), HasSubstr("LSTAT"));
}

TEST_F(Command, PredictMatchesColumnsByName) {
  temp_directory.write_file("train.csv", "a,b,y\n0,0,1\n1,0,3\n0,1,11\n1,1,13\n");
  temp_directory.write_file("new.csv", "name;b;a\nfirst;2;1\nsecond;0;5\n");
  run_expecting_success("gradfit fit train.csv -o m.json");
  EXPECT_EQ(run_expecting_success("gradfit predict m.json new.csv -o out.csv && cat out.csv"),
            "prediction\n23\n11\n");
  EXPECT_THAT(run_expecting_failure("printf 'a,c\\n1,2\\n' | gradfit predict m.json -"),
              AllOf(HasSubstr("no column 'b'"), HasSubstr("'c'")));
}

TEST_F(Command, ScoreMatchesLabelsByNameAndRejectsUnknownLabel) {
  temp_directory.write_file("train.csv", "x,y\n1,no\n2,no\n8,yes\n9,yes\n");
  run_expecting_success("gradfit fit train.csv -o m.json");
  EXPECT_EQ(json::parse(run_expecting_success(
                "printf 'y,x\\nyes,9\\n' | gradfit score m.json - --json"))["accuracy"],
            1);
  EXPECT_THAT(run_expecting_failure("printf 'x,y\\n9,yes\\n1,nope\\n' | gradfit score m.json -"),
              HasSubstr("line 3, column 2 ('y'): 'nope'"));
}

TEST_F(Command, ReportsInferredColumnTypes) {
  EXPECT_THAT(run_expecting_success("gradfit fit examples/churn.csv"),
              AllOf(ContainsRegex("id +text +excluded"), ContainsRegex("joined +date +2021-"),
                    ContainsRegex("plan +category +3 levels"), ContainsRegex("autopay +boolean"),
                    ContainsRegex("age +number +18 to 79; [0-9]+ missing")));
  const CommandResult result = temp_directory.run_shell(
      "(cat examples/churn.csv; echo x,2022-01-01,plus,north,30,5,true,) | gradfit fit - --json");
  EXPECT_EQ(json::parse(result.stdout_text)["rows_without_target"], 1);
  EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("dropped 1 row"), HasSubstr("'id'")));
}

TEST_F(Command, PredictCopiesKeptColumnsAndWarnsOfUnseenValues) {
  temp_directory.write_file("train.csv", "x,town,y\n0,a,0\n1,a,1\n0,b,2\n1,b,3\n");
  temp_directory.write_file("new.csv", "id,x,town\n007,0,a\n=1+1,1,c\n\"x,\"\"y\"\"\",9,c\n");
  const CommandResult result = temp_directory.run_shell(
      "gradfit fit train.csv -o m.json >/dev/null; gradfit predict m.json new.csv --keep id,x");
  EXPECT_EQ(result.stdout_text, "id,x,prediction\n007,0,0\n'=1+1,1,2\n\"x,\"\"y\"\"\",9,10\n");
  EXPECT_THAT(result.stderr_text, AllOf(HasSubstr("'town': 2 rows with a category unseen"),
                                        HasSubstr("'x': 1 row with a value far outside")));
  EXPECT_THAT(run_expecting_failure("gradfit fit train.csv new.csv -o new.csv"),
              HasSubstr("overwrite"));
}

TEST_F(Command, OutputIsIndependentOfLocaleAndTimeZone) {
  const std::string command = "gradfit fit examples/churn.csv --json";
  EXPECT_EQ(run_expecting_success("LC_ALL=de_DE.UTF-8 TZ=America/New_York " + command),
            run_expecting_success(command));
}

TEST_F(Command, FitRecoversParametersOfGeneratedData) {
  const json line = json::parse(
      run_expecting_success("gradfit generate line --rows 20000 | gradfit fit - --json"));
  EXPECT_NEAR(line["intercept"], 4, 0.1);
  EXPECT_NEAR(line["coefficients"]["x"], 3, 0.1);
  EXPECT_GT(json::parse(run_expecting_success(
                "gradfit generate blobs | gradfit fit - --json"))["train"]["accuracy"],
            0.97);
  EXPECT_NE(run_expecting_success("gradfit generate logistic --seed 1"),
            run_expecting_success("gradfit generate logistic"));
}

TEST_F(Command, FailurePreservesExistingModelFile) {
  run_expecting_success(
      "gradfit fit examples/line.csv -o m.json && gradfit generate linear --columns 200 -o "
      "wide.csv");
  const std::string original_model = read_text(temp_directory / "m.json");
  temp_directory.write_file("one.csv", "x,y\n1,a\n2,a\n");
  EXPECT_THAT(run_expecting_failure("gradfit fit one.csv -o m.json"),
              AllOf(HasSubstr("one.csv"), HasSubstr("'y' has only one class")));
  EXPECT_THAT(run_expecting_failure("gradfit fit examples/blobs.csv --l2 0 -o m.json", 3),
              HasSubstr("separable"));
  EXPECT_THAT(run_expecting_failure(
                  "gradfit fit examples/line.csv --solver gd --learning-rate 5 -o m.json", 3),
              HasSubstr("largest stable rate"));
  // A file size limit makes the write fail partway, as a full disk does.
  EXPECT_THAT(run_expecting_failure("ulimit -f 2; gradfit fit wide.csv -o m.json"),
              AllOf(HasSubstr("m.json"), HasSubstr("disk space")));
  EXPECT_THAT(run_expecting_failure("gradfit predict m.json examples/line.csv -o ./m.json"),
              HasSubstr("overwrite an input"));
  EXPECT_EQ(read_text(temp_directory / "m.json"), original_model);
  EXPECT_THAT(temp_directory.list_files(), ElementsAre("m.json", "one.csv", "wide.csv"));
}

TEST_F(Command, ReportsFullDisk) {
  if (!std::filesystem::exists("/dev/full")) GTEST_SKIP() << "/dev/full does not exist";
  EXPECT_THAT(run_expecting_failure("gradfit fit examples/line.csv -o /dev/full"),
              HasSubstr("disk space"));
  EXPECT_THAT(run_expecting_failure("gradfit generate line > /dev/full"), HasSubstr("disk space"));
}

TEST_F(Command, PrintsFailureStatusAsJson) {
  const CommandResult result =
      temp_directory.run_shell("gradfit fit examples/blobs.csv --l2 0 --json");
  EXPECT_EQ(result.exit_code, 3);
  EXPECT_EQ(json::parse(result.stdout_text)["status"], "separable");
  EXPECT_FALSE(json::parse(result.stdout_text).contains("coefficients"));
}

TEST_F(Command, ReportsUsageErrors) {
  EXPECT_THAT(run_expecting_failure("gradfit"), HasSubstr("Examples"));
  EXPECT_THAT(run_expecting_failure("gradfit fit examples/line.csv --wrong"),
              HasSubstr("gradfit fit --help"));
  EXPECT_THAT(run_expecting_failure("gradfit fit examples/line.csv --loss cubic"),
              HasSubstr("squared|logistic"));
  EXPECT_THAT(run_expecting_failure("gradfit fit examples/line.csv --target z"),
              HasSubstr("'x', 'y'"));
  EXPECT_THAT(run_expecting_failure("gradfit fit absent.csv"),
              HasSubstr("absent.csv: cannot open"));
  EXPECT_THAT(run_expecting_failure("gradfit fit examples/line.csv -o absent/m.json"),
              HasSubstr("directory"));
  EXPECT_THAT(run_expecting_failure("gradfit show examples/line.csv"),
              AllOf(HasSubstr("line.csv"), HasSubstr("not a model")));
}

TEST_F(Command, HelpAndManualListEveryOption) {
  const std::string help = run_expecting_success("gradfit fit --help; gradfit predict --help");
  const std::string manual = read_text(get_source_path("docs/command.md"));
  for (const OptionInfo& info : option_table()) {
    EXPECT_THAT(help, HasSubstr(flag_of(info.name)));
    EXPECT_THAT(manual, HasSubstr(flag_of(info.name)));
  }
}

}  // namespace
}  // namespace gradfit::test
