#pragma once

#include <filesystem>

namespace gradfit {

/// The bytes left under the memory limits of this process's cgroup and its ancestors, or infinity
/// if they have none. `system_root` is the directory that contains `proc` and `sys`.
double compute_cgroup_free_memory(const std::filesystem::path& system_root);

}  // namespace gradfit
