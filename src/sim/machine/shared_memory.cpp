#include "sim/machine/shared_memory.hpp"

#include <ranges>
#include <utility>

#include "sim/provenance/cell_record.hpp"

namespace fmha::sim {

uint32_t SharedMemory::bytes_for(const Grid& grid) {
  const uint32_t static_end = address_map::kReservedSharedBytes + grid.program.static_shared_bytes;
  return grid.shape.shared_bytes > 0 ? grid.program.dynamic_shared_offset + grid.shape.shared_bytes : static_end;
}

SharedMemory::SharedMemory(const Grid& grid, HazardLog& log, CellRecord& cells, std::pmr::memory_resource* arena)
    : shadow(
          grid.options.check_hazards ? bytes_for(grid) : 0, log, [this](uint32_t offset) { return name_of(offset); },
          arena),
      program_(grid.program),
      cells_(cells),
      data_(bytes_for(grid), kPoison, arena),
      copy_sources_(arena) {}

Undefined SharedMemory::load(uint32_t offset, void* to, uint32_t bytes, const Access& access) {
  cells_.load(offset, bytes, access.actor);
  std::memcpy(to, at(offset), bytes);
  return shadow.read(offset, bytes, access);
}

void SharedMemory::store(uint32_t offset, const void* from, uint32_t bytes, const Access& access, Undefined data) {
  cells_.store(offset, bytes, access.actor);
  store_unrecorded(offset, from, bytes, access, data);
}

bool SharedMemory::repeats_copy(uint32_t offset, const std::byte* source) {
  constexpr size_t kWordBytes = 4;
  if (copy_sources_.empty()) copy_sources_.resize(data_.size() / kWordBytes, data_.data());
  return std::exchange(copy_sources_[offset / kWordBytes], source) == source;
}

std::string SharedMemory::name_of(uint32_t offset) const {
  for (const auto& symbol : std::views::reverse(program_.shared_symbols))
    if (symbol.offset <= offset)
      return fmt::format("'{}'+{} (shared {:#x})", symbol.name, offset - symbol.offset, offset);
  return fmt::format("shared {:#x}", offset);
}

void SharedMemory::fail(uint32_t offset, uint32_t bytes, uint32_t alignment) const {
  if (contains(offset, bytes))
    throw KernelFault(HazardKind::kMisaligned, "{} must be aligned to {} bytes", name_of(offset), alignment);
  throw KernelFault(HazardKind::kOutOfBounds, "{} bytes at {}, but the block's shared memory runs from {:#x} to {:#x}",
                    bytes, name_of(offset), address_map::kReservedSharedBytes, data_.size());
}

}  // namespace fmha::sim
