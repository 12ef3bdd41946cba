#pragma once

#include <cstdint>
#include <memory>

#include "sim/machine/events.hpp"

namespace fmha::sim {

struct Grid;

/// A caller's way to observe launches. `Watching` attaches one to a device.
class Watcher {
 public:
  virtual ~Watcher() = default;

  /// For each cluster as it starts, from any thread. Null leaves that cluster unobserved.
  virtual std::unique_ptr<Observer> observe(const Grid& grid, uint64_t cluster_index) = 0;
  /// Hands each observer back once its cluster has ended: one at a time, in the order of the clusters, and up to the
  /// first that failed.
  virtual void collect(const Grid& grid, uint64_t cluster_index, std::unique_ptr<Observer> observer) = 0;
};

}  // namespace fmha::sim
