// The failures of a GPU that only the emulation can cause at will.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <utility>

#include "backend/device_backend.hpp"
#include "cuda_runtime.h"
#include "support/rows.hpp"

namespace gradfit::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(EmulatedCuda, FitRunsKernelsAndFreesItsMemory) {
  const TestRows rows = TestRows::make_synthetic("linear", 100, 3);
  const std::size_t launch_count = emulated_device.launch_count;
  fit(rows.data());
  EXPECT_EQ(emulated_device.launch_count, launch_count);
  fit(rows.data(), {.device = Device::cuda});
  EXPECT_GT(emulated_device.launch_count, launch_count);
  EXPECT_EQ(emulated_device.allocated_byte_count, 0);
}

TEST(EmulatedCuda, TooLittleMemoryIsAnErrorAtEveryStage) {
  const TestRows rows = TestRows::make_synthetic("linear", 1000, 10);
  const std::size_t original_limit = emulated_device.max_byte_count;
  for (const std::size_t limit : {1000, 85'000, 100'000, 150'000}) {
    emulated_device.max_byte_count = limit;
    EXPECT_THAT([&] { fit(rows.data(), {.device = Device::cuda}); },
                ThrowsMessage<Error>(HasSubstr("the GPU has too little free memory")));
    EXPECT_EQ(emulated_device.allocated_byte_count, 0);
  }
  emulated_device.max_byte_count = original_limit;
  EXPECT_EQ(fit(rows.data(), {.device = Device::cuda}).report.status, Status::converged);
}

TEST(EmulatedCudaDeathTest, MissingGpuIsAnError) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process has not opened the GPU.
  const auto fit_without_gpu = [] {
    emulated_device.is_present = false;
    fit(TestRows::make_synthetic("linear", 10, 1).data(), {.device = Device::cuda});
  };
  EXPECT_DEATH([&]() noexcept { fit_without_gpu(); }(), "no CUDA GPU is usable");
}

TEST(EmulatedCudaDeathTest, HostCodeCannotReadDeviceMemory) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const BackendArray array = get_cuda_backend().allocate_zeros(1);
  EXPECT_DEATH(*static_cast<volatile double*>(array.data()) = 1, "");
}

}  // namespace
}  // namespace gradfit::test
