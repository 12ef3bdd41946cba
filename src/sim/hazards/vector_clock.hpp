#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace fmha::sim {

/// Something that accesses memory in an order of its own: a warp, a queue of asynchronous work, or the copies that
/// complete on one mbarrier.
using Agent = uint16_t;

/// A stretch of one agent's work. Counts start at 1.
struct Epoch {
  Agent agent = 0;
  uint32_t count = 0;
};

/// For each agent, how much of its work happens before some point of a run.
class VectorClock {
 public:
  bool covers(Epoch epoch) const { return entry(epoch.agent).ordered >= epoch.count; }
  /// Whether a proxy fence lies on the way from `epoch` to this point.
  bool covers_through_proxy_fence(Epoch epoch) const { return entry(epoch.agent).fenced >= epoch.count; }

  void include(Epoch epoch) {
    if (epoch.agent >= entries_.size()) entries_.resize(epoch.agent + size_t{1});
    entries_[epoch.agent].ordered = std::max(entries_[epoch.agent].ordered, epoch.count);
  }

  void join(const VectorClock& other) {
    if (other.entries_.size() > entries_.size()) entries_.resize(other.entries_.size());
    for (size_t i = 0; i < other.entries_.size(); ++i) {
      entries_[i].ordered = std::max(entries_[i].ordered, other.entries_[i].ordered);
      entries_[i].fenced = std::max(entries_[i].fenced, other.entries_[i].fenced);
    }
    time = std::max(time, other.time);
  }

  void fence_proxy() {
    for (Entry& each : entries_) each.fenced = each.ordered;
  }

  /// Logical time, for the trace: the longest chain of work that leads here.
  uint64_t time = 0;

 private:
  struct Entry {
    uint32_t ordered = 0;
    uint32_t fenced = 0;
  };

  Entry entry(Agent agent) const { return agent < entries_.size() ? entries_[agent] : Entry{}; }

  std::vector<Entry> entries_;
};

}  // namespace fmha::sim
