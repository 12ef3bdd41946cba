// The device and its contexts.
#include <algorithm>
#include <cstdio>
#include <limits>
#include <vector>

#include "sim/launch/shape.hpp"
#include "standin/driver/card.hpp"

using namespace fmha;
using namespace fmha::driver;

#undef cuDeviceGetUuid

namespace {

/// Programs choose their code by the driver's version, and this driver serves those for CUDA 13 with any headers.
constexpr int kDriverVersion = std::max(CUDA_VERSION, 13000);
constexpr int kMemoryBusBits = 5120;

int64_t attribute_of(const DeviceSpec& spec, CUdevice_attribute attribute) {
  constexpr int64_t kReserved = sim::address_map::kReservedSharedBytes;
  const CardSpec card = simulated_card(spec.arch);
  switch (attribute) {
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return spec.arch / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return spec.arch % 10;
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return spec.sm_count;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE: return spec.l2_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return kSharedBytesWithoutOptIn;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return spec.shared_bytes_per_block;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK: return kReserved;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR: return spec.shared_bytes_per_block + kReserved;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY: return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR: return kRegistersPerSm;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return sim::kWarpSize;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return static_cast<int64_t>(sim::sm_capacity(spec).threads);
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR: return static_cast<int64_t>(sim::sm_capacity(spec).ctas);
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return std::numeric_limits<int>::max();
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH: return spec.architecture().has_clusters ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED: return spec.architecture().has_tma ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE: return static_cast<int64_t>(card.clock_ghz * 1e6);
    // Programs work out the bandwidth from these two, at two transfers a clock.
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH: return kMemoryBusBits;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE: return static_cast<int64_t>(card.memory_gbps * 4e6 / kMemoryBusBits);
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED: return 1;
    default:  // the rest tell of features that the simulator lacks, such as textures
      if (attribute > 0 && attribute < CU_DEVICE_ATTRIBUTE_MAX) return 0;
      throw InputError("the simulator has no device attribute {}", static_cast<int>(attribute));
  }
}

CUresult with_device(CUdevice device, const std::function<void(Card&)>& body) {
  return call_always([&](Card& card) {
    if (device != 0) throw DriverError(CUDA_ERROR_INVALID_DEVICE, "there is no device {}: the simulator is 0", device);
    body(card);
  });
}

template <class T, class Value>
CUresult answer(T* to, Value value) {
  return call_always([&](Card&) { give(to, value); });
}

struct Context {};
Context primary_context;
bool is_primary_context_active = false;
thread_local std::vector<CUcontext> context_stack;

std::map<CUlimit, size_t> limits{{CU_LIMIT_STACK_SIZE, 1024}, {CU_LIMIT_PRINTF_FIFO_SIZE, 1 << 20}};

}  // namespace

extern "C" {

CUresult cuInit(unsigned) { return CUDA_SUCCESS; }
CUresult cuDriverGetVersion(int* version) { return answer(version, kDriverVersion); }
CUresult cuDeviceGetCount(int* count) { return answer(count, 1); }
CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  return with_device(ordinal, [&](Card&) { give(device, ordinal); });
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
  return with_device(device, [&](Card& card) {
    std::snprintf(&required(name), std::max(room, 0), "%s", card.device().spec().name.c_str());
  });
}
CUresult cuDeviceGetPCIBusId(char* id, int room, CUdevice device) {
  return with_device(device, [&](Card&) { std::snprintf(&required(id), std::max(room, 0), "0000:00:00.0"); });
}
CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) {
  return with_device(device, [&](Card&) { give(uuid, CUuuid{}); });
}
CUresult cuDeviceGetUuid_v2(CUuuid* uuid, CUdevice device) { return cuDeviceGetUuid(uuid, device); }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
  return with_device(device, [&](Card& card) { give(bytes, card.device().spec().memory_bytes); });
}
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
  return with_device(device, [&](Card& card) { give(value, attribute_of(card.device().spec(), attribute)); });
}
CUresult cuDeviceCanAccessPeer(int* can, CUdevice, CUdevice) { return answer(can, 0); }

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
  return with_device(device, [&](Card&) {
    give(context, reinterpret_cast<CUcontext>(&primary_context));
    is_primary_context_active = true;
  });
}
CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  return with_device(device, [](Card&) {});
}
CUresult cuDevicePrimaryCtxSetFlags(CUdevice device, unsigned) {
  return with_device(device, [](Card&) {});
}
CUresult cuDevicePrimaryCtxReset(CUdevice device) {
  return with_device(device, [](Card& card) { card.reset(); });
}
CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned* flags, int* is_active) {
  return with_device(device, [&](Card&) {
    give(flags, 0);
    give(is_active, is_primary_context_active);
  });
}

CUresult cuCtxCreate_v2(CUcontext* context, unsigned, CUdevice device) {
  const CUresult result = cuDevicePrimaryCtxRetain(context, device);
  return result == CUDA_SUCCESS ? cuCtxPushCurrent(*context) : result;
}
CUresult cuCtxCreate_v3(CUcontext* context, CUexecAffinityParam*, int, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}
CUresult cuCtxCreate_v4(CUcontext* context, CUctxCreateParams*, unsigned flags, CUdevice device) {
  return cuCtxCreate_v2(context, flags, device);
}
CUresult cuCtxDestroy(CUcontext context) {
  if (!context_stack.empty() && context_stack.back() == context) context_stack.pop_back();
  return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
  context_stack.push_back(context);
  return CUDA_SUCCESS;
}
CUresult cuCtxPopCurrent(CUcontext* context) {
  if (context_stack.empty()) return fmhaFail(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context to pop");
  offer(context, context_stack.back());
  context_stack.pop_back();
  return CUDA_SUCCESS;
}
CUresult cuCtxSetCurrent(CUcontext context) {
  if (!context_stack.empty()) context_stack.pop_back();
  return context != nullptr ? cuCtxPushCurrent(context) : CUDA_SUCCESS;
}
CUresult cuCtxGetCurrent(CUcontext* context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *context = context_stack.empty() ? nullptr : context_stack.back();
  return CUDA_SUCCESS;
}
CUresult cuCtxGetDevice(CUdevice* device) { return answer(device, 0); }
CUresult cuCtxGetDevice_v2(CUdevice* device, CUcontext) { return answer(device, 0); }
CUresult cuCtxGetApiVersion(CUcontext, unsigned* version) { return answer(version, 3020); }
CUresult cuCtxGetDevResource(CUcontext, CUdevResource* resource, CUdevResourceType type) {
  if (type != CU_DEV_RESOURCE_TYPE_SM) return CUDA_ERROR_INVALID_RESOURCE_TYPE;
  return call([&](Card& card) {
    CUdevResource all{.type = type};
    all.sm.smCount = card.device().spec().sm_count;
    give(resource, all);
  });
}
CUresult cuCtxGetFlags(unsigned* flags) { return answer(flags, 0); }

CUresult cuCtxSynchronize() {
  return call([](Card& card) {
    for (Graph* capture : card.streams.captures()) capture->is_invalidated = true;
    if (!card.streams.captures().empty())
      throw DriverError(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "nothing can wait for the device during a capture");
    card.device().synchronize();
  });
}
CUresult cuCtxSynchronize_v2(CUcontext) { return cuCtxSynchronize(); }

CUresult cuCtxGetStreamPriorityRange(int* least, int* greatest) {
  offer(least, 0);
  offer(greatest, -5);
  return CUDA_SUCCESS;
}
CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  return call([&](Card&) { limits[limit] = value; });
}
CUresult cuCtxGetLimit(size_t* value, CUlimit limit) {
  return call([&](Card&) { give(value, limits[limit]); });
}
CUresult cuCtxSetCacheConfig(CUfunc_cache) { return fmhaStatus(); }
CUresult cuProfilerStart() { return fmhaStatus(); }
CUresult cuProfilerStop() { return fmhaStatus(); }

}  // extern "C"
