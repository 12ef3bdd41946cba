// Entry points and errors by name.
#include <dlfcn.h>

#include <array>
#include <string>
#include <string_view>

#include "standin/driver/extensions.h"
#include "standin/exec/handover.hpp"

#undef cuGetProcAddress

namespace {

struct Revision {
  std::string_view name;
  int since;
  const char* symbol;
};

/// The functions whose parameters have changed since CUDA 11, newest first. For others, a `_v2` is the only one in use.
constexpr auto kRevisions = std::to_array<Revision>({
    {"cuCtxCreate", 12050, "cuCtxCreate_v4"},
    {"cuCtxCreate", 11040, "cuCtxCreate_v3"},
    {"cuGetProcAddress", 12000, "cuGetProcAddress_v2"},
    {"cuGetProcAddress", 0, "cuGetProcAddress"},
    {"cuStreamGetCaptureInfo", 12030, "cuStreamGetCaptureInfo_v3"},
    {"cuStreamGetCtx", 12050, "cuStreamGetCtx_v2"},
    {"cuStreamGetCtx", 0, "cuStreamGetCtx"},
    {"cuCtxGetDevice", 13000, "cuCtxGetDevice_v2"},
    {"cuCtxGetDevice", 0, "cuCtxGetDevice"},
});

void* entry_point(const std::string& name, int version) {
  static void* const library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (!name.starts_with("cu")) return nullptr;
  for (const Revision& revision : kRevisions)
    if (revision.name == name && version >= revision.since) return dlsym(library, revision.symbol);
  void* const second = dlsym(library, (name + "_v2").c_str());
  return second != nullptr ? second : dlsym(library, name.c_str());
}

const char* name_of_error(CUresult error) {
  switch (static_cast<int>(error)) {
#define FMHA_ERROR(name, code) \
  case code: return #name;
#include "driver_errors.inc"
#undef FMHA_ERROR
    default: return nullptr;
  }
}

const char* meaning_of_error(CUresult error) {
  switch (error) {
    case CUDA_SUCCESS: return "no error";
    case CUDA_ERROR_INVALID_VALUE: return "invalid argument";
    case CUDA_ERROR_OUT_OF_MEMORY: return "out of memory";
    case CUDA_ERROR_INVALID_DEVICE: return "invalid device ordinal";
    case CUDA_ERROR_NO_BINARY_FOR_GPU: return "the program has no PTX for the simulator";
    case CUDA_ERROR_LAUNCH_FAILED: return "a kernel faulted on the simulator";
    case CUDA_ERROR_LAUNCH_TIMEOUT: return "a kernel hung on the simulator";
    case CUDA_ERROR_INVALID_CLUSTER_SIZE: return "the cluster size is not allowed";
    case CUDA_ERROR_NOT_PERMITTED: return "operation not permitted";
    case CUDA_ERROR_NOT_SUPPORTED: return "the simulator does not support this call";
    case CUDA_ERROR_UNKNOWN: return "unknown error";
    default: return name_of_error(error);
  }
}

CUresult give_text(const char** to, const char* text) {
  if (to != nullptr) *to = text;
  return to != nullptr && text != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace

extern "C" {

CUresult cuGetErrorName(CUresult error, const char** text) { return give_text(text, name_of_error(error)); }
CUresult cuGetErrorString(CUresult error, const char** text) { return give_text(text, meaning_of_error(error)); }

CUresult cuGetProcAddress_v2(const char* name, void** function, int version, cuuint64_t,
                             CUdriverProcAddressQueryResult* status) {
  if (name == nullptr || function == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *function = entry_point(name, version);
  if (status != nullptr)
    *status = *function != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags) {
  const CUresult result = cuGetProcAddress_v2(name, function, version, flags, nullptr);
  return result == CUDA_SUCCESS && *function == nullptr ? CUDA_ERROR_NOT_FOUND : result;
}

#if CUDA_VERSION >= 12090
// The driver's log, which PyTorch follows, stays empty: a call that fails says why on standard error.
CUresult cuLogsRegisterCallback(CUlogsCallback, void*, CUlogsCallbackHandle* handle) {
  if (handle != nullptr) *handle = nullptr;
  return CUDA_SUCCESS;
}
CUresult cuLogsUnregisterCallback(CUlogsCallbackHandle) { return CUDA_SUCCESS; }
#endif

/// NVIDIA's own runtime starts by asking for the driver's private tables, which are not documented.
CUresult cuGetExportTable(const void** table, const CUuuid*) {
  if (table != nullptr) *table = nullptr;
  return fmhaRefuse(fmha::exec::kStaticRuntimeRefusal,
                    "this code has NVIDIA's CUDA runtime linked into it in a way that the stand-in cannot replace. Do "
                    "not strip it, or build it with `nvcc -cudart shared`. NVIDIA's binary libraries, such as cuBLAS, "
                    "cannot run on the simulator");
}

}  // extern "C"
