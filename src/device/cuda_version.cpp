#include "device/cuda_version.hpp"

#include "core/error.hpp"
#include "core/shared_library.hpp"

namespace fmha {

std::string CudaVersion::text() const { return fmt::format("{}.{}", major, minor); }

CudaVersion driver_cuda_version(const SharedLibrary& driver) {
  int version = 0;
  driver.function<int(int*)>("cuDriverGetVersion")(&version);
  return {version / 1000, version % 1000 / 10};
}

void require_driver_for(CudaVersion compiler, CudaVersion driver) {
  if (!driver_runs(compiler, driver))
    throw EnvironmentError(
        "the NVIDIA driver runs CUDA {0}, and cannot load what NVRTC {1} compiled: install a driver for CUDA {2}, or "
        "install NVRTC {3}.x and point CUDA_HOME or FMHA_NVRTC at it",
        driver.text(), compiler.text(), compiler.major, driver.major);
}

}  // namespace fmha
