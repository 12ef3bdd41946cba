// The device, errors, streams and events.
#include <cuda_runtime_api.h>

#include <array>
#include <limits>
#include <utility>

#include "sim/launch/shape.hpp"
#include "sim/machine/address_map.hpp"
#include "standin/runtime/runtime.hpp"

using namespace fmha;
using namespace fmha::cudart;

namespace {

struct ErrorText {
  cudaError_t code;
  const char* name;
  const char* meaning;
};

constexpr auto kErrors = std::to_array<ErrorText>({
    {cudaSuccess, "cudaSuccess", "no error"},
    {cudaErrorInvalidValue, "cudaErrorInvalidValue", "invalid argument"},
    {cudaErrorMemoryAllocation, "cudaErrorMemoryAllocation", "out of memory"},
    {cudaErrorInvalidSymbol, "cudaErrorInvalidSymbol", "invalid device symbol"},
    {cudaErrorInvalidDevice, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {cudaErrorNoKernelImageForDevice, "cudaErrorNoKernelImageForDevice", "the program has no PTX for the simulator"},
    {cudaErrorLaunchFailure, "cudaErrorLaunchFailure", "a kernel faulted on the simulator"},
    {cudaErrorLaunchTimeout, "cudaErrorLaunchTimeout", "a kernel hung on the simulator"},
    {cudaErrorInvalidClusterSize, "cudaErrorInvalidClusterSize", "the cluster size is not allowed"},
    {cudaErrorNotPermitted, "cudaErrorNotPermitted", "operation not permitted"},
    {cudaErrorUnknown, "cudaErrorUnknown", "unknown error"},
});

const ErrorText& text_of(cudaError_t code) {
  for (const ErrorText& text : kErrors)
    if (text.code == code) return text;
  return kErrors.back();
}

cudaDeviceProp properties_of(const DeviceSpec& spec) {
  cudaDeviceProp card{};
  spec.name.copy(card.name, sizeof card.name - 1);
  card.major = spec.arch / 10;
  card.minor = spec.arch % 10;
  card.multiProcessorCount = spec.sm_count;
  card.totalGlobalMem = spec.memory_bytes;
  card.l2CacheSize = static_cast<int>(spec.l2_bytes);
  card.sharedMemPerBlock = kSharedBytesWithoutOptIn;
  card.sharedMemPerBlockOptin = spec.shared_bytes_per_block;
  card.reservedSharedMemPerBlock = sim::address_map::kReservedSharedBytes;
  card.sharedMemPerMultiprocessor = card.sharedMemPerBlockOptin + card.reservedSharedMemPerBlock;
  card.regsPerBlock = card.regsPerMultiprocessor = 65536;
  card.warpSize = sim::kWarpSize;
  card.maxThreadsPerBlock = card.maxThreadsDim[0] = card.maxThreadsDim[1] = 1024;
  card.maxThreadsDim[2] = 64;
  card.maxThreadsPerMultiProcessor = sim::kMaxThreadsPerSm;
  card.maxBlocksPerMultiProcessor = sim::kMaxCtasPerSm;
  card.maxGridSize[0] = std::numeric_limits<int>::max();
  card.maxGridSize[1] = card.maxGridSize[2] = 65535;
  card.unifiedAddressing = card.managedMemory = 1;
  card.clusterLaunch = spec.architecture().has_clusters ? 1 : 0;
  return card;
}

int attribute_of(const DeviceSpec& spec, cudaDeviceAttr attribute) {
  const cudaDeviceProp card = properties_of(spec);
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor: return card.major;
    case cudaDevAttrComputeCapabilityMinor: return card.minor;
    case cudaDevAttrMultiProcessorCount: return card.multiProcessorCount;
    case cudaDevAttrL2CacheSize: return card.l2CacheSize;
    case cudaDevAttrMaxSharedMemoryPerBlock: return static_cast<int>(card.sharedMemPerBlock);
    case cudaDevAttrMaxSharedMemoryPerBlockOptin: return static_cast<int>(card.sharedMemPerBlockOptin);
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor: return static_cast<int>(card.sharedMemPerMultiprocessor);
    case cudaDevAttrMaxRegistersPerBlock: return card.regsPerBlock;
    case cudaDevAttrWarpSize: return card.warpSize;
    case cudaDevAttrMaxThreadsPerBlock: return card.maxThreadsPerBlock;
    case cudaDevAttrMaxThreadsPerMultiProcessor: return card.maxThreadsPerMultiProcessor;
    case cudaDevAttrMaxGridDimX: return card.maxGridSize[0];
    case cudaDevAttrMaxGridDimY:
    case cudaDevAttrMaxGridDimZ: return card.maxGridSize[1];
    case cudaDevAttrClusterLaunch: return card.clusterLaunch;
    case cudaDevAttrClockRate: return static_cast<int>(simulated_card(spec.arch).clock_ghz * 1e6);
    default:
      throw ApiError(cudaErrorInvalidValue, "the simulator has no device attribute {}", static_cast<int>(attribute));
  }
}

cudaError_t status() {
  return call([](Runtime&) {});
}

/// Streams and events hold nothing, so any handle but null will do.
template <class Handle>
cudaError_t make_handle(Handle* handle) {
  static char nothing;
  *handle = reinterpret_cast<Handle>(&nothing);
  return status();
}

cudaError_t answer(int* to, int value) {
  *to = value;
  return cudaSuccess;
}

}  // namespace

extern "C" {

cudaError_t cudaGetDeviceCount(int* count) { return answer(count, 1); }
cudaError_t cudaGetDevice(int* device) { return answer(device, 0); }
cudaError_t cudaSetDevice(int device) { return device == 0 ? cudaSuccess : last_error() = cudaErrorInvalidDevice; }
cudaError_t cudaRuntimeGetVersion(int* version) { return answer(version, CUDART_VERSION); }
cudaError_t cudaDriverGetVersion(int* version) { return answer(version, CUDART_VERSION); }

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  if (device != 0) return last_error() = cudaErrorInvalidDevice;
  return call([&](Runtime& runtime) { *properties = properties_of(runtime.device().spec()); });
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int device) {
  if (device != 0) return last_error() = cudaErrorInvalidDevice;
  return call([&](Runtime& runtime) { *value = attribute_of(runtime.device().spec(), attribute); });
}

cudaError_t cudaDeviceSynchronize() { return status(); }
cudaError_t cudaDeviceReset() {
  return call_always([](Runtime& runtime) { runtime.reset(); });
}
cudaError_t cudaDeviceSetLimit(cudaLimit, size_t) { return status(); }

cudaError_t cudaGetLastError() { return std::exchange(last_error(), cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error(); }
const char* cudaGetErrorName(cudaError_t error) { return text_of(error).name; }
const char* cudaGetErrorString(cudaError_t error) { return text_of(error).meaning; }

cudaError_t cudaStreamCreate(cudaStream_t* stream) { return make_handle(stream); }
cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned) { return make_handle(stream); }
cudaError_t cudaStreamDestroy(cudaStream_t) { return status(); }
cudaError_t cudaStreamSynchronize(cudaStream_t) { return status(); }
cudaError_t cudaStreamQuery(cudaStream_t) { return status(); }
cudaError_t cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) { return status(); }

cudaError_t cudaEventCreate(cudaEvent_t* event) { return make_handle(event); }
cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned) { return make_handle(event); }
cudaError_t cudaEventDestroy(cudaEvent_t) { return status(); }
cudaError_t cudaEventRecord(cudaEvent_t, cudaStream_t) { return status(); }
cudaError_t cudaEventSynchronize(cudaEvent_t) { return status(); }
cudaError_t cudaEventQuery(cudaEvent_t) { return status(); }

/// The simulator has no time to give, and a program must not print a made-up one as a GPU's.
cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t, cudaEvent_t) {
  *milliseconds = std::numeric_limits<float>::quiet_NaN();
  return status();
}

}  // extern "C"
