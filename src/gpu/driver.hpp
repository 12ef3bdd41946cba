#pragma once

#include <cuda.h>

#include <string>
#include <string_view>

#include "core/shared_library.hpp"

namespace fmha {

/// The driver API, loaded at run time.
struct Driver {
  SharedLibrary library;

// cuda.h renames many functions (cuMemAlloc is cuMemAlloc_v2), so the name is expanded before it is quoted.
#define FMHA_QUOTE(name) #name
#define FMHA_DRIVER_FUNCTION(name) decltype(::name)* name = library.function<decltype(::name)>(FMHA_QUOTE(name))
  FMHA_DRIVER_FUNCTION(cuInit);
  FMHA_DRIVER_FUNCTION(cuGetErrorName);
  FMHA_DRIVER_FUNCTION(cuGetErrorString);
  FMHA_DRIVER_FUNCTION(cuDeviceGetCount);
  FMHA_DRIVER_FUNCTION(cuDeviceGet);
  FMHA_DRIVER_FUNCTION(cuDeviceGetName);
  FMHA_DRIVER_FUNCTION(cuDeviceGetAttribute);
  FMHA_DRIVER_FUNCTION(cuDeviceGetPCIBusId);
  FMHA_DRIVER_FUNCTION(cuDeviceTotalMem);
  FMHA_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  FMHA_DRIVER_FUNCTION(cuCtxSetCurrent);
  FMHA_DRIVER_FUNCTION(cuMemGetInfo);
  FMHA_DRIVER_FUNCTION(cuMemAlloc);
  FMHA_DRIVER_FUNCTION(cuMemFree);
  FMHA_DRIVER_FUNCTION(cuMemcpyHtoDAsync);
  FMHA_DRIVER_FUNCTION(cuMemcpyDtoHAsync);
  FMHA_DRIVER_FUNCTION(cuMemcpyDtoDAsync);
  FMHA_DRIVER_FUNCTION(cuMemsetD8Async);
  FMHA_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  FMHA_DRIVER_FUNCTION(cuModuleLoadDataEx);
  FMHA_DRIVER_FUNCTION(cuModuleUnload);
  FMHA_DRIVER_FUNCTION(cuModuleGetFunction);
  FMHA_DRIVER_FUNCTION(cuFuncGetAttribute);
  FMHA_DRIVER_FUNCTION(cuFuncSetAttribute);
  FMHA_DRIVER_FUNCTION(cuFuncGetParamInfo);
  FMHA_DRIVER_FUNCTION(cuLaunchKernelEx);
  FMHA_DRIVER_FUNCTION(cuStreamCreate);
  FMHA_DRIVER_FUNCTION(cuStreamDestroy);
  FMHA_DRIVER_FUNCTION(cuStreamSynchronize);
  FMHA_DRIVER_FUNCTION(cuStreamBeginCapture);
  FMHA_DRIVER_FUNCTION(cuStreamEndCapture);
  FMHA_DRIVER_FUNCTION(cuStreamGetCaptureInfo_v3);
  FMHA_DRIVER_FUNCTION(cuGraphGetNodes);
  FMHA_DRIVER_FUNCTION(cuGraphGetEdges_v2);
  FMHA_DRIVER_FUNCTION(cuGraphAddDependencies_v2);
  FMHA_DRIVER_FUNCTION(cuGraphRemoveDependencies_v2);
  FMHA_DRIVER_FUNCTION(cuGraphInstantiateWithFlags);
  FMHA_DRIVER_FUNCTION(cuGraphUpload);
  FMHA_DRIVER_FUNCTION(cuGraphLaunch);
  FMHA_DRIVER_FUNCTION(cuGraphDestroy);
  FMHA_DRIVER_FUNCTION(cuGraphExecDestroy);
  FMHA_DRIVER_FUNCTION(cuEventCreate);
  FMHA_DRIVER_FUNCTION(cuEventDestroy);
  FMHA_DRIVER_FUNCTION(cuEventRecord);
  FMHA_DRIVER_FUNCTION(cuEventElapsedTime);
#undef FMHA_DRIVER_FUNCTION
#undef FMHA_QUOTE

  /// "an illegal memory access was encountered (CUDA_ERROR_ILLEGAL_ADDRESS)"
  std::string describe(CUresult result) const;
};

/// Loads and starts the driver on first use. Throws EnvironmentError if there is none, or no card.
const Driver& driver();

/// After such an error the context is lost, and all further work in this process fails.
bool is_sticky(CUresult result);

/// Unless `result` is success, throws GpuFault if it is a sticky error, and EnvironmentError otherwise.
void check_cuda(CUresult result, std::string_view action);

}  // namespace fmha
