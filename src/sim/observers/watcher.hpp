#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "sim/machine/events.hpp"

namespace fmha::sim {

struct Grid;

/// A caller's way to observe launches.
class Watcher {
 public:
  virtual ~Watcher() = default;

  /// For each cluster as it starts, from any thread. Null leaves that cluster unobserved.
  virtual std::unique_ptr<Observer> observe(const Grid& grid, uint64_t cluster_index) = 0;
  /// Hands each observer back once its cluster has ended: one at a time, in the order of the clusters, and up to the
  /// first that failed.
  virtual void collect(const Grid& grid, uint64_t cluster_index, std::unique_ptr<Observer> observer) = 0;
};

/// While this lives, the watcher is on the list.
class Watching {
 public:
  Watching(std::vector<Watcher*>& watchers, Watcher& watcher) : watchers_(watchers), watcher_(&watcher) {
    watchers_.push_back(watcher_);
  }
  Watching(const Watching&) = delete;
  Watching& operator=(const Watching&) = delete;
  ~Watching() { std::erase(watchers_, watcher_); }

 private:
  std::vector<Watcher*>& watchers_;
  Watcher* watcher_;
};

}  // namespace fmha::sim
