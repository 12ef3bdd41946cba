#include "sim/machine/global_memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "core/host_buffer.hpp"
#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

using namespace address_map;

uint64_t GlobalMemory::add(Buffer buffer) {
  const uint64_t address = next_address();
  std::ranges::fill(buffer.data, kPoison);
  live_bytes_ += buffer.data.size();
  buffers_.push_back(std::move(buffer));
  return address;
}

uint64_t GlobalMemory::allocate(uint64_t bytes, std::string_view name) {
  const auto memory = std::make_shared<HostBuffer>(static_cast<int64_t>(bytes));
  return add({std::string(name), memory->as(), memory});
}

uint64_t GlobalMemory::allocate_for_host(uint64_t bytes, std::string_view name) {
  const size_t length = std::max<size_t>(bytes, 1);
  void* wanted = reinterpret_cast<void*>(next_address());
  void* mapping =
      mmap(wanted, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
  if (mapping != wanted)
    throw EnvironmentError("'{}' cannot be shared with the host; that works for only the first few hundred buffers",
                           name);
  return add({std::string(name), {static_cast<std::byte*>(mapping), bytes}, {mapping, [length](void* start) {
                                                                               munmap(start, length);
                                                                             }}});
}

bool GlobalMemory::contains(uint64_t address) const {
  const Buffer* buffer = buffer_near(address);
  return buffer != nullptr && address - base_of(region_of(address)) < buffer->data.size();
}

void GlobalMemory::release(uint64_t address) noexcept {
  if (buffer_near(address) == nullptr) return;
  Buffer& buffer = buffers_[region_of(address) - kFirstBufferRegion];
  live_bytes_ -= buffer.data.size();
  buffer.data = {};
  buffer.owner.reset();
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
    why = buffer->owner == nullptr ? "but that buffer was freed"
                                   : fmt::format("but that buffer has {} bytes", buffer->data.size());
  throw KernelFault(HazardKind::kOutOfBounds, "{} bytes of global memory at {}, {}", bytes, name_of(address), why);
}

}  // namespace fmha::sim
