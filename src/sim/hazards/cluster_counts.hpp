#pragma once

#include <cstdint>
#include <memory>

#include "sim/hazards/agent_counts.hpp"

namespace fmha::sim {

/// Clusters are numbered on through launches that overlap.
using ClusterId = uint64_t;

/// `AgentCounts` for some of a launch's clusters. It is a trie whose nodes never change, so copies share them: a
/// counter that N clusters pass costs N log N, where plain copies would cost N squared.
class ClusterCounts {
 public:
  /// Null if it has nothing of that cluster.
  const AgentCounts* find(ClusterId cluster) const;
  bool covers(ClusterId cluster, Epoch epoch, Order order = Order::kExecuted) const {
    const AgentCounts* counts = find(cluster);
    return counts != nullptr && counts->covers(epoch, order);
  }

  void join(const ClusterCounts& other) {
    if (other.root_ != nullptr && other.root_ != root_) root_ = joined(root_, other.root_);
  }
  void join(ClusterId cluster, const AgentCounts& counts);

  /// The same nodes, and so the same counts.
  bool operator==(const ClusterCounts&) const = default;

 private:
  struct Node;
  using Link = std::shared_ptr<const Node>;

  static Link joined(const Link& a, const Link& b);
  static Link path_to(ClusterId cluster, const AgentCounts& counts);

  Link root_;
};

}  // namespace fmha::sim
