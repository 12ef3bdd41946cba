#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory_resource>
#include <string>
#include <vector>

#include "sim/hazards/shadow_memory.hpp"
#include "sim/machine/address_map.hpp"
#include "sim/machine/grid.hpp"

namespace fmha::sim {

class CellRecord;

/// One CTA's shared memory. `load` and `store` take at most one aligned chunk of 16 bytes, already in range.
class SharedMemory {
 public:
  SharedMemory(const Grid& grid, HazardLog& log, CellRecord& cells, std::pmr::memory_resource* arena);

  /// From address 0, so with the reserved bytes.
  static uint32_t bytes_for(const Grid& grid);

  bool contains(uint32_t offset, uint32_t bytes) const {
    return offset >= address_map::kReservedSharedBytes && uint64_t{offset} + bytes <= data_.size();
  }
  /// Throws KernelFault for a range that is misaligned or outside.
  void require(uint32_t offset, uint32_t bytes, uint32_t alignment) const {
    if (!contains(offset, bytes) || (offset & (alignment - 1)) != 0) fail(offset, bytes, alignment);
  }

  Undefined load(uint32_t offset, void* to, uint32_t bytes, const Access& access);
  void store(uint32_t offset, const void* from, uint32_t bytes, const Access& access, Undefined data = {});
  /// For a bulk copy, which tells the record of cells itself.
  void store_unrecorded(uint32_t offset, const void* from, uint32_t bytes, const Access& access, Undefined data) {
    const bool by_thread = access.route == Route::kPlain || access.route == Route::kStrong;
    shadow.write(offset, bytes, access, data, !by_thread || std::memcmp(at(offset), from, bytes) != 0);
    std::memcpy(at(offset), from, bytes);
  }

  /// Notes the source of a `cp.async`, and says whether the last one to that place had the same. Compilers let several
  /// threads copy the same bytes where a tile is smaller than the CTA.
  bool repeats_copy(uint32_t offset, const std::byte* source);

  /// Unchecked.
  std::byte* at(uint32_t offset) { return data_.data() + offset; }
  const std::byte* at(uint32_t offset) const { return data_.data() + offset; }
  /// "'tile'+128 (shared 0x480)"
  std::string name_of(uint32_t offset) const;

  ShadowMemory shadow;

 private:
  [[noreturn]] void fail(uint32_t offset, uint32_t bytes, uint32_t alignment) const;

  const Program& program_;
  CellRecord& cells_;
  std::pmr::vector<std::byte> data_;
  std::pmr::vector<const std::byte*> copy_sources_;  ///< for each word; empty until the first copy
};

/// The address that TMA and the tensor cores use for `address` under a swizzle of 32, 64 or 128 bytes; 16 means none.
constexpr uint32_t swizzled(uint32_t address, uint32_t width_bytes) {
  return address ^ (address >> 3 & (width_bytes - ShadowMemory::kChunkBytes));
}
static_assert(swizzled(0x480, 128) == 0x490 && swizzled(0x780, 64) == 0x7b0 && swizzled(0x780, 16) == 0x780);

/// The same under sm_100's 128-byte swizzle in units of 32 bytes.
constexpr uint32_t swizzled_in_32_byte_units(uint32_t address) { return address ^ (address >> 7 & 3) << 5; }

}  // namespace fmha::sim
