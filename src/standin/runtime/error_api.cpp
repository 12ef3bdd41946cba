#include <utility>

#include "standin/runtime/runtime.hpp"

namespace fmha::cudart {

cudaError_t& last_error() {
  thread_local cudaError_t error = cudaSuccess;
  return error;
}

cudaError_t checked(CUresult result) {
  CUcontext context = nullptr;
  if (cuCtxGetCurrent(&context) == CUDA_SUCCESS && context == nullptr &&
      cuDevicePrimaryCtxRetain(&context, 0) == CUDA_SUCCESS)
    cuCtxSetCurrent(context);
  return result == CUDA_SUCCESS ? cudaSuccess : last_error() = static_cast<cudaError_t>(result);
}

}  // namespace fmha::cudart

using namespace fmha::cudart;

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }

const char* cudaGetErrorName(cudaError_t error) {
  switch (static_cast<int>(error)) {
#define FMHA_ERROR(name, code) \
  case code: return #name;
#include "runtime_errors.inc"
#undef FMHA_ERROR
    default: return "unrecognized error code";
  }
}

const char* cudaGetErrorString(cudaError_t error) {
  if (error == cudaErrorInvalidSymbol) return "invalid device symbol";
  const char* text = nullptr;
  return cuGetErrorString(static_cast<CUresult>(error), &text) == CUDA_SUCCESS ? text : cudaGetErrorName(error);
}

}  // extern "C"
