#pragma once

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "sim/launch/arena_pool.hpp"
#include "sim/launch/recorder.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {

/// About how much of the host's memory one running cluster of this launch takes.
int64_t cluster_bytes(const Grid& grid);

/// A cluster with its memory and its observers.
class ClusterRun {
 public:
  ClusterRun(const Grid& grid, uint64_t index, ClusterQueue& queue, GlobalFlags& flags, ArenaPool& pool);

  Cluster& cluster() { return cluster_; }
  const Tally& tally() const { return counters_.tally; }
  /// What it has done so far. It must not run on afterwards.
  ClusterResult take_result();

 private:
  struct Lease {
    explicit Lease(ArenaPool& from) : pool(from), memory(from.take()) {}
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() { pool.give_back(std::move(memory)); }

    ArenaPool& pool;
    HostBuffer memory;
  };

  std::vector<Observer*> observers_for(const Grid& grid, uint64_t index);

  Lease lease_;
  std::pmr::monotonic_buffer_resource arena_;
  TallyObserver counters_;
  SpanObserver trace_;
  std::vector<std::unique_ptr<Observer>> watched_;
  Cluster cluster_;
};

}  // namespace fmha::sim
