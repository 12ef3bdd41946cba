// The device, and finding the driver's entry points.
#include <array>
#include <cstddef>
#include <cstring>

#include "standin/runtime/runtime.hpp"

using namespace fmha::cudart;

#undef cudaGetDeviceProperties

namespace {

/// CUDA 13 took fields out of `cudaDeviceProp`, and the headers of this build describe only one of the two layouts.
enum Layout : uint8_t { kCuda12, kCuda13 };
constexpr Layout kOwnLayout = CUDART_VERSION >= 13000 ? kCuda13 : kCuda12;
constexpr std::array<size_t, 2> kPropertiesBytes{1032, 1008};
static_assert(sizeof(cudaDeviceProp) == kPropertiesBytes[kOwnLayout]);

struct Property {
  CUdevice_attribute attribute;
  std::array<size_t, 2> offsets;  ///< by layout; 0 where it has no such field

  consteval Property checked_against(size_t own_offset) const {
    return offsets[kOwnLayout] == own_offset ? *this : throw "the headers put this field elsewhere";
  }
};

#define FMHA_PROPERTY(field, attribute, ...) \
  Property{CU_DEVICE_ATTRIBUTE_##attribute, {__VA_ARGS__}}.checked_against(offsetof(cudaDeviceProp, field))
constexpr auto kProperties = std::to_array<Property>({
    FMHA_PROPERTY(sharedMemPerBlock, MAX_SHARED_MEMORY_PER_BLOCK, 296, 296),
    FMHA_PROPERTY(regsPerBlock, MAX_REGISTERS_PER_BLOCK, 304, 304),
    FMHA_PROPERTY(warpSize, WARP_SIZE, 308, 308),
    FMHA_PROPERTY(memPitch, MAX_PITCH, 312, 312),
    FMHA_PROPERTY(maxThreadsPerBlock, MAX_THREADS_PER_BLOCK, 320, 320),
    FMHA_PROPERTY(maxThreadsDim[0], MAX_BLOCK_DIM_X, 324, 324),
    FMHA_PROPERTY(maxThreadsDim[1], MAX_BLOCK_DIM_Y, 328, 328),
    FMHA_PROPERTY(maxThreadsDim[2], MAX_BLOCK_DIM_Z, 332, 332),
    FMHA_PROPERTY(maxGridSize[0], MAX_GRID_DIM_X, 336, 336),
    FMHA_PROPERTY(maxGridSize[1], MAX_GRID_DIM_Y, 340, 340),
    FMHA_PROPERTY(maxGridSize[2], MAX_GRID_DIM_Z, 344, 344),
    FMHA_PROPERTY(totalConstMem, TOTAL_CONSTANT_MEMORY, 352, 352),
    FMHA_PROPERTY(major, COMPUTE_CAPABILITY_MAJOR, 360, 360),
    FMHA_PROPERTY(minor, COMPUTE_CAPABILITY_MINOR, 364, 364),
    FMHA_PROPERTY(multiProcessorCount, MULTIPROCESSOR_COUNT, 388, 384),
    FMHA_PROPERTY(canMapHostMemory, CAN_MAP_HOST_MEMORY, 400, 392),
    FMHA_PROPERTY(unifiedAddressing, UNIFIED_ADDRESSING, 604, 588),
    FMHA_PROPERTY(memoryBusWidth, GLOBAL_MEMORY_BUS_WIDTH, 612, 592),
    FMHA_PROPERTY(l2CacheSize, L2_CACHE_SIZE, 616, 596),
    FMHA_PROPERTY(maxThreadsPerMultiProcessor, MAX_THREADS_PER_MULTIPROCESSOR, 624, 604),
    FMHA_PROPERTY(streamPrioritiesSupported, STREAM_PRIORITIES_SUPPORTED, 628, 608),
    FMHA_PROPERTY(sharedMemPerMultiprocessor, MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 640, 624),
    FMHA_PROPERTY(regsPerMultiprocessor, MAX_REGISTERS_PER_MULTIPROCESSOR, 648, 632),
    FMHA_PROPERTY(managedMemory, MANAGED_MEMORY, 652, 636),
    FMHA_PROPERTY(concurrentManagedAccess, CONCURRENT_MANAGED_ACCESS, 676, 656),
    FMHA_PROPERTY(sharedMemPerBlockOptin, MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 696, 672),
    FMHA_PROPERTY(maxBlocksPerMultiProcessor, MAX_BLOCKS_PER_MULTIPROCESSOR, 712, 688),
    FMHA_PROPERTY(reservedSharedMemPerBlock, RESERVED_SHARED_MEMORY_PER_BLOCK, 720, 696),
    FMHA_PROPERTY(hostRegisterSupported, HOST_REGISTER_SUPPORTED, 728, 704),
    FMHA_PROPERTY(clusterLaunch, CLUSTER_LAUNCH, 772, 748),
    {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, {348, 0}},
    {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, {608, 0}},
});
#undef FMHA_PROPERTY

/// The layouts agree up to the size of memory. A field of 8 bytes gets its low half, which on these hosts comes first.
CUresult describe_device(cudaDeviceProp* properties, int device, Layout layout) {
  if (properties == nullptr) return CUDA_ERROR_INVALID_VALUE;
  std::memset(properties, 0, kPropertiesBytes[layout]);
  if (const CUresult result = cuDeviceGetName(properties->name, sizeof properties->name, device)) return result;
  for (const auto& [attribute, offsets] : kProperties)
    if (offsets[layout] != 0)
      cuDeviceGetAttribute(reinterpret_cast<int*>(reinterpret_cast<char*>(properties) + offsets[layout]), attribute,
                           device);
  return cuDeviceTotalMem(&properties->totalGlobalMem, device);
}

template <class T>
cudaError_t answer(T* to, T value) {
  if (to == nullptr) return checked(CUDA_ERROR_INVALID_VALUE);
  *to = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaSetDevice(int ordinal) {
  CUdevice device = 0;
  return checked(cuDeviceGet(&device, ordinal));
}
cudaError_t cudaSetDeviceFlags(unsigned flags) { return checked(cuDevicePrimaryCtxSetFlags(0, flags)); }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return checked(cuDriverGetVersion(version)); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  return checked(describe_device(properties, device, kCuda13));
}
cudaError_t cudaGetDeviceProperties_v2(cudaDeviceProp* properties, int device) {
  return checked(describe_device(properties, device, kCuda12));
}
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  return checked(cuDeviceGetAttribute(value, static_cast<CUdevice_attribute>(attribute), device));
}
cudaError_t cudaDeviceGetPCIBusId(char* id, int room, int device) {
  return checked(cuDeviceGetPCIBusId(id, room, device));
}
cudaError_t cudaDeviceCanAccessPeer(int* can, int device, int peer) {
  return checked(cuDeviceCanAccessPeer(can, device, peer));
}
cudaError_t cudaDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return checked(cuCtxGetStreamPriorityRange(least, greatest));
}

cudaError_t cudaDeviceSynchronize() { return checked(cuCtxSynchronize()); }
cudaError_t cudaDeviceReset() {
  last_error() = cudaSuccess;
  return checked(cuDevicePrimaryCtxReset(0));
}
cudaError_t cudaDeviceSetLimit(cudaLimit limit, size_t value) {
  return checked(cuCtxSetLimit(static_cast<CUlimit>(limit), value));
}
cudaError_t cudaDeviceGetLimit(size_t* value, cudaLimit limit) {
  return checked(cuCtxGetLimit(value, static_cast<CUlimit>(limit)));
}

/// aliases.ld gives this the names of the calls that only bear on speed.
cudaError_t fmhaIgnoreHint() { return checked(fmhaStatus()); }

cudaError_t cudaGetDriverEntryPointByVersion(const char* name, void** function, unsigned version,
                                             unsigned long long flags, cudaDriverEntryPointQueryResult* found) {
  return checked(cuGetProcAddress(name, function, static_cast<int>(version), flags,
                                  reinterpret_cast<CUdriverProcAddressQueryResult*>(found)));
}
cudaError_t cudaGetDriverEntryPoint(const char* name, void** function, unsigned long long flags,
                                    cudaDriverEntryPointQueryResult* found) {
  return cudaGetDriverEntryPointByVersion(name, function, CUDART_VERSION, flags, found);
}

}  // extern "C"
