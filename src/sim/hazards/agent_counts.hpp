#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <vector>

namespace fmha::sim {

/// Something that accesses memory in an order of its own: a warp, a queue of asynchronous work, or the copies that
/// complete on one mbarrier. Each cluster numbers its own.
using Agent = uint16_t;

/// A stretch of one agent's work. Counts start at 1.
struct Epoch {
  Agent agent = 0;
  uint32_t count = 0;
};

/// The threads that a fence or a strong access reaches. `.sys` is as `.gpu` here.
enum class Scope : uint8_t { kCta, kCluster, kGpu };

/// What lies on the way from an access to a later point of a run.
enum class Order : uint8_t {
  kExecuted,  ///< any wait or signal, even a relaxed one
  kCta,       ///< a release at this scope, or a wider one
  kCluster,
  kGpu,
  kAllLanes,     ///< the lanes of the warp met before one of them signalled
  kSharedProxy,  ///< `fence.proxy.async` on this state space
  kGlobalProxy,
  kTensorMap,  ///< `fence.proxy.tensormap::generic.release`
};

constexpr Order released_at(Scope scope) { return static_cast<Order>(static_cast<int>(scope) + 1); }

/// The agents that are the warps of one CTA, among those of all its cluster's CTAs.
struct CtaAgents {
  Agent first = 0;
  Agent end = 0;
  Agent cluster_end = 0;
};

/// For each agent of one cluster and each `Order`, how much of the agent's work lies that way before some point.
class AgentCounts {
 public:
  bool covers(Epoch epoch, Order order = Order::kExecuted) const {
    return epoch.agent < entries_.size() ? entries_[epoch.agent][index(order)] >= static_cast<int32_t>(epoch.count)
                                         : epoch.count == 0;
  }
  bool covers(const AgentCounts& other) const;

  void include(Epoch epoch, Order order = Order::kExecuted) {
    if (epoch.agent >= entries_.size()) entries_.resize(epoch.agent + size_t{1});
    int32_t& count = entries_[epoch.agent][index(order)];
    count = std::max(count, static_cast<int32_t>(epoch.count));
  }
  void join(const AgentCounts& other);
  /// All but the releases, which a relaxed read does not take.
  void join_relaxed(const AgentCounts& other);

  /// Puts a fence of this kind after all that was executed.
  void fence(Order order);
  /// A release passes on the work of its own CTA, and what other CTAs have released to that.
  void release(Scope scope, CtaAgents cta);

  bool operator==(const AgentCounts& other) const {
    return bytes() == other.bytes() && std::memcmp(entries_.data(), other.entries_.data(), bytes()) == 0;
  }
  size_t bytes() const { return entries_.size() * sizeof(Entry); }

 private:
  using Entry = std::array<int32_t, 8>;  ///< signed, for which SSE2 has a comparison

  static constexpr size_t index(Order order) { return static_cast<size_t>(order); }

  std::vector<Entry> entries_;
};

}  // namespace fmha::sim
