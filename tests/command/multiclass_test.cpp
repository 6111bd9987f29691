// Tests the command with more than two classes, and with an L1 penalty.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>

#include "support/files.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// Returns CSV text with three features and a target `kind` whose values are `labels`.
std::string make_labeled_csv(const std::vector<std::string>& labels) {
  const TestRows rows = make_correlated_rows(120, 3, labels.size());
  std::string text = "a,b,c,kind\n";
  for (std::size_t i = 0; i < rows.size(); ++i) {
    text += fmt::format("{},{},{},{}\n", rows.at(i, 0), rows.at(i, 1), rows.at(i, 2),
                        labels[static_cast<std::size_t>(rows.y[i])]);
  }
  return text;
}

TEST(MulticlassCommand, FitsSavesAndPredicts) {
  TemporaryDirectory temp_directory;
  temp_directory.write_file("pets.csv", make_labeled_csv({"dog", "cat", "=eel"}));
  EXPECT_THAT(
      temp_directory.run_shell("gradfit fit pets.csv --test-size 0.25 -o pets.json").stdout_text,
      AllOf(HasSubstr("softmax regression for 3 classes of 'kind'"), HasSubstr("actual dog")));
  const json model_json =
      json::parse(temp_directory.run_shell("gradfit show pets.json --json").stdout_text);
  EXPECT_THAT(model_json["labels"], ElementsAre("=eel", "cat", "dog"));
  EXPECT_GT(model_json["coefficients"]["dog"]["a"], 0.3);
  EXPECT_EQ(model_json["test"]["confusion"].size(), 3);

  temp_directory.write_file("new.csv", "c,b,a\n0,0,1\n");
  const auto lines =
      split_text(temp_directory.run_shell("gradfit predict pets.json new.csv").stdout_text, '\n');
  EXPECT_EQ(lines.at(0), "prediction,p_=eel,p_cat,p_dog");
  const auto compute_exp_margin = [&](const char* label) {
    return std::exp(model_json["intercept"][label].get<double>() +
                    model_json["coefficients"][label]["a"].get<double>());
  };
  EXPECT_EQ(split_text(lines.at(1), ',').at(0), "dog");
  EXPECT_NEAR(std::stod(split_text(lines.at(1), ',').at(3)),
              compute_exp_margin("dog") / (compute_exp_margin("dog") + compute_exp_margin("cat") +
                                           compute_exp_margin("=eel")),
              1e-14);
}

TEST(MulticlassCommand, TreatsNumericTargetAsClassesOnlyWithClassificationLoss) {
  TemporaryDirectory temp_directory;
  temp_directory.write_file("grades.csv", make_labeled_csv({"10", "2", "-1"}));
  EXPECT_EQ(
      json::parse(temp_directory.run_shell("gradfit fit grades.csv --json").stdout_text)["loss"],
      "squared");
  const json fitted = json::parse(
      temp_directory.run_shell("gradfit fit grades.csv --loss logistic --json -o m").stdout_text);
  EXPECT_THAT(fitted["labels"], ElementsAre("-1", "2", "10"));
  EXPECT_EQ(json::parse(temp_directory.run_shell("gradfit score m grades.csv --json").stdout_text),
            fitted["train"]);
  EXPECT_THAT(
      temp_directory.run_shell("gradfit fit grades.csv --loss hinge --solver sgd").stderr_text,
      HasSubstr("has 3 classes, and --loss hinge takes two"));
  EXPECT_THAT(
      temp_directory.run_shell("gradfit fit grades.csv --loss logistic --target a").stderr_text,
      HasSubstr("use --loss squared"));
}

TEST(MulticlassCommand, DetectsTyposCaseVariantsAndIdentifiersInTarget) {
  TemporaryDirectory temp_directory;
  temp_directory.write_file("typo.csv", make_labeled_csv({"no", "yes"}) + "1,2,3,yse\n");
  EXPECT_THAT(temp_directory.run_shell("gradfit fit typo.csv").stderr_text,
              AllOf(HasSubstr("line 122"), HasSubstr("'yse' occurs only once")));
  EXPECT_EQ(temp_directory.run_shell("gradfit fit typo.csv --loss logistic").exit_code, 0);
  temp_directory.write_file("case.csv", make_labeled_csv({"no", "yes", "Yes"}));
  const json merged =
      json::parse(temp_directory.run_shell("gradfit fit case.csv --json").stdout_text);
  EXPECT_EQ(merged["labels"].size(), 2);
  EXPECT_THAT(merged["target_note"], HasSubstr("read as"));
  EXPECT_EQ(json::parse(temp_directory.run_shell("gradfit fit case.csv --categorical kind --json")
                            .stdout_text)["labels"]
                .size(),
            3);

  std::string names_csv = "age,name\n";
  for (int row = 0; row < 30; ++row) names_csv += fmt::format("{},person{}\n", row % 7, row);
  temp_directory.write_file("names.csv", names_csv);
  EXPECT_THAT(temp_directory.run_shell("gradfit fit names.csv").stderr_text,
              HasSubstr("30 distinct values in 30 rows"));
}

TEST(L1Command, ProducesAndReportsExactZeros) {
  const TemporaryDirectory temp_directory;
  const char* command = "gradfit fit examples/boston_train.csv --l1 2";
  const json coefficients = json::parse(
      temp_directory.run_shell(fmt::format("{} --json", command)).stdout_text)["coefficients"];
  const auto zero_count = std::count(coefficients.begin(), coefficients.end(), 0.0);
  EXPECT_GT(zero_count, 3);
  EXPECT_THAT(temp_directory.run_shell(command).stdout_text,
              HasSubstr(fmt::format("leaves {} of 13", zero_count)));
}

}  // namespace
}  // namespace gradfit::test
