#include "sim/hazards/agent_counts.hpp"

#include "sim/numerics/vector_code.hpp"

namespace fmha::sim {

bool AgentCounts::covers(const AgentCounts& other) const {
  if (other.entries_.size() > entries_.size()) return false;
  for (size_t agent = 0; agent < other.entries_.size(); ++agent) {
    int behind = 0;
    for (size_t i = 0; i < Entry().size(); ++i) behind |= entries_[agent][i] < other.entries_[agent][i] ? 1 : 0;
    if (behind != 0) return false;
  }
  return true;
}

void AgentCounts::join(const AgentCounts& other) {
  if (other.entries_.size() > entries_.size()) entries_.resize(other.entries_.size());
  run_vectorised([&] {
    Entry* own = entries_.data();
    for (const Entry theirs : other.entries_) {
      for (size_t i = 0; i < theirs.size(); ++i) (*own)[i] = std::max((*own)[i], theirs[i]);
      ++own;
    }
  });
}

void AgentCounts::join_relaxed(const AgentCounts& other) {
  if (other.entries_.size() > entries_.size()) entries_.resize(other.entries_.size());
  run_vectorised([&] {
    Entry* own = entries_.data();
    for (Entry theirs : other.entries_) {
      theirs[index(Order::kCta)] = theirs[index(Order::kCluster)] = theirs[index(Order::kGpu)] = 0;
      for (size_t i = 0; i < theirs.size(); ++i) (*own)[i] = std::max((*own)[i], theirs[i]);
      ++own;
    }
  });
}

void AgentCounts::fence(Order order) {
  for (Entry& entry : entries_) entry[index(order)] = entry[index(Order::kExecuted)];
}

void AgentCounts::release(Scope scope, CtaAgents cta) {
  for (size_t agent = 0; agent < entries_.size(); ++agent) {
    Entry& entry = entries_[agent];
    const bool is_peers = agent < cta.cluster_end && (agent < cta.first || agent >= cta.end);
    const int32_t count = entry[index(is_peers ? Order::kCluster : Order::kExecuted)];
    for (size_t i = index(Order::kCta); i <= index(released_at(scope)); ++i) entry[i] = std::max(entry[i], count);
  }
}

}  // namespace fmha::sim
