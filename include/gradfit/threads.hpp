#pragma once

#include <cstddef>

namespace gradfit {

/// Returns the number of threads that a call uses if it is given no thread count: the minimum of
/// the CPU affinity count, the cgroup CPU quota, and either the value of `set_default_thread_limit`
/// or `OMP_NUM_THREADS`. Concurrent calls divide these threads among them.
std::size_t get_default_thread_count();

/// Limits the default thread count of later calls, on every thread of this process. The limit
/// replaces `OMP_NUM_THREADS`, and 0 removes it. An explicit thread count is not limited.
void set_default_thread_limit(std::size_t thread_count);

}  // namespace gradfit
