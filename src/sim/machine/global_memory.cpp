#include "sim/machine/global_memory.hpp"

#include <algorithm>
#include <utility>

#include "core/host_buffer.hpp"
#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

using namespace address_map;

namespace {

/// Past this many regions those of released buffers serve again, so that addresses fit in a tensor map.
constexpr size_t kRegionsBeforeReuse = 1 << 16;
/// The C library takes a block of this size straight from the system, which gives zeros.
constexpr uint64_t kFreshlyMappedBytes = 64 << 20;
constexpr size_t kBufferAlignment = 256;
/// An address this near to a buffer in the host's memory is taken to stray from it.
constexpr uint64_t kStrayBytes = 64 << 10;

bool is_on_host(uint64_t address) {
  const uint64_t region = region_of(address);
  return region == 0 || (region >= kFirstHostRegion && region < kEndOfHostRegions);
}

}  // namespace

size_t GlobalMemory::free_index() {
  if (buffers_.size() >= kRegionsBeforeReuse && !released_.empty()) {
    const size_t index = released_.front();
    released_.pop_front();
    return index;
  }
  if (kFirstBufferRegion + buffers_.size() == kFirstHostRegion) buffers_.resize(kEndOfHostRegions - kFirstBufferRegion);
  buffers_.emplace_back();
  return buffers_.size() - 1;
}

uint64_t GlobalMemory::allocate(uint64_t bytes, std::string_view name, bool is_padded_on_card) {
  const auto memory = std::make_shared<HostBuffer>(static_cast<int64_t>(bytes));
  if (!leaves_blank_)
    std::ranges::fill(memory->as(), kPoison);
  else if (bytes < kFreshlyMappedBytes)
    std::ranges::fill(memory->as(), std::byte{0});
  const size_t index = free_index();
  buffers_[index] = {.address = base_of(kFirstBufferRegion + index),
                     .data = memory->as(),
                     .is_padded_on_card = is_padded_on_card,
                     .name = std::string(name),
                     .owner = memory};
  live_bytes_ += bytes;
  return buffers_[index].address;
}

uint64_t GlobalMemory::allocate_for_host(uint64_t bytes, std::string_view name) {
  // The room after it keeps a small overrun out of the next buffer.
  const auto memory = std::make_shared<HostBuffer>(static_cast<int64_t>(bytes + 2 * kStrayBytes));
  void* start = memory->as().data();
  size_t room = memory->as().size();
  const std::span data(static_cast<std::byte*>(std::align(kBufferAlignment, bytes, start, room)), bytes);
  std::ranges::fill(data, kPoison);
  const uint64_t address = map_host(data, name);
  buffers_of_host_.at(address).owner = memory;
  return address;
}

uint64_t GlobalMemory::map_host(std::span<std::byte> range, std::string_view name) {
  const auto address = reinterpret_cast<uint64_t>(range.data());
  if (!is_on_host(address)) throw InputError("'{}' at {:#x} is not in the host's memory", name, address);
  const auto next = buffers_of_host_.lower_bound(address);
  const bool meets_next = next != buffers_of_host_.end() && next->first - address < std::max<size_t>(range.size(), 1);
  if (meets_next || contains(address))
    throw InputError("'{}' overlaps {}", name, name_of(meets_next ? next->first : address));
  buffers_of_host_[address] = {.address = address, .data = range, .name = std::string(name)};
  live_bytes_ += range.size();
  return address;
}

void GlobalMemory::release(uint64_t address) noexcept {
  Buffer* buffer = buffer_near(address);
  if (buffer == nullptr || buffer->is_released) return;
  live_bytes_ -= buffer->data.size();
  if (is_on_host(address)) {
    buffers_of_host_.erase(uint64_t{buffer->address});
    return;
  }
  buffer->data = {};
  buffer->owner.reset();
  buffer->is_released = true;
  released_.push_back(region_of(address) - kFirstBufferRegion);
}

const GlobalMemory::Buffer* GlobalMemory::buffer_near(uint64_t address) const {
  if (!is_on_host(address)) {
    const uint64_t index = region_of(address) - kFirstBufferRegion;
    return index < buffers_.size() ? &buffers_[index] : nullptr;
  }
  const auto next = buffers_of_host_.upper_bound(address);
  const uint64_t to_next = next != buffers_of_host_.end() ? next->first - address : kStrayBytes;
  if (next != buffers_of_host_.begin()) {
    const Buffer& before = std::prev(next)->second;
    if (address - before.address < before.data.size() + std::min(to_next, kStrayBytes)) return &before;
  }
  return to_next < kStrayBytes ? &next->second : nullptr;
}

GlobalMemory::Buffer* GlobalMemory::buffer_near(uint64_t address) {
  return const_cast<Buffer*>(std::as_const(*this).buffer_near(address));
}

uint64_t GlobalMemory::bytes_from(uint64_t address) const {
  const Buffer* buffer = buffer_near(address);
  if (buffer == nullptr) return 0;
  return buffer->data.size() - std::min<uint64_t>(address - buffer->address, buffer->data.size());
}

bool GlobalMemory::is_padded_on_card(uint64_t address) const {
  const Buffer* buffer = buffer_near(address);
  return buffer != nullptr && buffer->is_padded_on_card;
}

std::optional<uint64_t> GlobalMemory::start_near(uint64_t address) const {
  const Buffer* buffer = buffer_near(address);
  return buffer != nullptr ? std::optional(buffer->address) : std::nullopt;
}

std::string GlobalMemory::name_of(uint64_t address) const {
  const Buffer* buffer = buffer_near(address);
  if (buffer == nullptr) return fmt::format("address {:#x}", address);
  return fmt::format("'{}'{:+}", buffer->name, static_cast<int64_t>(address - buffer->address));
}

std::byte* GlobalMemory::locate_on_host(uint64_t address, uint64_t bytes) {
  Buffer* buffer = buffer_near(address);
  if (std::byte* data = buffer != nullptr ? reach(*buffer, address, bytes) : nullptr) return data;
  std::string why = "which is in no buffer";
  if (buffer != nullptr)
    why = buffer->is_released ? "but that buffer was freed"
                              : fmt::format("but that buffer has {} bytes", buffer->data.size());
  else if (is_on_host(address) && region_of(address) != 0)
    why += ": it looks like a pointer to the host's memory";
  throw KernelFault(HazardKind::kOutOfBounds, "{} bytes of global memory at {}, {}", bytes, name_of(address), why);
}

void GlobalMemory::touch(Buffer& buffer) {
  const std::scoped_lock lock(touch_mutex_);
  if (std::atomic_ref(buffer.touched).load()) return;
  touched_.push_back(buffer.address);
  if (originals_) originals_->try_emplace(buffer.address, buffer.data.begin(), buffer.data.end());
  std::atomic_ref(buffer.touched).store(true);
}

int64_t GlobalMemory::take_touched_bytes() {
  int64_t bytes = 0;
  for (const uint64_t address : std::exchange(touched_, {}))
    if (Buffer* buffer = buffer_near(address); buffer != nullptr && std::exchange(buffer->touched, false))
      bytes += std::ssize(buffer->data);
  return bytes;
}

void GlobalMemory::keep_originals() {
  take_touched_bytes();
  originals_.emplace();
}

GlobalMemory::Contents GlobalMemory::take_originals() { return std::exchange(originals_, {}).value_or(Contents{}); }

}  // namespace fmha::sim
