#include "gpu/driver.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <functional>
#include <iostream>

#include "gpu/gpu.hpp"
#include "gpu/nvml.hpp"

namespace fmha {
namespace {

/// In a process of its own, since a library is never unloaded.
void expect_with_mock(const char* library, const std::function<std::string()>& body, const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT(
      {
        SharedLibrary::open({library});
        std::cerr << body();
        std::_Exit(0);
      },
      testing::ExitedWithCode(0), pattern);
}

TEST(Driver, AnOldOneIsToldWhichReleaseToInstall) {
  expect_with_mock(FMHA_MOCK_OLD_DRIVER, [] { return list_gpus().why_none; }, "runs CUDA 12.4.*release 570 or later");
}

TEST(Driver, ErrorsThatEndTheContextAreSticky) {
  for (const CUresult result :
       {CUDA_ERROR_ILLEGAL_ADDRESS, CUDA_ERROR_CONTAINED, CUDA_ERROR_EXTERNAL_DEVICE, CUDA_ERROR_MPS_CLIENT_TERMINATED})
    EXPECT_TRUE(is_sticky(result)) << result;
  EXPECT_FALSE(is_sticky(CUDA_ERROR_OUT_OF_MEMORY));
}

TEST(CardMonitor, KeepsTheClockOfACardThatDoesNotTellItsPower) {
  const auto reading = [] {
    CardMonitor monitor("0000:00:00.0");
    monitor.read();
    const CardState state = monitor.summary().value_or(CardState{});
    return fmt::format("{} {} {}", state.sm_clock_mhz, state.power_w.has_value(), state.throttle_reasons.at(0));
  };
  expect_with_mock(FMHA_MOCK_NVML, reading, "1755 false power-cap");
}

}  // namespace
}  // namespace fmha
