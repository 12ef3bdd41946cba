#include <gmock/gmock.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <iostream>

#include "core/process.hpp"
#include "core/shared_library.hpp"
#include "device/compile/compiler.hpp"
#include "support/temp_dir.hpp"

namespace fmha {
namespace {

constexpr const char* kMockSource = FMHA_SOURCE_DIR "/tests/device/mock/cuda.c";

/// Builds a mock library at `path`, and returns that.
std::string mock(const std::filesystem::path& path, CudaVersion version) {
  std::filesystem::create_directories(path.parent_path());
  output_of({"cc", "-shared", "-fPIC", fmt::format("-DMAJOR={}", version.major),
             fmt::format("-DMINOR={}", version.minor), "-Wl,-soname," + path.filename().string(), kMockSource, "-o",
             path});
  return path;
}

/// In a process of its own, since the choice is kept. A library that is loaded is what the loader finds by its name.
void expect_choice(int arch, const std::function<void(const TempDir&)>& install, const char* pattern) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto choose = [&] {
    const TempDir folder;
    setenv("CUDA_HOME", (folder / "home").c_str(), 1);
    setenv("CUDA_PATH", (folder / "path").c_str(), 1);
    install(folder);
    try {
      std::cerr << "chose " << nvrtc_version(arch);
    } catch (const EnvironmentError& error) {
      std::cerr << error.what();
    }
  };
  EXPECT_EXIT((choose(), std::_Exit(0)), testing::ExitedWithCode(0), pattern);
}

TEST(NvrtcChoice, CudaHomeGoesBeforeTheLoadersPath) {
  expect_choice(
      90,
      [](const TempDir& folder) {
        SharedLibrary::open({mock(folder / "stray/libnvrtc.so.13", {13, 7})});
        mock(folder / "home/lib64/libnvrtc.so.12", {12, 42});
      },
      "chose 12.42");
}

TEST(NvrtcChoice, SkipsOneThatIsTooOldForTheToolOrTheCard) {
  const auto install = [](CudaVersion first) {
    return [first](const TempDir& folder) {
      mock(folder / "home/lib64/libnvrtc.so.12", first);
      mock(folder / "path/lib/libnvrtc.so.12", {12, 42});
    };
  };
  expect_choice(90, install({12, 0}), "chose 12.42");
  expect_choice(100, install({12, 8}), "chose 12.8");
  expect_choice(103, install({12, 8}), "chose 12.42");
}

TEST(NvrtcChoice, PrefersOneWhoseCodeTheDriverLoads) {
  const auto install = [](CudaVersion driver) {
    return [driver](const TempDir& folder) {
      SharedLibrary::open({mock(folder / "libcuda.so.1", driver)});
      mock(folder / "home/lib64/libnvrtc.so.13", {13, 7});
      mock(folder / "path/lib64/libnvrtc.so.12", {12, 42});
    };
  };
  expect_choice(90, install({12, 8}), "chose 12.42");
  expect_choice(90, install({13, 0}), "chose 13.7");
}

TEST(NvrtcChoice, SaysWhatToInstall) {
  expect_choice(
      121, [](const TempDir& folder) { setenv("FMHA_NVRTC", mock(folder / "mine.so", {12, 8}).c_str(), 1); },
      "NVRTC 12.8 .* too old for sm_121: install CUDA 12.9");
  EXPECT_THAT([] { require_driver_for({13, 0}, {12, 8}); },
              testing::ThrowsMessage<EnvironmentError>(testing::HasSubstr("install NVRTC 12.x")));
  EXPECT_NO_THROW(require_driver_for({12, 9}, {12, 8}));
}

}  // namespace
}  // namespace fmha
