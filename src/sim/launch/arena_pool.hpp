#pragma once

#include <cstdint>
#include <mutex>
#include <utility>
#include <vector>

#include "core/host_buffer.hpp"

namespace fmha::sim {

/// The memory that clusters are built in. It is used again, because fresh pages cost more than a short CTA does.
class ArenaPool {
 public:
  /// Between launches. Spare arenas of another size are freed.
  void set_arena_bytes(int64_t bytes) {
    if (std::exchange(arena_bytes_, bytes) != bytes) spare_.clear();
  }

  /// From any thread.
  HostBuffer take() {
    const std::scoped_lock lock(mutex_);
    if (spare_.empty()) return HostBuffer(arena_bytes_);
    HostBuffer arena = std::move(spare_.back());
    spare_.pop_back();
    return arena;
  }
  void give_back(HostBuffer arena) {
    const std::scoped_lock lock(mutex_);
    spare_.push_back(std::move(arena));
  }

 private:
  int64_t arena_bytes_ = 0;
  std::mutex mutex_;
  std::vector<HostBuffer> spare_;
};

}  // namespace fmha::sim
