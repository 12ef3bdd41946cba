#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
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
  /// The bytes of some buffers, by their addresses.
  using Contents = std::map<uint64_t, std::vector<std::byte>>;

  /// `is_padded_on_card`: a card would have mapped memory after it, where the simulator has none.
  uint64_t allocate(uint64_t bytes, std::string_view name, bool is_padded_on_card = false);
  /// The host can use the address as a pointer, as with managed memory.
  uint64_t allocate_for_host(uint64_t bytes, std::string_view name);
  /// Makes a buffer of memory that the host owns, at the same address. Throws InputError if it overlaps another.
  uint64_t map_host(std::span<std::byte> range, std::string_view name);
  void release(uint64_t address) noexcept;
  void leave_large_buffers_blank() { leaves_blank_ = true; }
  uint64_t live_bytes() const { return live_bytes_; }

  bool contains(uint64_t address) const { return bytes_from(address) > 0; }
  /// Up to the end of the buffer that holds the address; 0 if none does.
  uint64_t bytes_from(uint64_t address) const;
  bool is_padded_on_card(uint64_t address) const;
  /// The address of the buffer that this one lies in or strays from, which may have been released.
  std::optional<uint64_t> start_near(uint64_t address) const;

  /// Throws KernelFault unless the range lies in one buffer.
  std::byte* locate(uint64_t address, uint64_t bytes) {
    const uint64_t index = address_map::region_of(address) - address_map::kFirstBufferRegion;
    if (index < buffers_.size()) [[likely]]
      if (std::byte* data = reach(buffers_[index], address, bytes)) return data;
    return locate_on_host(address, bytes);
  }

  /// The size of all buffers that were located since the last call.
  int64_t take_touched_bytes();

  /// Until `take_originals`, a buffer's bytes are kept when it is first located, so that a launch can be undone.
  void keep_originals();
  Contents take_originals();

  /// "'k'+128"
  std::string name_of(uint64_t address) const;

 private:
  struct Buffer {
    uint64_t address = 0;
    std::span<std::byte> data;
    bool touched = false;
    bool is_released = false;
    bool is_padded_on_card = false;
    std::string name;
    std::shared_ptr<void> owner;  ///< null for the host's own memory
  };

  /// Null unless the range lies in the buffer.
  std::byte* reach(Buffer& buffer, uint64_t address, uint64_t bytes) {
    const uint64_t offset = address - buffer.address;
    if (offset > buffer.data.size() || bytes > buffer.data.size() - offset) return nullptr;
    if (!std::atomic_ref(buffer.touched).load(std::memory_order_acquire)) touch(buffer);
    return buffer.data.data() + offset;
  }
  void touch(Buffer& buffer);
  std::byte* locate_on_host(uint64_t address, uint64_t bytes);
  size_t free_index();
  const Buffer* buffer_near(uint64_t address) const;
  Buffer* buffer_near(uint64_t address);

  std::vector<Buffer> buffers_;                 ///< by region
  std::map<uint64_t, Buffer> buffers_of_host_;  ///< by address
  std::deque<size_t> released_;                 ///< indices of `buffers_`, oldest first
  uint64_t live_bytes_ = 0;
  bool leaves_blank_ = false;

  std::mutex touch_mutex_;
  std::vector<uint64_t> touched_;
  std::optional<Contents> originals_;
};

}  // namespace fmha::sim
