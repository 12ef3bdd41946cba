// Launches, libraries, and the calls that describe a kernel.
#include <algorithm>
#include <cstddef>
#include <cstring>
#include <utility>
#include <vector>

#include "standin/runtime/runtime.hpp"

using namespace fmha::cudart;

namespace {

/// What `<<<...>>>` says, on its way to the launch.
thread_local std::vector<cudaLaunchConfig_t> configurations;

CUlaunchConfig config_of(const cudaLaunchConfig_t& config) {
  static_assert(sizeof(CUlaunchAttribute) == sizeof(cudaLaunchAttribute));
  return {config.gridDim.x,
          config.gridDim.y,
          config.gridDim.z,
          config.blockDim.x,
          config.blockDim.y,
          config.blockDim.z,
          static_cast<unsigned>(std::min<size_t>(config.dynamicSmemBytes, ~0U)),
          config.stream,
          reinterpret_cast<CUlaunchAttribute*>(config.attrs),
          config.numAttrs};
}

template <class Call>
cudaError_t with_function(const void* kernel, const Call& call) {
  CUfunction function = nullptr;
  return in_turn([&] { return find_function(&function, kernel); }, [&] { return call(function); });
}

CUresult describe_function(cudaFuncAttributes& described, CUfunction function) {
  CUresult result = CUDA_SUCCESS;
  const auto get = [&](CUfunction_attribute attribute) {
    int value = 0;
    if (result == CUDA_SUCCESS) result = cuFuncGetAttribute(&value, attribute, function);
    return value;
  };
  std::memset(&described, 0, offsetof(cudaFuncAttributes, reserved));
  described.sharedSizeBytes = get(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES);
  described.localSizeBytes = get(CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES);
  described.maxThreadsPerBlock = get(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  described.maxDynamicSharedSizeBytes = get(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
  described.requiredClusterWidth = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH);
  described.requiredClusterHeight = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT);
  described.requiredClusterDepth = get(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH);
  described.nonPortableClusterSizeAllowed = get(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED);
  described.preferredShmemCarveout = get(CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT);
  described.ptxVersion = get(CU_FUNC_ATTRIBUTE_PTX_VERSION);
  described.binaryVersion = get(CU_FUNC_ATTRIBUTE_BINARY_VERSION);
  return result;
}

}  // namespace

extern "C" {

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, cudaStream_t stream) {
  configurations.push_back({grid, block, shared_bytes, stream});
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes, cudaStream_t* stream) {
  if (configurations.empty()) return cudaErrorMissingConfiguration;
  const cudaLaunchConfig_t& last = configurations.back();
  *grid = last.gridDim;
  *block = last.blockDim;
  *shared_bytes = last.dynamicSmemBytes;
  *stream = last.stream;
  configurations.pop_back();
  return cudaSuccess;
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* config, const void* kernel, void** arguments) {
  const CUlaunchConfig converted = config_of(*config);
  return with_function(kernel,
                       [&](CUfunction function) { return cuLaunchKernelEx(&converted, function, arguments, nullptr); });
}

cudaError_t cudaLaunchKernel(const void* kernel, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                             cudaStream_t stream) {
  const cudaLaunchConfig_t config{grid, block, shared_bytes, stream};
  return cudaLaunchKernelExC(&config, kernel, arguments);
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

cudaError_t __cudaLaunchKernel_ptsz(const void* handle, dim3 grid, dim3 block, void** arguments, size_t shared_bytes,
                                    cudaStream_t stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph, const cudaGraphNode_t* dependencies,
                                   size_t count, const cudaKernelNodeParams* given) {
  return with_function(given->func, [&](CUfunction function) {
    const auto [grid, block] = std::pair(given->gridDim, given->blockDim);
    const CUDA_KERNEL_NODE_PARAMS parameters{
        function,    grid.x, grid.y, grid.z, block.x, block.y, block.z, given->sharedMemBytes, given->kernelParams,
        given->extra};
    return cuGraphAddKernelNode(node, graph, dependencies, count, &parameters);
  });
}

cudaError_t cudaGetFuncBySymbol(cudaFunction_t* function, const void* kernel) {
  return checked(find_function(function, kernel));
}
cudaError_t cudaGetKernel(cudaKernel_t* handle, const void* kernel) {
  return checked(find_function(reinterpret_cast<CUfunction*>(handle), kernel));
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  return with_function(kernel, [&](CUfunction function) {
    return cuFuncSetAttribute(function, static_cast<CUfunction_attribute>(attribute), value);
  });
}
cudaError_t cudaKernelSetAttributeForDevice(cudaKernel_t kernel, cudaFuncAttribute attribute, int value, int) {
  return cudaFuncSetAttribute(kernel, attribute, value);
}
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* kernel) {
  return with_function(kernel, [&](CUfunction function) { return describe_function(*attributes, function); });
}
cudaError_t cudaFuncGetName(const char** name, const void* kernel) {
  return with_function(kernel, [&](CUfunction function) { return cuFuncGetName(name, function); });
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* ctas, const void* kernel, int threads,
                                                          size_t shared_bytes) {
  return with_function(kernel, [&](CUfunction function) {
    return cuOccupancyMaxActiveBlocksPerMultiprocessor(ctas, function, threads, shared_bytes);
  });
}
cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* ctas, const void* kernel, int threads,
                                                                   size_t shared_bytes, unsigned) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(ctas, kernel, threads, shared_bytes);
}
cudaError_t cudaOccupancyAvailableDynamicSMemPerBlock(size_t* bytes, const void* kernel, int ctas, int threads) {
  return with_function(kernel, [&](CUfunction function) {
    return cuOccupancyAvailableDynamicSMemPerBlock(bytes, function, ctas, threads);
  });
}
cudaError_t cudaOccupancyMaxActiveClusters(int* clusters, const void* kernel, const cudaLaunchConfig_t* config) {
  const CUlaunchConfig converted = config_of(*config);
  return with_function(
      kernel, [&](CUfunction function) { return cuOccupancyMaxActiveClusters(clusters, function, &converted); });
}

// The options of a library concern its compilation, which the simulator does not do.
cudaError_t cudaLibraryLoadData(cudaLibrary_t* library, const void* image, cudaJitOption*, void**, unsigned,
                                cudaLibraryOption*, void**, unsigned) {
  return checked(cuLibraryLoadData(library, image, nullptr, nullptr, 0, nullptr, nullptr, 0));
}
cudaError_t cudaLibraryLoadFromFile(cudaLibrary_t* library, const char* path, cudaJitOption*, void**, unsigned,
                                    cudaLibraryOption*, void**, unsigned) {
  return checked(cuLibraryLoadFromFile(library, path, nullptr, nullptr, 0, nullptr, nullptr, 0));
}
cudaError_t cudaLibraryUnload(cudaLibrary_t library) { return checked(cuLibraryUnload(library)); }
cudaError_t cudaLibraryGetKernel(cudaKernel_t* kernel, cudaLibrary_t library, const char* name) {
  return checked(cuLibraryGetKernel(kernel, library, name));
}
cudaError_t cudaLibraryGetKernelCount(unsigned* count, cudaLibrary_t library) {
  return checked(cuLibraryGetKernelCount(count, library));
}
cudaError_t cudaLibraryEnumerateKernels(cudaKernel_t* kernels, unsigned room, cudaLibrary_t library) {
  return checked(cuLibraryEnumerateKernels(kernels, room, library));
}
cudaError_t cudaLibraryGetGlobal(void** pointer, size_t* bytes, cudaLibrary_t library, const char* name) {
  return checked(cuLibraryGetGlobal(reinterpret_cast<CUdeviceptr*>(pointer), bytes, library, name));
}

}  // extern "C"
