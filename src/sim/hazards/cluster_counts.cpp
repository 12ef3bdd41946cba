#include "sim/hazards/cluster_counts.hpp"

#include <array>
#include <utility>

namespace fmha::sim {
namespace {

constexpr size_t kFanOut = 8;

using SharedCounts = std::shared_ptr<const AgentCounts>;

SharedCounts later_of(const SharedCounts& a, const SharedCounts& b) {
  if (a == b || b == nullptr) return a;
  if (a == nullptr || b->covers(*a)) return b;
  if (a->covers(*b)) return a;
  const auto both = std::make_shared<AgentCounts>(*a);
  both->join(*b);
  return both;
}

}  // namespace

/// Cluster 0 is here. Cluster n is cluster (n - 1) / kFanOut of child (n - 1) % kFanOut.
struct ClusterCounts::Node {
  SharedCounts counts;
  std::array<Link, kFanOut> children;

  bool operator==(const Node&) const = default;
};

const AgentCounts* ClusterCounts::find(ClusterId cluster) const {
  const Node* node = root_.get();
  for (; node != nullptr && cluster > 0; cluster = (cluster - 1) / kFanOut)
    node = node->children[(cluster - 1) % kFanOut].get();
  return node != nullptr ? node->counts.get() : nullptr;
}

void ClusterCounts::join(ClusterId cluster, const AgentCounts& counts) {
  root_ = joined(root_, path_to(cluster, counts));
}

ClusterCounts::Link ClusterCounts::path_to(ClusterId cluster, const AgentCounts& counts) {
  Node node;
  if (cluster == 0)
    node.counts = std::make_shared<const AgentCounts>(counts);
  else
    node.children[(cluster - 1) % kFanOut] = path_to((cluster - 1) / kFanOut, counts);
  return std::make_shared<const Node>(std::move(node));
}

ClusterCounts::Link ClusterCounts::joined(const Link& a, const Link& b) {
  if (a == b || b == nullptr) return a;
  if (a == nullptr) return b;
  Node node{later_of(a->counts, b->counts)};
  for (size_t i = 0; i < kFanOut; ++i) node.children[i] = joined(a->children[i], b->children[i]);
  return node == *b ? b : node == *a ? a : std::make_shared<const Node>(std::move(node));
}

}  // namespace fmha::sim
