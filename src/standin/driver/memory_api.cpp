// Allocation, and what can be asked about a pointer.
#include <atomic>

#include "core/text.hpp"
#include "standin/driver/card.hpp"

using namespace fmha;
using namespace fmha::driver;

namespace {

/// `DLManagedTensor` of dlpack.h, for one dimension of bytes on the first CUDA device, and then what it needs.
struct ByteTensor {
  CUdeviceptr data = 0;
  int32_t device_type = 2;
  int32_t device_index = 0;
  int32_t rank = 1;
  uint8_t type_code = 1;
  uint8_t type_bits = 8;
  uint16_t lanes = 1;
  int64_t* shape = &size;
  int64_t* strides = &stride;
  uint64_t byte_offset = 0;
  void* context = nullptr;
  void (*deleter)(ByteTensor*) = nullptr;
  int64_t size = 0;
  int64_t stride = 1;
  int generation = 0;  ///< of the card
};

CUresult allocate_numbered(CUdeviceptr* address, size_t bytes, FmhaMemoryKind kind, std::string_view function) {
  static std::atomic<int> count = 0;
  return fmhaAllocate(address, bytes, kind, fmt::format("{} #{}", function, ++count).c_str());
}

void free_buffer(Card& card, DeviceAddress address) {
  if (card.allocations.erase(address) > 0) return;
  // Many tests ignore the code that this returns.
  const std::string reason = fmt::format("{} cannot be freed: it is not the start of a live allocation",
                                         card.device().memory().name_of(address));
  card.report({.id = "memory", .kernel = "memory", .reason = reason});
  throw InputError("{}", reason);
}

/// Returns false for memory that the driver does not know.
bool describe_pointer(Card& card, void* answer, CUpointer_attribute attribute, CUdeviceptr address) {
  sim::GlobalMemory& memory = card.device().memory();
  const std::optional<uint64_t> near = memory.start_near(address);
  const bool is_known = near && memory.contains(*near) && address - *near <= memory.bytes_from(*near);
  const uint64_t start = is_known ? *near : 0;
  const auto allocation = card.allocations.find(start);
  const FmhaMemoryKind kind = allocation != card.allocations.end() ? allocation->second.kind : FMHA_MEMORY_DEVICE;
  const auto give_word = [&](uint64_t value) { give(static_cast<uint64_t*>(answer), is_known ? value : 0); };
  const auto give_int = [&](int value) { give(static_cast<int*>(answer), is_known ? value : 0); };
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      give_int(kind == FMHA_MEMORY_PINNED ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
      break;
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: give_word(address); break;
    case CU_POINTER_ATTRIBUTE_HOST_POINTER: give_word(kind != FMHA_MEMORY_DEVICE ? address : 0); break;
    case CU_POINTER_ATTRIBUTE_IS_MANAGED: give_int(kind == FMHA_MEMORY_MANAGED ? 1 : 0); break;
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: give_int(0); break;
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: give_word(start); break;
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE: give_word(memory.bytes_from(start)); break;
    case CU_POINTER_ATTRIBUTE_CONTEXT: cuCtxGetCurrent(static_cast<CUcontext*>(answer)); break;
    default:
      throw DriverError(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no pointer attribute {}",
                        static_cast<int>(attribute));
  }
  return is_known;
}

}  // namespace

extern "C" {

CUresult fmhaAllocate(CUdeviceptr* address, size_t bytes, FmhaMemoryKind kind, const char* name) {
  return call([&](Card& card) {
    required(address);
    sim::SimulatedDevice& device = card.device();
    if (std::cmp_greater(bytes, device.free_bytes()))
      throw DriverError(CUDA_ERROR_OUT_OF_MEMORY, "'{}' needs {}, and the simulator has {} left", name,
                        format_bytes(static_cast<double>(bytes)),
                        format_bytes(static_cast<double>(device.free_bytes())));
    *address = kind == FMHA_MEMORY_DEVICE ? device.memory().allocate(bytes, name)
                                          : device.memory().allocate_for_host(bytes, name);
    card.add_allocation(*address, kind);
  });
}

CUresult fmhaAllocateTensor(void** tensor, size_t bytes, const char* name) {
  auto made = std::make_unique<ByteTensor>();
  made->size = static_cast<int64_t>(bytes);
  made->deleter = [](ByteTensor* dead) {
    call_always([&](Card& card) {
      if (dead->generation == card.generation()) card.allocations.erase(dead->data);
    });
    delete dead;
  };
  call_always([&](Card& card) { made->generation = card.generation(); });
  const CUresult result = bytes > 0 ? fmhaAllocate(&made->data, bytes, FMHA_MEMORY_DEVICE, name) : CUDA_SUCCESS;
  if (result == CUDA_SUCCESS) *tensor = made.release();
  return result;
}

CUresult fmhaHostPointer(void** pointer, CUdeviceptr address, size_t bytes) {
  return call([&](Card& card) {
    card.device().synchronize();
    give(pointer, card.device().memory().locate(address, bytes));
  });
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) {
  return allocate_numbered(address, bytes, FMHA_MEMORY_DEVICE, "cuMemAlloc");
}
CUresult cuMemAllocAsync(CUdeviceptr* address, size_t bytes, CUstream) { return cuMemAlloc(address, bytes); }
CUresult cuMemAllocManaged(CUdeviceptr* address, size_t bytes, unsigned) {
  return allocate_numbered(address, bytes, FMHA_MEMORY_MANAGED, "cuMemAllocManaged");
}
CUresult cuMemAllocHost(void** pointer, size_t bytes) {
  return allocate_numbered(reinterpret_cast<CUdeviceptr*>(pointer), bytes, FMHA_MEMORY_PINNED, "cuMemAllocHost");
}
CUresult cuMemHostAlloc(void** pointer, size_t bytes, unsigned) { return cuMemAllocHost(pointer, bytes); }
CUresult cuMemHostRegister(void* start, size_t bytes, unsigned) {
  return call([&](Card& card) {
    const std::span range(&required(static_cast<std::byte*>(start)), bytes);
    card.add_allocation(card.device().memory().map_host(range, "registered host memory"), FMHA_MEMORY_PINNED);
  });
}

CUresult cuMemFree(CUdeviceptr address) {
  return call([&](Card& card) {
    if (address != 0) free_buffer(card, address);
  });
}
CUresult cuMemFreeAsync(CUdeviceptr address, CUstream) { return cuMemFree(address); }
CUresult cuMemFreeHost(void* pointer) { return cuMemFree(reinterpret_cast<CUdeviceptr>(pointer)); }
CUresult cuMemHostUnregister(void* start) { return cuMemFreeHost(start); }

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* pointer, unsigned) {
  return cuPointerGetAttribute(address, CU_POINTER_ATTRIBUTE_DEVICE_POINTER, reinterpret_cast<CUdeviceptr>(pointer));
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
  return call([&](Card& card) {
    offer(free, card.device().free_bytes());
    offer(total, card.device().spec().memory_bytes);
  });
}

/// Callers ask this to tell the host's pointers from the device's, so a failure prints nothing.
CUresult cuPointerGetAttribute(void* answer, CUpointer_attribute attribute, CUdeviceptr address) {
  bool is_known = false;
  const CUresult result = call([&](Card& card) { is_known = describe_pointer(card, answer, attribute, address); });
  return result != CUDA_SUCCESS || is_known ? result : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers, CUdeviceptr address) {
  return call([&](Card& card) {
    for (unsigned i = 0; i < count; ++i) describe_pointer(card, answers[i], attributes[i], address);
  });
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* bytes, CUdeviceptr address) {
  return call([&](Card& card) {
    const sim::GlobalMemory& memory = card.device().memory();
    if (!memory.contains(address)) throw DriverError(CUDA_ERROR_NOT_FOUND, "{:#x} is in no buffer", address);
    const uint64_t found = memory.start_near(address).value_or(0);
    offer(start, found);
    offer(bytes, memory.bytes_from(found));
  });
}

}  // extern "C"
