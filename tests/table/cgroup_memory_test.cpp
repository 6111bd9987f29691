#include <gtest/gtest.h>

#include <cmath>

#include "core/cgroup_memory.hpp"
#include "support/files.hpp"

namespace gradfit::test {
namespace {

class CgroupMemory : public testing::Test {
 protected:
  void write_system_file(const std::string& path, std::string_view text) {
    create_directories((temp_directory / path).parent_path());
    temp_directory.write_file(path, text);
  }

  void write_unified_group(const std::string& group, std::string_view max, std::string_view high,
                           std::string_view statistics) {
    write_system_file("proc/self/cgroup", "0::/pod/job\n");
    const std::string directory = "sys/fs/cgroup/" + group;
    write_system_file(directory + "/memory.max", max);
    write_system_file(directory + "/memory.high", high);
    write_system_file(directory + "/memory.stat", statistics);
  }

  double compute_free_bytes() { return compute_cgroup_free_memory(temp_directory / ""); }

  TemporaryDirectory temp_directory;
};

TEST_F(CgroupMemory, IsUnlimitedWithoutLimits) {
  EXPECT_EQ(compute_free_bytes(), HUGE_VAL);
  write_unified_group("pod/job", "max\n", "max\n", "anon 100\n");
  EXPECT_EQ(compute_free_bytes(), HUGE_VAL);
}

TEST_F(CgroupMemory, UsesLowerOfMaxAndHigh) {
  write_unified_group("pod/job", "max\n", "600\n", "anon 100\n");
  EXPECT_EQ(compute_free_bytes(), 500);
  write_unified_group("pod/job", "1000\n", "600\n", "anon 100\n");
  EXPECT_EQ(compute_free_bytes(), 500);
  write_unified_group("pod/job", "400\n", "600\n", "anon 100\n");
  EXPECT_EQ(compute_free_bytes(), 300);
  write_unified_group("pod/job", "max\n", "600\n", "anon 700\n");
  EXPECT_EQ(compute_free_bytes(), 0);
}

TEST_F(CgroupMemory, CountsSharedMemoryButNotCachedFiles) {
  write_unified_group("pod/job", "1000\n", "max\n", "anon 100\nfile 800\nshmem 300\nshmem_thp 7\n");
  EXPECT_EQ(compute_free_bytes(), 600);
}

TEST_F(CgroupMemory, UsesLimitAndUsageOfAncestor) {
  write_unified_group("pod/job", "1000\n", "max\n", "anon 100\nshmem 0\n");
  write_unified_group("pod", "max\n", "2000\n", "anon 1000\nshmem 800\n");
  EXPECT_EQ(compute_free_bytes(), 200);
}

TEST_F(CgroupMemory, CountsSharedMemoryInVersion1) {
  write_system_file("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/job\n");
  write_system_file("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "1000\n");
  write_system_file("sys/fs/cgroup/memory/job/memory.stat",
                    "rss 1\nshmem 2\ntotal_cache 800\ntotal_rss 100\ntotal_shmem 300\n");
  EXPECT_EQ(compute_free_bytes(), 600);
}

}  // namespace
}  // namespace gradfit::test
