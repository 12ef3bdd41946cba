// The hook for PyTorch loads this before PyTorch. A CPU build has no accelerator, and its autograd engine then refuses
// tensors on cuda.
#include <cstdint>
#include <optional>

namespace at::accelerator {

enum class DeviceType : int8_t { kCuda = 1 };

/// A caller that insists on an accelerator goes on to call its hooks. A CPU build has none for CUDA, so cpu_build.py
/// puts a back end here that has them.
extern "C" {
DeviceType fmha_insisted_accelerator = DeviceType::kCuda;
}

/// Takes the place of PyTorch's own, which in a CUDA build gives the same answers.
std::optional<DeviceType> getAccelerator(bool insists) {
  return insists ? fmha_insisted_accelerator : DeviceType::kCuda;
}

}  // namespace at::accelerator
