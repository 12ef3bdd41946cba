// What nvcc's host code calls to register and launch kernels, and the calls that describe a kernel.
#include <cuda_runtime_api.h>

#include <algorithm>

#include "sim/launch/shape.hpp"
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

void set_attribute(Runtime& runtime, const void* kernel, cudaFuncAttribute attribute, int value) {
  const sim::Program& program = runtime.program_of(kernel);
  KernelAttributes& attributes = runtime.symbol(kernel).attributes;
  const auto require_cluster = [&](size_t axis) {
    if (!program.required_cluster.empty())
      throw ApiError(cudaErrorNotPermitted, "the kernel's cluster size was fixed when it was compiled");
    if (value < 0) throw ApiError(cudaErrorInvalidValue, "a cluster cannot have a side of {}", value);
    attributes.required_cluster[axis] = value;
  };
  switch (attribute) {
    case cudaFuncAttributeMaxDynamicSharedMemorySize: {
      const int64_t max_bytes = runtime.device().spec().shared_bytes_per_block - program.static_shared_bytes;
      if (value < 0 || value > max_bytes)
        throw ApiError(cudaErrorInvalidValue, "{} bytes of dynamic shared memory; this kernel can have {}", value,
                       max_bytes);
      attributes.dynamic_shared_limit = value;
      break;
    }
    case cudaFuncAttributeRequiredClusterWidth: require_cluster(0); break;
    case cudaFuncAttributeRequiredClusterHeight: require_cluster(1); break;
    case cudaFuncAttributeRequiredClusterDepth: require_cluster(2); break;
    case cudaFuncAttributeNonPortableClusterSizeAllowed: attributes.allows_large_clusters = value != 0; break;
    case cudaFuncAttributePreferredSharedMemoryCarveout: attributes.shared_carveout = value; break;
    default: break;  // hints
  }
}

int ctas_per_sm(Runtime& runtime, const void* kernel, uint64_t threads, size_t shared_bytes) {
  if (std::cmp_greater(shared_bytes, runtime.dynamic_shared_limit(kernel))) return 0;
  return sim::ctas_per_sm(runtime.program_of(kernel), threads, shared_bytes, runtime.device().spec());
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
  return call([&](Runtime& runtime) { set_attribute(runtime, kernel, attribute, value); });
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return call([&](Runtime& runtime) {
    const sim::Program& program = runtime.program_of(kernel);
    *attributes = {};
    attributes->sharedSizeBytes = program.static_shared_bytes;
    attributes->localSizeBytes = program.local_bytes;
    attributes->maxThreadsPerBlock = static_cast<int>(sim::max_threads_of(program));
    attributes->maxDynamicSharedSizeBytes = runtime.dynamic_shared_limit(kernel);
    const KernelAttributes& set = runtime.symbol(kernel).attributes;
    const Dim3 cluster =
        program.required_cluster.empty() ? set.required_cluster : sim::dim3_of(program.required_cluster);
    attributes->requiredClusterWidth = static_cast<int>(cluster[0]);
    attributes->requiredClusterHeight = static_cast<int>(cluster[1]);
    attributes->requiredClusterDepth = static_cast<int>(cluster[2]);
    attributes->nonPortableClusterSizeAllowed = set.allows_large_clusters ? 1 : 0;
    attributes->preferredShmemCarveout = set.shared_carveout;
    attributes->ptxVersion = runtime.symbol(kernel).binary->loaded_arch;
    attributes->binaryVersion = runtime.device().spec().arch;
  });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel, int threads,
                                                                   size_t shared_bytes, unsigned) {
  return call([&](Runtime& runtime) { *blocks = ctas_per_sm(runtime, kernel, threads, shared_bytes); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* kernel, int threads,
                                                          size_t shared_bytes) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(blocks, kernel, threads, shared_bytes, 0);
}

cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* kernel, const cudaLaunchConfig_t* config) {
  return call([&](Runtime& runtime) {
    const LaunchShape shape = shape_of(*config);
    const int ctas =
        runtime.device().spec().sm_count * ctas_per_sm(runtime, kernel, sim::volume(shape.block), shape.shared_bytes);
    *clusters = static_cast<int>(ctas / sim::volume(runtime.cluster_of(kernel, shape.cluster)));
  });
}

}  // extern "C"
