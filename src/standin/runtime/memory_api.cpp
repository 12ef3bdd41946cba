// Allocation and copies. A copy's direction follows from its addresses.
#include <cuda_runtime_api.h>

#include <cstring>

#include "core/text.hpp"
#include "standin/runtime/runtime.hpp"

using namespace fmha;
using namespace fmha::cudart;

namespace {

DeviceAddress address_of(const void* pointer) { return reinterpret_cast<DeviceAddress>(pointer); }
void* pointer_to(DeviceAddress address) { return reinterpret_cast<void*>(address); }

cudaError_t allocate(void** pointer, size_t bytes, std::string_view function, bool host_sees_it) {
  return call([&](Runtime& runtime) {
    static int count = 0;
    sim::SimulatedDevice& device = runtime.device();
    if (bytes > static_cast<size_t>(device.free_bytes()))
      throw ApiError(cudaErrorMemoryAllocation, "{} of {}, and the simulator has {} left", function,
                     format_bytes(static_cast<double>(bytes)), format_bytes(static_cast<double>(device.free_bytes())));
    const std::string name = fmt::format("{} #{}", function, ++count);
    *pointer = pointer_to(host_sees_it ? device.memory().allocate_for_host(bytes, name)
                                       : device.memory().allocate(bytes, name));
    runtime.allocations.insert(address_of(*pointer));
  });
}

/// Where the host finds these bytes. A range that starts in a buffer must end in it.
std::byte* reach(Runtime& runtime, const void* pointer, size_t bytes, bool is_on_device) {
  sim::GlobalMemory& memory = runtime.device().memory();
  if (!is_on_device && !memory.contains(address_of(pointer)))
    return static_cast<std::byte*>(const_cast<void*>(pointer));
  try {
    return memory.locate(address_of(pointer), bytes);
  } catch (const Error& error) {  // many tests ignore the code that a copy returns
    runtime.report({.name = "memory"}, {.status = Status::kError, .reason = error.what()});
    throw;
  }
}

void copy(Runtime& runtime, void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  if (bytes == 0) return;
  std::memmove(reach(runtime, to, bytes, kind == cudaMemcpyHostToDevice || kind == cudaMemcpyDeviceToDevice),
               reach(runtime, from, bytes, kind == cudaMemcpyDeviceToHost || kind == cudaMemcpyDeviceToDevice), bytes);
}

}  // namespace

extern "C" {

cudaError_t cudaMalloc(void** pointer, size_t bytes) { return allocate(pointer, bytes, "cudaMalloc", false); }
cudaError_t cudaMallocAsync(void** pointer, size_t bytes, cudaStream_t) { return cudaMalloc(pointer, bytes); }
cudaError_t cudaMallocManaged(void** pointer, size_t bytes, unsigned) {
  return allocate(pointer, bytes, "cudaMallocManaged", true);
}
cudaError_t cudaMallocHost(void** pointer, size_t bytes) { return allocate(pointer, bytes, "cudaMallocHost", true); }
cudaError_t cudaHostAlloc(void** pointer, size_t bytes, unsigned) { return cudaMallocHost(pointer, bytes); }

cudaError_t cudaFree(void* pointer) {
  return call([&](Runtime& runtime) {
    if (pointer == nullptr) return;
    reach(runtime, pointer, 0, true);
    runtime.device().release(address_of(pointer));
    runtime.allocations.erase(address_of(pointer));
  });
}
cudaError_t cudaFreeAsync(void* pointer, cudaStream_t) { return cudaFree(pointer); }
cudaError_t cudaFreeHost(void* pointer) { return cudaFree(pointer); }

cudaError_t cudaHostGetDevicePointer(void** device, void* host, unsigned) {
  *device = host;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  return call([&](Runtime& runtime) {
    *free = runtime.device().free_bytes();
    *total = runtime.device().spec().memory_bytes;
  });
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  return call([&](Runtime& runtime) { copy(runtime, to, from, bytes, kind); });
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind, cudaStream_t) {
  return cudaMemcpy(to, from, bytes, kind);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind kind) {
  return call([&](Runtime& runtime) {
    for (size_t row = 0; row < height; ++row)
      copy(runtime, static_cast<char*>(to) + row * to_pitch, static_cast<const char*>(from) + row * from_pitch, width,
           kind);
  });
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return call([&](Runtime& runtime) {
    if (bytes > 0) std::memset(reach(runtime, to, bytes, true), value, bytes);
  });
}
cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t) { return cudaMemset(to, value, bytes); }

cudaError_t cudaGetSymbolAddress(void** pointer, const void* symbol) {
  return call([&](Runtime& runtime) { *pointer = pointer_to(runtime.address_of_variable(symbol)); });
}

cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* from, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return call([&](Runtime& runtime) {
    copy(runtime, pointer_to(runtime.address_of_variable(symbol) + offset), from, bytes, kind);
  });
}

cudaError_t cudaMemcpyFromSymbol(void* to, const void* symbol, size_t bytes, size_t offset, cudaMemcpyKind kind) {
  return call([&](Runtime& runtime) {
    copy(runtime, to, pointer_to(runtime.address_of_variable(symbol) + offset), bytes, kind);
  });
}

}  // extern "C"
