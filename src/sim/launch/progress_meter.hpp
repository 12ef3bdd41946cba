#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>

#include "sim/machine/grid.hpp"

namespace fmha::sim {

/// Adds up what a launch has done, from any thread, and tells `SimOptions::progress` now and then.
class ProgressMeter {
 public:
  explicit ProgressMeter(const Grid& grid) : grid_(grid), progress_{.ctas = volume(grid.shape.grid)} {}

  void add(uint64_t finished_clusters, int64_t mma_flops) {
    if (!grid_.options.progress) return;
    const std::scoped_lock lock(mutex_);
    progress_.finished_ctas += finished_clusters * volume(grid_.shape.cluster);
    progress_.mma_flops += mma_flops;
    if (Clock::now() < next_report_ && progress_.finished_ctas < progress_.ctas) return;
    next_report_ = Clock::now() + kInterval;
    grid_.options.progress(progress_);
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr std::chrono::milliseconds kInterval{200};

  const Grid& grid_;
  std::mutex mutex_;
  SimProgress progress_;
  Clock::time_point next_report_ = Clock::now() + kInterval;
};

}  // namespace fmha::sim
