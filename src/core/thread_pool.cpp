#include "core/thread_pool.hpp"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "gradfit/error.hpp"

namespace gradfit {
namespace {

/// The number of live pools with the default thread count. They divide the cores among them.
std::atomic<std::size_t> sharing_pool_count = 0;
/// Resets the count in a forked child, which has none of the threads that own those pools.
[[maybe_unused]] const int fork_handler_status =
    pthread_atfork(nullptr, nullptr, [] { sharing_pool_count = 0; });

/// Allocates this thread's exception state. In a library loaded with dlopen, that otherwise happens
/// at the first throw, and the loader aborts the process if memory is exhausted then.
void prepare_to_throw() { [[maybe_unused]] const volatile int thrown = std::uncaught_exceptions(); }

/// Address space that a new thread unmaps just before `prepare_to_throw`. It is enough for malloc
/// to create an arena.
constexpr std::size_t reserve_bytes = 256 << 10;

bool has_address_space_limit() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit{};
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
  });
}

/// Acquires `lock`, first spinning for up to 200 µs until `is_ready()`. Waking a sleeping thread
/// takes as long as a small pass, and 200 µs is about the interval between two such passes.
template <class Ready>
void spin_then_lock(std::unique_lock<std::mutex>& lock, Ready is_ready) {
  using Clock = std::chrono::steady_clock;
  const Clock::time_point deadline = Clock::now() + std::chrono::microseconds(200);
  while (Clock::now() < deadline && !(is_ready() && lock.try_lock())) std::this_thread::yield();
  if (!lock) lock.lock();
}

}  // namespace

struct ThreadPool::Task {
  [[nodiscard]] bool is_nested_in(const Task* ancestor) const {
    const Task* outer = parent;
    while (outer != nullptr && outer != ancestor) outer = outer->parent;
    return outer == ancestor;
  }

  void run() const {
    const Task* const previous = std::exchange(current_task, this);
    run_jobs();
    current_task = previous;
  }

  const std::function<void()>& run_jobs;
  const Task* parent;           ///< The task whose job started this one, or null.
  std::size_t open_slot_count;  ///< How many more threads may join.
  /// The threads in `run` besides the one that started it. Written under `mutex_`, and polled.
  std::atomic<std::size_t> helper_count = 0;
};

thread_local const ThreadPool::Task* ThreadPool::current_task = nullptr;

ThreadPool::ThreadPool(std::size_t thread_count, Monitor monitor)
    : thread_count_(thread_count), shares_cores_(thread_count == 0), monitor_(std::move(monitor)) {
  prepare_to_throw();
  if (monitor_.progress) {
    progress_callback_ = std::exchange(
        monitor_.progress, [this](const Progress& progress) { report_progress(progress); });
  }
  if (shares_cores_) ++sharing_pool_count;
}

ThreadPool::~ThreadPool() {
  if (shares_cores_) --sharing_pool_count;
  {
    const std::lock_guard lock(mutex_);
    is_stopping_ = true;
  }
  task_available_.notify_all();
  for (const pthread_t worker : workers_) pthread_join(worker, nullptr);
}

void ThreadPool::check_interrupt() const {
  if (std::this_thread::get_id() == owner_thread_id_) {
    deliver_pending_progress();
    if (monitor_.interrupted && monitor_.interrupted()) is_interrupted_ = true;
  }
  if (is_interrupted_) throw Interrupted();
}

void ThreadPool::report_progress(const Progress& progress) const {
  if (!progress_callback_) return;
  if (std::this_thread::get_id() == owner_thread_id_) {
    deliver_pending_progress();
    return progress_callback_(progress);
  }
  const std::lock_guard lock(progress_mutex_);
  pending_progress_ = progress;
  has_pending_progress_ = true;
}

void ThreadPool::deliver_pending_progress() const {
  if (!has_pending_progress_) return;
  std::unique_lock lock(progress_mutex_);
  const Progress progress = pending_progress_;
  has_pending_progress_ = false;
  lock.unlock();
  progress_callback_(progress);
}

void ThreadPool::for_each(std::size_t job_count, const std::function<void(std::size_t)>& work) {
  if (job_count == 1) {
    check_interrupt();
    return work(0);
  }
  std::atomic<std::size_t> started_count = 0;
  std::mutex error_mutex;
  std::size_t error_job_index = SIZE_MAX;
  std::exception_ptr error;
  run_on_threads(job_count, [&] {
    std::size_t job_index = 0;
    try {
      for (check_interrupt(); (job_index = started_count++) < job_count; check_interrupt())
        work(job_index);
    } catch (...) {
      started_count = job_count;
      const std::lock_guard lock(error_mutex);
      if (job_index < error_job_index) {
        error_job_index = job_index;
        error = std::current_exception();
      }
    }
  });
  if (error) std::rethrow_exception(error);
}

std::size_t ThreadPool::get_thread_count() {
  if (thread_count_ == 0) thread_count_ = get_default_thread_count();
  const std::size_t pool_count = shares_cores_ ? std::max<std::size_t>(1, sharing_pool_count) : 1;
  return std::max<std::size_t>(1, thread_count_ / pool_count);
}

void ThreadPool::start_workers(std::size_t requested_count) {
  const std::lock_guard lock(start_mutex_);
  if (workers_.size() >= requested_count) return;
  const bool waits_for_workers = has_address_space_limit();
  // Running workers could take the address space that a new one needs.
  if (waits_for_workers && current_task != nullptr && !workers_.empty()) return;
  // A thread's stack and its table chunks use about a third of this.
  constexpr std::size_t thread_bytes = 16 << 20;
  std::size_t worker_count = requested_count;
  if (budget_ && budget_->is_exceeded_by(requested_count * thread_bytes))
    worker_count = std::max<std::size_t>(1, budget_->get_bytes() / thread_bytes);
  workers_.reserve(worker_count);

  const auto run_worker = [](void* reserve) -> void* {
    ThreadPool* const self = *static_cast<ThreadPool**>(reserve);
    munmap(reserve, reserve_bytes);
    prepare_to_throw();
    current_task = nullptr;  // Its first use may allocate too.
    ++self->prepared_worker_count_;
    self->run_worker_loop();
    return nullptr;
  };
  // A memory limit counts the full stack size, which is 8 MB by default. Loops nest only a few
  // levels deep, and Eigen's largest stack buffer is an eighth of this.
  constexpr std::size_t stack_bytes = 1 << 20;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  while (workers_.size() < worker_count) {
    void* const reserve =
        mmap(nullptr, reserve_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (reserve == MAP_FAILED) break;
    *static_cast<ThreadPool**>(reserve) = this;
    pthread_t worker{};
    if (pthread_create(&worker, &attributes, run_worker, reserve) != 0) {
      munmap(reserve, reserve_bytes);
      break;
    }
    workers_.push_back(worker);
    // Another allocation could otherwise take the address space that the worker has just unmapped.
    while (waits_for_workers && prepared_worker_count_ < workers_.size()) std::this_thread::yield();
  }
  pthread_attr_destroy(&attributes);
  // Results do not depend on the thread count, so continue with the workers that did start.
  if (workers_.size() < requested_count) thread_count_ = workers_.size() + 1;
}

void ThreadPool::run_on_threads(std::size_t max_thread_count,
                                const std::function<void()>& run_jobs) {
  // `get_thread_count` queries the system, which would dominate a call on one row.
  Task task{run_jobs, current_task,
            max_thread_count <= 1 ? 0 : std::min(max_thread_count, get_thread_count()) - 1};
  if (task.open_slot_count == 0) return task.run();
  start_workers(task.open_slot_count);

  std::unique_lock lock(mutex_);
  open_tasks_.push_back(&task);
  ++open_task_count_;
  ++started_task_count_;
  lock.unlock();
  task_available_.notify_all();
  tasks_changed_.notify_all();
  task.run();
  lock.lock();
  // All jobs have been taken, so do not wait for workers that have not woken yet.
  close_task(task);
  lock.unlock();
  wait_for_helpers(task);
}

bool ThreadPool::join_open_task(const Task* ancestor, std::unique_lock<std::mutex>& lock) {
  const auto found = std::ranges::find_if(
      open_tasks_, [&](const Task* task) { return task->is_nested_in(ancestor); });
  if (found == open_tasks_.end()) return false;
  Task& task = **found;
  ++task.helper_count;
  if (--task.open_slot_count == 0) close_task(task);
  lock.unlock();
  task.run();
  lock.lock();
  close_task(task);
  if (--task.helper_count == 0) tasks_changed_.notify_all();
  return true;
}

void ThreadPool::close_task(const Task& task) {
  open_task_count_ -= std::erase(open_tasks_, &task);
}

// Meanwhile it joins the loops that the helpers have started. Any other loop could keep it for much
// longer than `task` takes.
void ThreadPool::wait_for_helpers(const Task& task) {
  const auto is_finished = [&] { return task.helper_count == 0; };
  std::size_t seen_task_count = 0;
  const auto should_wake = [&] { return is_finished() || started_task_count_ != seen_task_count; };
  std::unique_lock lock(mutex_, std::defer_lock);
  try {
    while (!is_finished()) {
      spin_then_lock(lock, should_wake);
      while (!tasks_changed_.wait_for(lock, interrupt_period, should_wake)) {
        lock.unlock();
        check_interrupt();
        lock.lock();
      }
      while (join_open_task(&task, lock)) continue;
      seen_task_count = started_task_count_;
      lock.unlock();
      if (!is_finished()) check_interrupt();
    }
  } catch (...) {
    is_interrupted_ = true;
    lock.lock();
    tasks_changed_.wait(lock, is_finished);  // The task is on the caller's stack.
    throw;
  }
}

std::unique_lock<std::timed_mutex> ThreadPool::lock_interruptibly(std::timed_mutex& mutex) const {
  std::unique_lock lock(mutex, std::try_to_lock);
  // Uses the system clock because ThreadSanitizer misses a timed lock on the steady clock.
  while (!lock && !lock.try_lock_until(std::chrono::system_clock::now() + interrupt_period))
    check_interrupt();
  return lock;
}

void ThreadPool::sleep_interruptibly() const {
  constexpr std::chrono::microseconds sleep_duration(100);  // About the duration of a small job.
  check_interrupt();
  std::this_thread::sleep_for(sleep_duration);
}

void ThreadPool::run_worker_loop() {
  const auto should_wake = [this] { return is_stopping_ || open_task_count_ > 0; };
  while (true) {
    std::unique_lock lock(mutex_, std::defer_lock);
    spin_then_lock(lock, should_wake);
    task_available_.wait(lock, should_wake);
    if (is_stopping_) return;
    join_open_task(nullptr, lock);
  }
}

}  // namespace gradfit
