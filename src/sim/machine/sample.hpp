#pragma once

#include <atomic>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <map>
#include <span>
#include <vector>

namespace fmha::sim {

/// A run that is only for its time. Its MMAs compute zeros, and each of its clusters stands for `stride` of the grid.
class Sample {
 public:
  Sample(double cluster_stride, uint64_t resident_clusters, uint64_t first_cluster = 0)
      : stride(cluster_stride), slots(resident_clusters), first_cluster_(first_cluster) {}
  Sample(const Sample&) = delete;
  Sample& operator=(const Sample&) = delete;
  /// The cluster that would have set a counter back may not have run.
  ~Sample() {
    for (const auto& [memory, counter] : counters_)
      std::memcpy(memory, counter.original.data(), counter.original.size());
  }

  /// The `n`-th of the items that the sample takes: one from each run of `stride`. Steps of the golden ratio keep the
  /// choice from falling in with a period of the work.
  uint64_t pick(uint64_t n) const {
    constexpr double kGoldenRatio = 0.6180339887498949;
    if (stride == 1) return n;
    const auto run = static_cast<double>(n);
    const double first = std::ceil(run * stride), end = std::ceil((run + 1) * stride - 1e-6);
    return first_cluster_ + static_cast<uint64_t>(first + std::floor(std::fmod(run * kGoldenRatio, 1) * (end - first)));
  }

  /// Before an integer atomic, while its cluster has the turn. Returns how many the other clusters would have drawn by
  /// now, had they run: persistent CTAs take their work from such a counter.
  uint64_t note_draw(std::span<std::byte> memory) {
    const auto [counter, is_new] = counters_.try_emplace(memory.data());
    if (is_new) counter->second.original.assign(memory.begin(), memory.end());
    const uint64_t own = counter->second.draws++;
    return pick(own) - own;
  }

  const double stride;
  const uint64_t slots;
  std::atomic<bool> is_abandoned = false;

 private:
  struct Counter {
    std::vector<std::byte> original;
    uint64_t draws = 0;
  };

  uint64_t first_cluster_;
  std::map<std::byte*, Counter> counters_;
};

}  // namespace fmha::sim
