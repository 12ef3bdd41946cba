#include "gpu/driver.hpp"

#include "core/error.hpp"
#include "device/cuda_version.hpp"
#include "gpu/gpu.hpp"

namespace fmha {
namespace {

Driver start_driver() {
  const auto library = SharedLibrary::open({kDriverLibrary});
  if (!library) throw EnvironmentError("there is no NVIDIA driver ({})", kDriverLibrary);
  // Before any other function is looked up, since an old driver lacks some.
  if (const CudaVersion version = driver_cuda_version(*library); version < kMinCuda)
    throw EnvironmentError(
        "the NVIDIA driver is too old: it runs CUDA {}, and CUDA {} is needed. Install release {} or later",
        version.text(), kMinCuda.text(), kMinDriverRelease);
  Driver loaded{*library};
  if (const CUresult result = loaded.cuInit(0); result != CUDA_SUCCESS)
    throw EnvironmentError("the NVIDIA driver did not start: {}", loaded.describe(result));
  return loaded;
}

}  // namespace

bool is_sticky(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_ASSERT:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_INVALID_ADDRESS_SPACE:
    case CUDA_ERROR_INVALID_PC:
    case CUDA_ERROR_LAUNCH_FAILED:
    case CUDA_ERROR_TENSOR_MEMORY_LEAK:
    case CUDA_ERROR_CONTAINED:
    case CUDA_ERROR_EXTERNAL_DEVICE:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
    case CUDA_ERROR_ECC_UNCORRECTABLE: return true;
    default: return false;
  }
}

std::string Driver::describe(CUresult result) const {
  const char* name = nullptr;
  const char* text = nullptr;
  if (cuGetErrorName(result, &name) != CUDA_SUCCESS || cuGetErrorString(result, &text) != CUDA_SUCCESS)
    return fmt::format("CUDA error {}", static_cast<int>(result));
  return fmt::format("{} ({})", text, name);
}

const Driver& driver() {
  static const Driver started = start_driver();
  return started;
}

void check_cuda(CUresult result, std::string_view action) {
  if (result == CUDA_SUCCESS) return;
  if (is_sticky(result)) throw GpuFault("{}", driver().describe(result));
  throw EnvironmentError("could not {}: {}", action, driver().describe(result));
}

}  // namespace fmha
