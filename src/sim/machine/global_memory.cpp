#include "sim/machine/global_memory.hpp"

#include <utility>

#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

using namespace address_map;

uint64_t GlobalMemory::allocate(uint64_t bytes, std::string_view name) {
  buffers_.push_back({std::string(name), std::vector<std::byte>(bytes, kPoison)});
  live_bytes_ += bytes;
  return base_of(kFirstBufferRegion + buffers_.size() - 1);
}

void GlobalMemory::release(uint64_t address) noexcept {
  if (buffer_near(address) == nullptr) return;
  Buffer& buffer = buffers_[region_of(address) - kFirstBufferRegion];
  live_bytes_ -= buffer.data.size();
  buffer.data = std::vector<std::byte>();
  buffer.released = true;
}

int64_t GlobalMemory::take_touched_bytes() {
  int64_t bytes = 0;
  for (Buffer& buffer : buffers_) bytes += std::exchange(buffer.touched, false) ? std::ssize(buffer.data) : 0;
  return bytes;
}

const GlobalMemory::Buffer* GlobalMemory::buffer_near(uint64_t address) const {
  const uint64_t index = region_of(address) - kFirstBufferRegion;
  return index < buffers_.size() ? &buffers_[index] : nullptr;
}

std::string GlobalMemory::name_of(uint64_t address) const {
  const Buffer* buffer = buffer_near(address);
  if (buffer == nullptr) return fmt::format("address {:#x}", address);
  return fmt::format("'{}'{:+}", buffer->name, static_cast<int64_t>(address - base_of(region_of(address))));
}

void GlobalMemory::fail(uint64_t address, uint64_t bytes) const {
  const Buffer* buffer = buffer_near(address);
  std::string why = "which is in no buffer";
  if (buffer != nullptr)
    why = buffer->released ? "but that buffer was freed"
                           : fmt::format("but that buffer has {} bytes", buffer->data.size());
  throw KernelFault(HazardKind::kOutOfBounds, "{} bytes of global memory at {}, {}", bytes, name_of(address), why);
}

}  // namespace fmha::sim
