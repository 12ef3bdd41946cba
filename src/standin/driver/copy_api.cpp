// Copies and fills.
#include <algorithm>
#include <cstring>

#include "standin/driver/card.hpp"

using namespace fmha;
using namespace fmha::driver;

namespace {

/// One side of a copy.
struct Rows {
  CUdeviceptr address = 0;
  bool must_be_on_device = false;
  size_t pitch = 0;
};

Rows on_device(CUdeviceptr address, size_t pitch = 0) { return {address, true, pitch}; }
Rows anywhere(const void* pointer) { return {reinterpret_cast<CUdeviceptr>(pointer)}; }

Rows rows_of(CUmemorytype type, const void* host, CUdeviceptr device, size_t x, size_t y, size_t pitch) {
  if (type == CU_MEMORYTYPE_ARRAY) throw DriverError(CUDA_ERROR_NOT_SUPPORTED, "the simulator has no arrays");
  const CUdeviceptr start = type == CU_MEMORYTYPE_HOST ? reinterpret_cast<CUdeviceptr>(host) : device;
  return {start + y * pitch + x, type == CU_MEMORYTYPE_DEVICE, pitch};
}

/// Where the host finds a row. One that starts in a buffer must end in it.
std::byte* reach(Card& card, const Rows& rows, size_t row, size_t bytes) {
  sim::GlobalMemory& memory = card.device().memory();
  const CUdeviceptr address = rows.address + row * rows.pitch;
  const bool strays_from_buffer =
      memory.start_near(address) == sim::address_map::base_of(sim::address_map::region_of(address));
  if (!rows.must_be_on_device && !strays_from_buffer && !memory.contains(address))
    return &required(reinterpret_cast<std::byte*>(address));
  try {
    return memory.locate(address, bytes);
  } catch (const Error& error) {  // many tests ignore the code that a copy returns
    card.report({.id = "memory", .kernel = "memory", .reason = error.what()});
    throw;
  }
}

CUresult for_each_row(CUstream stream, size_t bytes, size_t rows, const std::function<void(Card&, size_t)>& body) {
  return submit(stream, [&](Card&) {
    return on_card([=](Card& card) {
      card.device().synchronize();
      for (size_t row = 0; bytes > 0 && row < rows; ++row) body(card, row);
    });
  });
}

CUresult copy(Rows to, Rows from, size_t bytes, CUstream stream = nullptr, size_t rows = 1) {
  return for_each_row(stream, bytes, rows, [=](Card& card, size_t row) {
    std::memmove(reach(card, to, row, bytes), reach(card, from, row, bytes), bytes);
  });
}

template <class T>
CUresult fill(Rows to, T value, size_t count, CUstream stream = nullptr, size_t rows = 1) {
  return for_each_row(stream, count, rows, [=](Card& card, size_t row) {
    if ((to.address + row * to.pitch) % sizeof(T) != 0) throw InputError("a fill must be aligned to its element");
    if (count > SIZE_MAX / sizeof(T)) throw InputError("no buffer has {} elements to fill", count);
    std::fill_n(reinterpret_cast<T*>(reach(card, to, row, count * sizeof(T))), count, value);
  });
}

}  // namespace

extern "C" {

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy({to}, {from}, bytes, stream);
}
CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(on_device(to), anywhere(from), bytes, stream);
}
CUresult cuMemcpyDtoHAsync(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(anywhere(to), on_device(from), bytes, stream);
}
CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(on_device(to), on_device(from), bytes, stream);
}
CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) { return copy({to}, {from}, bytes); }
CUresult cuMemcpyHtoD(CUdeviceptr to, const void* from, size_t bytes) {
  return copy(on_device(to), anywhere(from), bytes);
}
CUresult cuMemcpyDtoH(void* to, CUdeviceptr from, size_t bytes) { return copy(anywhere(to), on_device(from), bytes); }
CUresult cuMemcpyDtoD(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  return copy(on_device(to), on_device(from), bytes);
}

CUresult cuMemcpy2DAsync(const CUDA_MEMCPY2D* given, CUstream stream) {
  Rows to;
  Rows from;
  const CUresult result = call([&](Card&) {
    const CUDA_MEMCPY2D& c = required(given);
    to = rows_of(c.dstMemoryType, c.dstHost, c.dstDevice, c.dstXInBytes, c.dstY, c.dstPitch);
    from = rows_of(c.srcMemoryType, c.srcHost, c.srcDevice, c.srcXInBytes, c.srcY, c.srcPitch);
  });
  return result != CUDA_SUCCESS ? result : copy(to, from, given->WidthInBytes, stream, given->Height);
}
CUresult cuMemcpy2D(const CUDA_MEMCPY2D* given) { return cuMemcpy2DAsync(given, nullptr); }

CUresult cuMemsetD8(CUdeviceptr to, unsigned char value, size_t count) { return fill(on_device(to), value, count); }
CUresult cuMemsetD16(CUdeviceptr to, unsigned short value, size_t count) { return fill(on_device(to), value, count); }
CUresult cuMemsetD32(CUdeviceptr to, unsigned value, size_t count) { return fill(on_device(to), value, count); }
CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return fill(on_device(to), value, count, stream);
}
CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return fill(on_device(to), value, count, stream);
}
CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return fill(on_device(to), value, count, stream);
}
CUresult cuMemsetD2D8Async(CUdeviceptr to, size_t pitch, unsigned char value, size_t width, size_t height,
                           CUstream stream) {
  return fill(on_device(to, pitch), value, width, stream, height);
}

}  // extern "C"
