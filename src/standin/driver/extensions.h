#pragma once

#include <cuda.h>

/// What the stand-in driver offers beyond NVIDIA's interface, to the stand-in runtime and the Python hooks.
extern "C" {

/// Prints why a call cannot be served, and makes that an error in the report, under this name.
CUresult fmhaRefuse(const char* name, const char* reason);
/// Prints why a call failed, and returns `code`.
CUresult fmhaFail(CUresult code, const char* reason);
/// The sticky error, if a kernel has left one.
CUresult fmhaStatus();

/// Before the card starts: it will be one that can run the PTX of this image, unless `--device` names another.
void fmhaExpectImage(const void* image);
/// Before the card starts: images are to have no say in what it is.
void fmhaUseDefaultArch();
/// Takes a `sim::SimulatedDevice`. Launches then go to that device, whose owner waits for them and reports.
void fmhaAttachDevice(void* device);
unsigned long long fmhaLaunchCount();
int fmhaCapturingStreamCount();

/// For --explain: `list` is called before each launch, and calls `fmhaNoteTensor` for each tensor in a variable.
void fmhaSetTensorLister(void (*list)());
CUresult fmhaNoteTensor(const char* name, CUdeviceptr address, const char* dtype, int rank, const long long* shape,
                        const long long* strides);

enum FmhaMemoryKind { FMHA_MEMORY_DEVICE, FMHA_MEMORY_MANAGED, FMHA_MEMORY_PINNED };
/// Findings call the buffer by `name`.
CUresult fmhaAllocate(CUdeviceptr* address, size_t bytes, FmhaMemoryKind kind, const char* name);
/// Device memory as a `DLManagedTensor` of bytes, whose deleter frees it.
CUresult fmhaAllocateTensor(void** tensor, size_t bytes, const char* name);
/// Where the host finds the bytes of a buffer.
CUresult fmhaHostPointer(void** pointer, CUdeviceptr address, size_t bytes);
}
