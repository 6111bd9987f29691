#include "core/system_limits.hpp"

#include <sched.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "core/cgroup_memory.hpp"

namespace gradfit {
namespace {

/// Returns the number that follows `key` in the file at `path`, or the first number if `key` is
/// empty.
std::optional<double> read_number(const std::filesystem::path& path, std::string_view key = {}) {
  std::ifstream file(path);
  for (std::string token; !key.empty() && file >> token && token != key;) continue;
  double number = 0;
  return file >> number ? std::optional(number) : std::nullopt;
}

struct ControlGroup {
  std::filesystem::path directory;
  bool is_unified = false;  ///< Whether it uses cgroup v2.
};

/// Returns this process's cgroups that can limit `resource`, and all their ancestors.
std::vector<ControlGroup> find_control_groups(const std::string& resource,
                                              const std::filesystem::path& system_root) {
  std::vector<ControlGroup> groups;
  std::ifstream file(system_root / "proc/self/cgroup");
  for (std::string line; std::getline(file, line);) {
    const bool is_unified = line.starts_with("0::");
    std::string controllers = line.substr(0, line.find('/'));
    std::ranges::replace(controllers, ',', ':');
    if (!is_unified && !controllers.contains(':' + resource + ':')) continue;
    const auto root = system_root / "sys/fs/cgroup" / (is_unified ? "" : resource);
    for (std::filesystem::path group = line.substr(line.find('/') + 1);;
         group = group.parent_path()) {
      groups.push_back({root / group, is_unified});
      if (group.empty()) break;
    }
  }
  return groups;
}

/// Returns the smallest cgroup CPU quota, rounded up to cores, or `SIZE_MAX` if there is none.
std::size_t count_quota_cores() {
  std::size_t cores = SIZE_MAX;
  for (const auto& [directory, is_unified] : find_control_groups("cpu", "/")) {
    double quota = 0;
    double period = 0;
    std::ifstream(directory / (is_unified ? "cpu.max" : "cpu.cfs_quota_us")) >> quota >> period;
    if (!is_unified) period = read_number(directory / "cpu.cfs_period_us").value_or(0);
    if (quota > 0 && period > 0)
      cores = std::min(cores, static_cast<std::size_t>(std::ceil(quota / period)));
  }
  return cores;
}

std::size_t count_affinity_cores() {
#ifdef __linux__
  cpu_set_t cores;
  if (sched_getaffinity(0, sizeof cores, &cores) == 0) return CPU_COUNT(&cores);
#endif
  return std::max(1U, std::thread::hardware_concurrency());
}

/// The value of `set_default_thread_limit`.
std::atomic<std::size_t> default_thread_limit = 0;

}  // namespace

void set_default_thread_limit(std::size_t thread_count) { default_thread_limit = thread_count; }

std::size_t get_default_thread_count() {
  // Avoids a static initialization guard, on which a child forked during initialization would
  // deadlock.
  static std::atomic<std::size_t> quota = 0;
  if (quota == 0) quota = count_quota_cores();
  const std::size_t cores = std::min(count_affinity_cores(), quota.load());
  if (const std::size_t limit = default_thread_limit; limit > 0) return std::min(cores, limit);
  const char* setting = std::getenv("OMP_NUM_THREADS");
  const long requested = setting != nullptr ? std::strtol(setting, nullptr, 10) : 0;
  return requested > 0 ? std::min(cores, static_cast<std::size_t>(requested)) : cores;
}

double compute_cgroup_free_memory(const std::filesystem::path& system_root) {
  double free_bytes = HUGE_VAL;
  for (const auto& [directory, is_unified] : find_control_groups("memory", system_root)) {
    const auto read_limit = [&](const char* file) {
      return read_number(directory / file).value_or(HUGE_VAL);
    };
    const auto read_usage = [&](const char* key) {
      return read_number(directory / "memory.stat", key).value_or(0);
    };
    // Above memory.high the kernel throttles the group. It can reclaim cached files, but not
    // shared memory, which includes the files of a tmpfs.
    const double limit = is_unified ? std::min(read_limit("memory.max"), read_limit("memory.high"))
                                    : read_limit("memory.limit_in_bytes");
    const double used = is_unified ? read_usage("anon") + read_usage("shmem")
                                   : read_usage("total_rss") + read_usage("total_shmem");
    free_bytes = std::min(free_bytes, std::max(0.0, limit - used));
  }
  return free_bytes;
}

double get_free_memory() {
  constexpr double kilobyte = 1024;
  const double physical_bytes =
      static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
  double free_bytes = std::min(
      compute_cgroup_free_memory("/"),
      kilobyte *
          read_number("/proc/meminfo", "MemAvailable:").value_or(physical_bytes / kilobyte / 2));
  for (const auto& [resource, key] : {std::pair{RLIMIT_AS, "VmSize:"}, {RLIMIT_DATA, "VmData:"}}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) continue;
    // These limits also count memory that is reserved and never touched.
    free_bytes =
        std::min(free_bytes, (static_cast<double>(limit.rlim_cur) -
                              kilobyte * read_number("/proc/self/status", key).value_or(0)) /
                                 2);
  }
  return free_bytes;
}

}  // namespace gradfit
