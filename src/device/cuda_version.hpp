#pragma once

#include <compare>
#include <string>

namespace fmha {

class SharedLibrary;

/// A release of CUDA: that of a compiler, or the newest that a driver runs.
struct CudaVersion {
  int major = 0;
  int minor = 0;

  /// Such as "13.0".
  std::string text() const;
  auto operator<=>(const CudaVersion&) const = default;
};

inline constexpr CudaVersion kMinCuda{12, 8};
/// The driver release that came with `kMinCuda`.
inline constexpr int kMinDriverRelease = 570;
inline constexpr const char* kDriverLibrary = "libcuda.so.1";

/// This does not start the driver, so the process may still fork.
CudaVersion driver_cuda_version(const SharedLibrary& driver);

/// A driver loads the machine code of every compiler up to its own major version.
constexpr bool driver_runs(CudaVersion compiler, CudaVersion driver) { return compiler.major <= driver.major; }
/// Throws EnvironmentError, saying what to install, unless `driver_runs`.
void require_driver_for(CudaVersion compiler, CudaVersion driver);

}  // namespace fmha
