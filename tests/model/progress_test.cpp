// Tests what `Monitor::progress` receives.

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <cmath>
#include <ranges>
#include <thread>

#include "support/tables.hpp"

namespace gradfit::test {
namespace {

using testing::ElementsAre;

/// Records the updates of a call, which must come from the calling thread.
struct ProgressRecorder {
  Monitor make_monitor() {
    return {[this, caller = std::this_thread::get_id()](const Progress& progress) {
      EXPECT_EQ(std::this_thread::get_id(), caller);
      if (stages.empty() || stages.back() != progress.stage) stages.push_back(progress.stage);
      updates.push_back(progress);
    }};
  }

  [[nodiscard]] std::vector<Progress> list_updates(Progress::Stage stage) const {
    return {std::from_range, updates | std::views::filter([&](const auto& update) {
                               return update.stage == stage;
                             })};
  }

  std::vector<Progress> updates;
  std::vector<Progress::Stage> stages;
};

std::string make_progress_csv(int row_count, int level_count) {
  std::string text = "shop,x,y\n";
  for (int row = 0; row < row_count; ++row) {
    const bool label = std::sin(row) + std::sin(row % level_count) + 2 * std::sin(0.37 * row) > 0;
    text += fmt::format("s{},{},{}\n", row % level_count, std::sin(row), label);
  }
  return text;
}

TEST(Progress, ReportsStagesAndEachIterationOnCallingThread) {
  using enum Progress::Stage;
  const std::string text = make_progress_csv(60000, 5);
  const std::array data{Source::text(text)};
  ProgressRecorder recorder;
  const Model model =
      fit_table(data, {.stats = true, .threads = 4}, {}, recorder.make_monitor()).model;
  EXPECT_THAT(recorder.stages,
              ElementsAre(reading, encoding, initializing, fitting, inferring, scoring));
  EXPECT_EQ(recorder.list_updates(reading).back().count, 60000);
  const std::vector<Progress> iterations = recorder.list_updates(fitting);
  EXPECT_EQ(std::ssize(iterations), model.report.iterations);
  EXPECT_LT(iterations.back().gap.value_or(1), 1e-3);

  recorder = {};
  predict_table(model, data, {.threads = 1, .memory = "1MB"}, recorder.make_monitor());
  EXPECT_THAT(recorder.stages, ElementsAre(reading, predicting));
  EXPECT_EQ(recorder.updates.back().count, 60000);
}

TEST(Progress, ReportsShrinkage) {
  const std::string text = make_progress_csv(600, 100);
  ProgressRecorder recorder;
  fit_table(std::array{Source::text(text)}, {.target = "x"}, {}, recorder.make_monitor());
  EXPECT_EQ(recorder.list_updates(Progress::Stage::shrinking).size(), 1);
}

TEST(Progress, ReportsFoldsAndPenaltiesInOrderWithoutChangingResult) {
  const std::string text = make_progress_csv(2000, 5);
  const std::array data{Source::text(text)};
  for (const std::int64_t thread_count : {4, 1}) {
    const Options options{.l2 = cross_validated, .folds = 3, .threads = thread_count};
    ProgressRecorder recorder;
    const Model model = fit_table(data, options, {}, recorder.make_monitor()).model;
    EXPECT_EQ(model.coefficients, fit_table(data, options).model.coefficients);
    const std::vector<Progress> updates = recorder.list_updates(Progress::Stage::cross_validating);
    EXPECT_TRUE(std::ranges::is_sorted(updates, {}, [](const Progress& update) {
      return std::pair(update.fold_index, update.penalty_index);
    }));
    if (thread_count > 1) continue;
    EXPECT_EQ(updates.back().fold_index, 2);
    EXPECT_EQ(updates.back().fold_count, 3);
    EXPECT_EQ(updates.back().penalty_count, model.cross_validation.value().candidates.size());
    EXPECT_TRUE(std::ranges::any_of(updates, [](const auto& update) { return update.gap > 0; }));
  }
}

}  // namespace
}  // namespace gradfit::test
