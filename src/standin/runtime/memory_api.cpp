// Allocation and copies.
#include <array>
#include <atomic>
#include <string>

#include "standin/runtime/runtime.hpp"

using namespace fmha::cudart;

namespace {

cudaError_t allocate(void** pointer, size_t bytes, FmhaMemoryKind kind, const std::string& function) {
  static std::atomic<int> count = 0;
  const std::string name = function + " #" + std::to_string(++count);
  return checked(fmhaAllocate(reinterpret_cast<CUdeviceptr*>(pointer), bytes, kind, name.c_str()));
}

/// A side that the direction does not put on the device may be anywhere.
CUresult copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                   cudaMemcpyKind kind, cudaStream_t stream) {
  const auto type_if = [&](cudaMemcpyKind other) {
    return kind == other || kind == cudaMemcpyDeviceToDevice ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_UNIFIED;
  };
  const CUDA_MEMCPY2D copy{.srcMemoryType = type_if(cudaMemcpyDeviceToHost),
                           .srcDevice = address_of(from),
                           .srcPitch = from_pitch,
                           .dstMemoryType = type_if(cudaMemcpyHostToDevice),
                           .dstDevice = address_of(to),
                           .dstPitch = to_pitch,
                           .WidthInBytes = width,
                           .Height = height};
  return cuMemcpy2DAsync(&copy, stream);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, FMHA_MEMORY_DEVICE, "cudaMalloc");
}
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) { return cudaMalloc(pointer, bytes); }
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
  return allocate(pointer, bytes, FMHA_MEMORY_MANAGED, "cudaMallocManaged");
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) {
  return allocate(pointer, bytes, FMHA_MEMORY_PINNED, "cudaMallocHost");
}
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }
cudaError_t cudaHostRegister(void* start, size_t bytes, unsigned flags) {
  return checked(cuMemHostRegister(start, bytes, flags));
}

cudaError_t cudaFree(void* pointer) { return checked(cuMemFree(address_of(pointer))); }
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }
cudaError_t cudaFreeHost(void* pointer) { return checked(cuMemFreeHost(pointer)); }
cudaError_t cudaHostUnregister(void* start) { return checked(cuMemHostUnregister(start)); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned flags) {
  return checked(cuMemHostGetDevicePointer(reinterpret_cast<CUdeviceptr*>(device), host, flags));
}
cudaError_t cudaMemGetInfo(size_t* free, size_t* total) { return checked(cuMemGetInfo(free, total)); }

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* described, const void* pointer) {
  int type = 0;
  int is_managed = 0;
  described->device = 0;  // CUDA 12's struct ends after the pointers
  std::array attributes{CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                        CU_POINTER_ATTRIBUTE_DEVICE_POINTER, CU_POINTER_ATTRIBUTE_HOST_POINTER};
  std::array<void*, attributes.size()> answers{&type, &is_managed, &described->devicePointer, &described->hostPointer};
  const CUresult result =
      cuPointerGetAttributes(attributes.size(), attributes.data(), answers.data(), address_of(pointer));
  described->type = is_managed != 0 ? cudaMemoryTypeManaged : static_cast<cudaMemoryType>(type);
  return checked(result);
}

cudaError_t cudaMemcpy2DAsync(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                              size_t height, cudaMemcpyKind kind, cudaStream_t stream) {
  return checked(copy_rows(to, to_pitch, from, from_pitch, width, height, kind, stream));
}
cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return cudaMemcpy2DAsync(to, to_pitch, from, from_pitch, width, height, kind, nullptr);
}
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t stream) {
  return cudaMemcpy2DAsync(to, bytes, from, bytes, bytes, 1, kind, stream);
}
cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return cudaMemcpyAsync(to, from, bytes, kind, nullptr);
}

cudaError_t cudaMemset2DAsync(void* to, size_t pitch, int value, size_t width, size_t height, cudaStream_t stream) {
  return checked(cuMemsetD2D8Async(address_of(to), pitch, static_cast<unsigned char>(value), width, height, stream));
}
cudaError_t cudaMemset2D(void* to, size_t pitch, int value, size_t width, size_t height) {
  return cudaMemset2DAsync(to, pitch, value, width, height, nullptr);
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  return cudaMemset2DAsync(to, bytes, value, bytes, 1, stream);
}
cudaError_t cudaMemset(void* to, int value, size_t bytes) { return cudaMemsetAsync(to, value, bytes, nullptr); }

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return checked(find_variable(reinterpret_cast<CUdeviceptr*>(pointer), nullptr, symbol));
}
cudaError_t cudaGetSymbolSize(size_t* bytes, const void* symbol) {
  return checked(find_variable(nullptr, bytes, symbol));
}

cudaError_t cudaMemcpyToSymbolAsync(const void* symbol, const void* from, size_t bytes, size_t offset,
                                    cudaMemcpyKind kind, cudaStream_t stream) {
  void* to = nullptr;
  const cudaError_t error = cudaGetSymbolAddress(&to, symbol);
  return error != cudaSuccess ? error : cudaMemcpyAsync(static_cast<char*>(to) + offset, from, bytes, kind, stream);
}
cudaError_t cudaMemcpyFromSymbolAsync(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind,
                                      cudaStream_t stream) {
  void* from = nullptr;
  const cudaError_t error = cudaGetSymbolAddress(&from, symbol);
  return error != cudaSuccess ? error : cudaMemcpyAsync(to, static_cast<char*>(from) + offset, bytes, kind, stream);
}
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyToSymbolAsync(symbol, from, bytes, offset, kind, nullptr);
}
cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return cudaMemcpyFromSymbolAsync(to, symbol, bytes, offset, kind, nullptr);
}

}  // extern "C"
