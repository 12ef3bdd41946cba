#pragma once

#include <algorithm>
#include <cstdint>

#include "sim/hazards/agent_counts.hpp"
#include "sim/hazards/cluster_counts.hpp"

namespace fmha::sim {

/// All that happens before some point of a run.
struct VectorClock {
  bool covers(Epoch epoch, Order order = Order::kExecuted) const { return own.covers(epoch, order); }
  void include(Epoch epoch) { own.include(epoch); }

  void join(const VectorClock& other) {
    own.join(other.own);
    join_rest(other);
  }
  void join_relaxed(const VectorClock& other) {
    own.join_relaxed(other.own);
    join_rest(other);
  }

  /// Whether they order the same accesses.
  bool is_like(const VectorClock& other) const {
    return own == other.own && seen == other.seen && acquired == other.acquired && proxied == other.proxied &&
           follows_earlier_launches == other.follows_earlier_launches;
  }

  AgentCounts own;                        ///< of this cluster
  ClusterCounts seen;                     ///< of others, learnt from strong reads of global memory
  ClusterCounts acquired;                 ///< the part of `seen` that an acquire at `.gpu` scope has followed
  ClusterCounts proxied;                  ///< the part that a `fence.proxy.async` has followed
  bool follows_earlier_launches = false;  ///< `griddepcontrol.wait`
  uint64_t time = 0;                      ///< logical, for the trace: the longest chain of work that leads here

 private:
  void join_rest(const VectorClock& other) {
    seen.join(other.seen);
    acquired.join(other.acquired);
    proxied.join(other.proxied);
    follows_earlier_launches |= other.follows_earlier_launches;
    time = std::max(time, other.time);
  }
};

}  // namespace fmha::sim
