#pragma once

#include <nvrtc.h>

#include "core/shared_library.hpp"
#include "device/cuda_version.hpp"

namespace fmha {

/// NVRTC's functions, loaded at run time.
struct Nvrtc {
  SharedLibrary library;
  CudaVersion version;
#define FMHA_NVRTC_FUNCTION(name) decltype(::name)* name = library.function<decltype(::name)>(#name)
  FMHA_NVRTC_FUNCTION(nvrtcGetErrorString);
  FMHA_NVRTC_FUNCTION(nvrtcCreateProgram);
  FMHA_NVRTC_FUNCTION(nvrtcDestroyProgram);
  FMHA_NVRTC_FUNCTION(nvrtcCompileProgram);
  FMHA_NVRTC_FUNCTION(nvrtcGetProgramLogSize);
  FMHA_NVRTC_FUNCTION(nvrtcGetProgramLog);
  FMHA_NVRTC_FUNCTION(nvrtcGetPTXSize);
  FMHA_NVRTC_FUNCTION(nvrtcGetPTX);
  FMHA_NVRTC_FUNCTION(nvrtcGetCUBINSize);
  FMHA_NVRTC_FUNCTION(nvrtcGetCUBIN);
#undef FMHA_NVRTC_FUNCTION
};

/// The first NVRTC that is new enough for `arch`, looking in $CUDA_HOME, $CUDA_PATH, NVIDIA's wheels, the
/// installation's own copy, the toolkit of the build, /usr/local/cuda and the loader's path. One whose code the driver
/// can load goes before the others. $FMHA_NVRTC names the only library to try. Throws EnvironmentError if none will do.
const Nvrtc& nvrtc_for(int arch);

}  // namespace fmha
