// What nvcc's host code calls to register and launch kernels, and the calls that describe a kernel.
#include <cuda_runtime_api.h>

#include <algorithm>

#include "standin/runtime/runtime.hpp"

using namespace fmha;
using namespace fmha::cudart;

namespace {

/// What `<<<...>>>` says, on its way to the launch.
struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes;
  cudaStream_t stream;
};
thread_local std::vector<Configuration> configurations;

LaunchShape shape_of(dim3 grid, dim3 block, size_t shared_bytes) {
  return {.grid = {grid.x, grid.y, grid.z},
          .block = {block.x, block.y, block.z},
          .shared_bytes = static_cast<uint32_t>(std::min<size_t>(shared_bytes, ~uint32_t{0}))};
}

LaunchShape shape_of(const cudaLaunchConfig_t& config) {
  LaunchShape shape = shape_of(config.gridDim, config.blockDim, config.dynamicSmemBytes);
  for (const cudaLaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    const auto& cluster = attribute.val.clusterDim;
    if (attribute.id == cudaLaunchAttributeClusterDimension) shape.cluster = {cluster.x, cluster.y, cluster.z};
  }
  return shape;
}

void add_symbol(void** binary, const void* host, const char* name) {
  call([&](Runtime& runtime) { runtime.add_symbol(host, *reinterpret_cast<Binary*>(binary), name); });
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) {
  Binary* binary = nullptr;
  call([&](Runtime& runtime) { binary = &runtime.add_binary(wrapper); });
  return reinterpret_cast<void**>(binary);
}
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 1; }

void __cudaRegisterFunction(void** binary, const char* host, char*, const char* name, int, uint3*, uint3*, dim3*, dim3*,
                            int*) {
  add_symbol(binary, host, name);
}
void __cudaRegisterVar(void** binary, char* host, char*, const char* name, int, size_t, int, int) {
  add_symbol(binary, host, name);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const Configuration& last = configurations.back();
  *grid = last.grid;
  *block = last.block;
  *shared_bytes = last.shared_bytes;
  *stream = last.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t) {
  return call([&](Runtime& runtime) { runtime.launch(kernel, shape_of(grid, block, shared_bytes), arguments); });
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  return call([&](Runtime& runtime) { runtime.launch(kernel, shape_of(*config), arguments); });
}

// CUDA 13 launches through a handle, which here is the kernel's host address.
cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                               cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return call([&](Runtime& runtime) {
    if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize) return;
    const int64_t most =
        runtime.device().spec().shared_bytes_per_block - runtime.program_of(kernel).static_shared_bytes;
    if (value > most)
      throw ApiError(cudaErrorInvalidValue, "{} bytes of dynamic shared memory; this kernel can have {}", value, most);
    runtime.symbol(kernel).dynamic_shared_limit = value;
  });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return call([&](Runtime& runtime) {
    const sim::Program& program = runtime.program_of(kernel);
    *attributes = {};
    attributes->sharedSizeBytes = program.static_shared_bytes;
    attributes->localSizeBytes = program.local_bytes;
    attributes->maxThreadsPerBlock = program.max_threads > 0 ? static_cast<int>(program.max_threads) : 1024;
    attributes->ptxVersion = runtime.symbol(kernel).binary->loaded_arch;
    attributes->binaryVersion = runtime.device().spec().arch;
  });
}

// Registers are not allocated here, so the simulator claims one CTA on each SM, which every kernel can have.
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void*, int, size_t, unsigned) {
  *blocks = 1;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                          size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared_bytes, 0);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void*, const cudaLaunchConfig_t* config) {
  return call([&](Runtime& runtime) {
    *clusters = static_cast<int>(runtime.device().spec().sm_count /
                                 std::max<uint64_t>(sim::volume(shape_of(*config).cluster), 1));
  });
}

}  // extern "C"
