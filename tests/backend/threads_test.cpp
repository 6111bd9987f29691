#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <future>
#include <latch>

#include "core/thread_pool.hpp"
#include "support/files.hpp"
#include "support/optimality.hpp"

namespace gradfit::test {
namespace {

/// Repeats the rows of churn.csv until the text exceeds 1.5 MB and is parsed in several chunks.
std::string make_large_churn_csv() {
  const std::string text = read_text(get_example_path("churn.csv"));
  std::string repeated = text;
  while (repeated.size() < 1'500'000) repeated += text.substr(text.find('\n') + 1);
  return repeated;
}

TEST(Threads, FitIsBitIdenticalForAnyThreadCount) {
  for (const char* kind : {"linear", "logistic"}) {
    const TestRows rows = TestRows::make_synthetic(kind, 60000, 12);
    for (const char* storage : {"rows_double", "columns_float", "csr32_double"}) {
      const StoredRows stored = store_rows(rows, storage);
      const std::string single_threaded =
          fit(stored.data, {.test_size = 0.1, .threads = 1}).to_json();
      for (const int thread_count : {2, 7})
        EXPECT_EQ(fit(stored.data, {.test_size = 0.1, .threads = thread_count}).to_json(),
                  single_threaded);
    }
  }
}

TEST(Threads, WideAndMulticlassFitsAreBitIdenticalForAnyThreadCount) {
  const TestRows wide = make_correlated_rows(1500, 330, 2);
  const TestRows multiclass = make_correlated_rows(1500, 60, 8);
  const WordCountData documents(1200, 3000, 3);
  for (const Data& data : {wide.data(), multiclass.data(), documents.data()}) {
    for (const double l1 : {0.0, 2e-3}) {
      const auto fit_with_threads = [&](int thread_count) {
        return fit(data, {.loss = Loss::logistic, .l1 = l1, .threads = thread_count}).to_json();
      };
      EXPECT_EQ(fit_with_threads(1), fit_with_threads(5));
    }
  }
}

TEST(Threads, RethrowsErrorOfLowestJobIndex) {
  const auto run_job = [](std::size_t job) {
    if (job == 3) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    if (job >= 3) throw Error(std::to_string(job));
  };
  EXPECT_EQ(get_error_message([&] { ThreadPool(4).for_each(100, run_job); }), "3");
}

TEST(Threads, DefaultCountRespectsOmpNumThreads) {
  setenv("OMP_NUM_THREADS", "1", 1);
  EXPECT_EQ(get_default_thread_count(), 1);
  unsetenv("OMP_NUM_THREADS");
}

TEST(Threads, LimitAppliesOnlyToDefaultThreadCount) {
  const std::size_t initial_count = get_default_thread_count();
  set_default_thread_limit(1);
  EXPECT_EQ(ThreadPool().get_thread_count(), 1);
  EXPECT_EQ(ThreadPool(3).get_thread_count(), 3);
  set_default_thread_limit(0);
  EXPECT_EQ(get_default_thread_count(), initial_count);
}

TEST(Threads, NestedLoopsRunEveryJobOnce) {
  constexpr std::size_t size = 7;
  for (const std::size_t thread_count : {1, 2, 16}) {
    ThreadPool thread_pool(thread_count);
    std::vector<int> run_counts(size * size * size);
    thread_pool.for_each(size, [&](std::size_t i) {
      thread_pool.map_ordered(
          size,
          [&](std::size_t j) {
            thread_pool.for_each(size,
                                 [&](std::size_t k) { ++run_counts[(i * size + j) * size + k]; });
            return j;
          },
          [](std::size_t /*j*/) {});
    });
    EXPECT_EQ(run_counts, std::vector(run_counts.size(), 1));
  }
}

TEST(Threads, InnerLoopGetsEveryIdleThread) {
  // The latch opens only if all threads, including the caller's, join the worker's loop.
  constexpr std::size_t thread_count = 4;
  ThreadPool thread_pool(thread_count);
  std::latch outer_jobs_started(2);
  std::latch inner_jobs_started(thread_count);
  thread_pool.for_each(2, [&, caller_id = std::this_thread::get_id()](std::size_t /*job*/) {
    outer_jobs_started.arrive_and_wait();
    if (std::this_thread::get_id() == caller_id) return;
    thread_pool.for_each(thread_count,
                         [&](std::size_t /*job*/) { inner_jobs_started.arrive_and_wait(); });
  });
  EXPECT_TRUE(inner_jobs_started.try_wait());
}

TEST(Threads, NestedLoopsPropagateErrorsAndInterrupts) {
  ThreadPool thread_pool(4);
  const auto run_failing_loop = [&](std::size_t outer) {
    thread_pool.for_each(20, [&](std::size_t inner) {
      if (outer >= 2 && inner >= 5)
        throw Error(std::to_string(outer) + "," + std::to_string(inner));
    });
  };
  EXPECT_EQ(get_error_message([&] { thread_pool.for_each(6, run_failing_loop); }), "2,5");

  int poll_count = 0;
  ThreadPool interrupted_pool(4, {.interrupted = [&] { return ++poll_count > 10; }});
  const auto run_endless_loops = [&](std::size_t /*job*/) {
    while (true) interrupted_pool.for_each(3, [](std::size_t /*job*/) {});
  };
  EXPECT_THROW(interrupted_pool.for_each(2, run_endless_loops), Interrupted);
}

TEST(Threads, MergesBySlicesInJobOrder) {
  // Each element is a number whose digits record the order of the merges.
  struct Digits {
    void merge_all(std::span<const Digits> parts, ThreadPool& thread_pool) {
      thread_pool.for_each_slice(values.size(), 100, [&](std::size_t first, std::size_t last) {
        for (const Digits& part : parts) {
          for (std::size_t i = first; i < last; ++i) values[i] = 10 * values[i] + part.values[i];
        }
      });
    }

    std::vector<std::size_t> values;
  };
  constexpr std::size_t size = 5001;
  const auto run_job = [](std::size_t job) {
    if (job == 1) std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return Digits{std::vector(size, job + 1)};
  };
  for (const std::size_t thread_count : {1, 3, 12})
    EXPECT_EQ(ThreadPool(thread_count).map_reduce(9, run_job).values,
              std::vector<std::size_t>(size, 123456789));
}

TEST(Threads, FitSucceedsInForkedChild) {
  const TestRows rows = TestRows::make_synthetic("linear", 50000, 10);
  const double intercept = fit(rows.data(), {.threads = 2}).intercept;
  const pid_t child = fork();
  if (child == 0) _exit(fit(rows.data(), {.threads = 2}).intercept == intercept ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Threads, InterruptStopsFit) {
  const TestRows rows = TestRows::make_synthetic("logistic", 50000, 10);
  for (const Solver solver : {Solver::automatic, Solver::gd, Solver::sgd}) {
    bool has_stepped = false;
    const Monitor monitor{[&](const Progress& /*progress*/) { has_stepped = true; },
                          [&] { return has_stepped; }};
    EXPECT_THROW(fit(rows.data(), {.solver = solver, .threads = 1}, {}, monitor), Interrupted);
  }
}

TEST(Threads, ConcurrentApiCallsReturnIdenticalResults) {
  const TestRows rows = TestRows::make_synthetic("logistic", 20000, 10);
  const WordCountData documents(600, 1000, 3);
  const std::string text = make_large_churn_csv();
  const std::array table{Source::text(text)};
  const Model array_model = fit(rows.data());
  const Model table_model = fit_table(table, {.ignore = {"id"}, .plots = true}).model;
  const auto fit_to_json = [&](Options options) {
    int callback_count = 0;  // Not atomic, so that ThreadSanitizer detects concurrent callbacks.
    const Monitor monitor{[&](const Progress& /*progress*/) { ++callback_count; },
                          [&] { return ++callback_count < 0; }};
    options.ignore = {"id"};
    options.threads = 3;
    return fit_table(table, options, {}, monitor).model.to_json();
  };
  const auto predict_to_csv = [&](const char* memory) {
    std::string output;
    write_predictions(table_model, table, {.threads = 3, .memory = memory},
                      [&](std::string_view chunk) { output += chunk; });
    return output;
  };
  const std::vector<std::function<std::string()>> calls{
      [&] { return fit(rows.data()).to_json(); },
      [&] { return fit(rows.data(), {.solver = Solver::sgd, .max_iter = 2}).to_json(); },
      [&] {
        return fit(documents.data(), {.loss = Loss::logistic, .l1 = 2e-3, .threads = 3}).to_json();
      },
      [&] {
        Options options{.threads = 3};
        set_option(options, "l2", "cv");
        return fit(rows.data(), options).to_json();
      },
      [&] { return summary_json(array_model.score(rows.data(), 3)); },
      [&] { return fit_to_json({.stats = true}); },
      [&] { return fit_to_json({.test_size = 0.2, .memory = "2MB"}); },
      [&] { return predict_to_csv("1GB"); },
      [&] { return predict_to_csv("2MB"); },
      [&] {
        return summary_json(score_table(table_model, table, {.threads = 3, .memory = "2MB"}));
      },
      [&] {
        return report_page(table_model) + to_sql(table_model, "data", {}) + table_model.to_json();
      }};
  std::vector<std::future<std::string>> results;
  results.reserve(2 * calls.size());
  for (std::size_t k = 0; k < 2 * calls.size(); ++k)
    results.push_back(std::async(std::launch::async, calls[k / 2]));
  for (std::size_t k = 0; k < calls.size(); ++k)
    EXPECT_TRUE(results[2 * k].get() == results[2 * k + 1].get()) << k;
}

TEST(Threads, ParentPoolDoesNotReduceThreadCountOfForkedChild) {
  const ThreadPool parent_pool;
  const pid_t child = fork();
  if (child == 0) _exit(ThreadPool().get_thread_count() == get_default_thread_count() ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}

TEST(Threads, PipelineBoundsPendingJobsWhileOneIsSlow) {
  constexpr std::size_t thread_count = 3;
  std::size_t started_count = 0;
  std::atomic<std::size_t> consumed_count = 0;
  const auto get_next_job = [&] {
    EXPECT_LE(started_count - consumed_count, 2 * thread_count);
    return started_count < 100 ? std::optional(started_count++) : std::nullopt;
  };
  const auto run_job = [](std::size_t job) {
    if (job == 0) std::this_thread::sleep_for(std::chrono::milliseconds(20));
    return job;
  };
  ThreadPool(thread_count)
      .run_pipeline(thread_count, get_next_job, run_job,
                    [&](std::size_t /*job*/) { ++consumed_count; });
}

TEST(Threads, InterruptStopsWorkerRunningLastJob) {
  // The pipeline itself polls `interrupted` twice: before and after the calling thread's job.
  int poll_count = 0;
  ThreadPool thread_pool(2, {.interrupted = [&] { return ++poll_count > 2; }});
  std::latch both_started(2);
  const auto run_job = [&, caller_id = std::this_thread::get_id()](std::size_t /*job*/) {
    both_started.arrive_and_wait();
    while (std::this_thread::get_id() != caller_id) thread_pool.check_interrupt();
  };
  EXPECT_THROW(thread_pool.for_each(2, run_job), Interrupted);
}

TEST(Threads, InterruptStopsBlockedPipeRead) {
  const TemporaryDirectory temp_directory;
  const std::filesystem::path pipe = temp_directory / "pipe";
  ASSERT_EQ(mkfifo(pipe.c_str(), 0600), 0);
  EXPECT_THROW(fit_file(pipe, {}, {}, {.interrupted = [] { return true; }}), Interrupted);

  const int pipe_descriptor = open(pipe.c_str(), O_RDWR);
  const std::string text = make_large_churn_csv();
  std::atomic<bool> is_written = false;
  const std::jthread writer(
      [&] { is_written = write(pipe_descriptor, text.data(), text.size()) > 0; });
  int poll_count = 0;
  const Monitor monitor{.interrupted = [&] { return is_written && ++poll_count > 5; }};
  EXPECT_THROW(fit_file(pipe, {.threads = 4}, {}, monitor), Interrupted);
  close(pipe_descriptor);
}

}  // namespace
}  // namespace gradfit::test
