#pragma once

#include "gradfit/threads.hpp"

/// The CPU and memory that the system and any enclosing container make available to this process.
namespace gradfit {

/// Returns the number of bytes that this process can still allocate, given the system's available
/// memory, cgroup limits and resource limits.
double get_free_memory();

}  // namespace gradfit
