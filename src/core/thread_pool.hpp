#pragma once

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include "core/memory_budget.hpp"
#include "core/system_limits.hpp"
#include "gradfit/report.hpp"

namespace gradfit {

/// The interval at which a blocked thread calls `ThreadPool::check_interrupt`. Short enough to be
/// imperceptible.
constexpr std::chrono::milliseconds interrupt_period(20);

/// A pool of threads that start on first use and are joined by the destructor, so that none
/// outlives a call into the library and a forked child inherits no pool state.
///
/// A job may start a parallel loop on the same pool. Idle threads join the oldest loop that has
/// jobs left, so inner loops get the threads that an outer one cannot use.
class ThreadPool {
 public:
  /// A `thread_count` of 0 means `get_default_thread_count()`, divided among the concurrent pools
  /// that also use this default.
  explicit ThreadPool(std::size_t thread_count = 0, Monitor monitor = {});
  ~ThreadPool();
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;

  /// On the owning thread, delivers any pending progress and polls `Monitor::interrupted`. After
  /// that has returned true, throws `Interrupted` on every thread.
  void check_interrupt() const;
  /// Calls `Monitor::progress`, if it is set. On any thread but the owning one, `progress` replaces
  /// the pending update instead.
  void report_progress(const Progress& progress) const;
  /// Returns the number of threads that a parallel call would use now. No result may depend on it.
  std::size_t get_thread_count();
  /// Limits the number of threads so that their per-thread memory fits in `budget`.
  void set_memory_budget(const MemoryBudget& budget) { budget_ = budget; }
  /// Returns a monitor whose `progress`, if set, calls `report_progress`.
  [[nodiscard]] const Monitor& get_monitor() const { return monitor_; }

  /// Takes jobs from `get_next_job` until it returns `std::nullopt`, runs `work` on them in
  /// parallel, and passes the results to `consume` in job order. Neither the results nor the
  /// exception that is rethrown depend on the number of threads. With `uses_backpressure`, each
  /// thread has at most two unconsumed results, which bounds their memory.
  template <class JobSource, class Work, class Consume>
  void run_pipeline(std::size_t max_thread_count, JobSource get_next_job, Work work,
                    Consume consume, bool uses_backpressure = true);

  /// Calls `run_pipeline` on the job indices 0 to `job_count` − 1, without backpressure.
  template <class Work, class Consume>
  void map_ordered(std::size_t job_count, const Work& work, const Consume& consume) {
    if (job_count == 1) {
      check_interrupt();
      consume(work(std::size_t{0}));
      return;
    }
    std::size_t started_count = 0;
    const auto get_next_job = [&] {
      return started_count < job_count ? std::optional(started_count++) : std::nullopt;
    };
    run_pipeline(job_count, get_next_job, work, consume, false);
  }

  /// Runs `work` on the job indices 0 to `job_count` − 1, and merges the results in that order. A
  /// result has `merge(part)` or, if it is large, `merge_all(parts, thread_pool)`, which gets all
  /// the consecutive parts that are ready and can divide their elements among threads.
  template <class Work>
  std::invoke_result_t<Work, std::size_t> map_reduce(std::size_t job_count, Work work);

  /// Runs `work` in parallel on the job indices 0 to `job_count` − 1. If jobs throw, rethrows the
  /// exception of the lowest index.
  void for_each(std::size_t job_count, const std::function<void(std::size_t)>& work);

  /// Calls `work(first, last)` in parallel on consecutive slices of the indices 0 to `size` − 1.
  /// `cycles_per_index` is the estimated cost, from which alone the boundaries follow.
  template <class Work>
  void for_each_slice(std::size_t size, std::size_t cycles_per_index, const Work& work) {
    constexpr std::size_t cycles_per_slice = 1 << 16;  // About 20 µs, far above a job's overhead.
    constexpr std::size_t min_slice_size = 64;  // Few cache lines are then shared by two slices.
    const std::size_t slice_size = std::max(min_slice_size, cycles_per_slice / cycles_per_index);
    if (size <= 2 * slice_size) return work(std::size_t{0}, size);
    for_each((size + slice_size - 1) / slice_size, [&](std::size_t slice) {
      work(slice * slice_size, std::min(size, (slice + 1) * slice_size));
    });
  }

 private:
  /// One call of `run_on_threads`.
  struct Task;

  /// Runs `run_jobs` on this thread and on up to `max_thread_count` − 1 others. It must not throw,
  /// and must return only when no job is left to start.
  void run_on_threads(std::size_t max_thread_count, const std::function<void()>& run_jobs);
  /// Starts workers until there are `requested_count`, or as many as memory allows.
  void start_workers(std::size_t requested_count);
  void run_worker_loop();
  /// Joins the oldest open task, if any, that is nested in `ancestor` unless that is null. Returns
  /// whether there was one. `lock` must hold `mutex_`, which is released while jobs run.
  bool join_open_task(const Task* ancestor, std::unique_lock<std::mutex>& lock);
  /// Stops further threads from joining `task`. `mutex_` must be locked.
  void close_task(const Task& task);
  /// These three functions block, but call `check_interrupt` while they wait.
  std::unique_lock<std::timed_mutex> lock_interruptibly(std::timed_mutex& mutex) const;
  void wait_for_helpers(const Task& task);
  void sleep_interruptibly() const;
  void deliver_pending_progress() const;

  /// The task whose job this thread is running, in any pool.
  static thread_local const Task* current_task;

  std::atomic<std::size_t> thread_count_;
  bool shares_cores_;
  Monitor monitor_;
  std::function<void(const Progress&)> progress_callback_;
  mutable std::mutex progress_mutex_;  ///< Guards `pending_progress_`.
  mutable Progress pending_progress_;
  mutable std::atomic<bool> has_pending_progress_ = false;
  std::thread::id owner_thread_id_ = std::this_thread::get_id();
  mutable std::atomic<bool> is_interrupted_ = false;
  std::mutex start_mutex_;  ///< Guards `workers_` and `budget_`.
  std::vector<pthread_t> workers_;
  /// The number of workers that can throw an exception without allocating.
  std::atomic<std::size_t> prepared_worker_count_ = 0;
  std::optional<MemoryBudget> budget_;

  std::mutex mutex_;
  std::condition_variable task_available_;  ///< For idle workers.
  std::condition_variable tasks_changed_;   ///< For the threads in `wait_for_helpers`.
  std::vector<Task*> open_tasks_;           ///< Those that more threads may join, oldest first.
  // Written only under `mutex_`, but also polled without it.
  std::atomic<std::size_t> open_task_count_ = 0;
  std::atomic<std::size_t> started_task_count_ = 0;
  std::atomic<bool> is_stopping_ = false;
};

template <class Work>
std::invoke_result_t<Work, std::size_t> ThreadPool::map_reduce(std::size_t job_count, Work work) {
  using Result = std::invoke_result_t<Work, std::size_t>;
  if (job_count == 1) {
    check_interrupt();
    return work(std::size_t{0});
  }

  std::mutex result_mutex;  // Guards the next three variables.
  std::vector<std::optional<Result>> results(job_count);
  std::size_t finished_count = 0;
  std::size_t taken_count = 0;
  const auto take_ready_results = [&] {
    std::vector<Result> parts;
    const std::lock_guard lock(result_mutex);
    for (; taken_count < job_count && results[taken_count]; ++taken_count)
      parts.push_back(std::move(*results[taken_count]));
    return parts;
  };

  std::timed_mutex total_mutex;
  std::optional<Result> total;
  const auto merge_ready_results = [&] {
    for (auto ready = take_ready_results(); !ready.empty(); ready = take_ready_results()) {
      std::span<Result> parts = ready;
      if (!total) total.emplace(std::move(std::exchange(parts, parts.subspan(1)).front()));
      if constexpr (requires { total->merge_all(parts, *this); }) {
        if (!parts.empty()) total->merge_all(parts, *this);
      } else {
        for (Result& part : parts) total->merge(part);
      }
    }
  };

  const std::size_t max_pending_count = get_thread_count();
  for_each(job_count, [&](std::size_t job) {
    Result result = work(job);
    std::unique_lock result_lock(result_mutex);
    results[job].emplace(std::move(result));
    const bool has_backlog = ++finished_count - taken_count > max_pending_count;
    result_lock.unlock();
    // While one thread merges, the others start new jobs, unless results would accumulate.
    const std::unique_lock total_lock = has_backlog
                                            ? lock_interruptibly(total_mutex)
                                            : std::unique_lock(total_mutex, std::try_to_lock);
    if (total_lock) merge_ready_results();
  });
  merge_ready_results();
  return std::move(total).value();
}

template <class JobSource, class Work, class Consume>
void ThreadPool::run_pipeline(std::size_t max_thread_count, JobSource get_next_job, Work work,
                              Consume consume, bool uses_backpressure) {
  using Job = std::invoke_result_t<JobSource>::value_type;
  using Result = std::invoke_result_t<Work, Job>;

  std::timed_mutex source_mutex;
  std::size_t started_count = 0;
  std::mutex result_mutex;
  std::atomic<std::size_t> consumed_count = 0;
  std::map<std::size_t, Result> pending_results;
  std::atomic<bool> has_failed = false;
  std::size_t error_job_index = SIZE_MAX;
  std::exception_ptr error;

  run_on_threads(max_thread_count, [&] {
    std::size_t job_index = 0;
    // One past the indices of this thread's last two jobs.
    std::size_t last_job_end = 0;
    std::size_t previous_job_end = 0;
    try {
      while (true) {
        check_interrupt();
        while (uses_backpressure && consumed_count < previous_job_end && !has_failed)
          sleep_interruptibly();
        std::unique_lock source_lock = lock_interruptibly(source_mutex);
        if (has_failed) return;
        job_index = started_count++;
        previous_job_end = std::exchange(last_job_end, started_count);
        std::optional<Job> job = get_next_job();
        source_lock.unlock();
        if (!job) return;
        Result result = work(std::move(*job));
        const std::lock_guard result_lock(result_mutex);
        pending_results.emplace(job_index, std::move(result));
        for (; pending_results.contains(consumed_count); ++consumed_count) {
          job_index = consumed_count;
          consume(std::move(pending_results.extract(consumed_count).mapped()));
        }
      }
    } catch (...) {
      const std::lock_guard result_lock(result_mutex);
      has_failed = true;
      if (job_index < error_job_index) {
        error_job_index = job_index;
        error = std::current_exception();
      }
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace gradfit
