#pragma once

#include <cuda_runtime_api.h>

#include "standin/driver/extensions.h"

/// NVIDIA's runtime API, on top of the stand-in driver. The two number their errors alike, and share most structs.
namespace fmha::cudart {

/// Of a call of the driver. As any call of the runtime does, it makes the primary context current, and keeps a failure
/// as the thread's last error.
cudaError_t checked(CUresult result);

/// Makes calls in turn until one fails.
template <class... Calls>
cudaError_t in_turn(const Calls&... calls) {
  CUresult result = CUDA_SUCCESS;
  static_cast<void>((((result = calls()) == CUDA_SUCCESS) && ...));
  return checked(result);
}

cudaError_t& last_error();

inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

/// `kernel` is its host function, or a handle that the driver gave. Loads its module on first use.
CUresult find_function(CUfunction* function, const void* kernel);
/// Of a `__device__` or `__constant__` variable.
CUresult find_variable(CUdeviceptr* address, size_t* bytes, const void* symbol);

}  // namespace fmha::cudart
