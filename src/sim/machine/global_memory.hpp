#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "sim/machine/address_map.hpp"

namespace fmha::sim {

/// What fresh memory holds: a NaN in every float format.
inline constexpr std::byte kPoison{0xff};

/// The device's buffers. Kernels may use them from many threads, but only the host allocates.
class GlobalMemory {
 public:
  uint64_t allocate(uint64_t bytes, std::string_view name);
  /// The host can use the address as a pointer, as with managed memory. Throws EnvironmentError if it is taken.
  uint64_t allocate_for_host(uint64_t bytes, std::string_view name);
  void release(uint64_t address) noexcept;
  uint64_t live_bytes() const { return live_bytes_; }

  bool contains(uint64_t address) const;
  /// Throws KernelFault unless the range lies in one buffer.
  std::byte* locate(uint64_t address, uint64_t bytes) {
    const uint64_t region = address_map::region_of(address);
    const uint64_t index = region - address_map::kFirstBufferRegion;
    const uint64_t offset = address - address_map::base_of(region);
    if (index >= buffers_.size()) fail(address, bytes);
    if (const std::atomic_ref touched(buffers_[index].touched); !touched.load(std::memory_order_relaxed))
      touched = true;
    const std::span<std::byte> data = buffers_[index].data;
    if (offset > data.size() || bytes > data.size() - offset) fail(address, bytes);
    return data.data() + offset;
  }

  /// The size of all buffers that were located since the last call.
  int64_t take_touched_bytes();

  /// "'k'+128"
  std::string name_of(uint64_t address) const;

 private:
  struct Buffer {
    std::string name;
    std::span<std::byte> data;
    std::shared_ptr<void> owner;  ///< null once it is released
    bool touched = false;
  };

  uint64_t next_address() const { return address_map::base_of(address_map::kFirstBufferRegion + buffers_.size()); }
  uint64_t add(Buffer buffer);
  const Buffer* buffer_near(uint64_t address) const;
  [[noreturn]] void fail(uint64_t address, uint64_t bytes) const;

  std::vector<Buffer> buffers_;
  uint64_t live_bytes_ = 0;
};

}  // namespace fmha::sim
