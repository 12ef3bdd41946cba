#include "sim/launch/global_rules.hpp"

#include <algorithm>
#include "sim/machine/lookahead.hpp"

namespace fmha::sim {
namespace {

Violation race(bool is_real, std::string_view why) {
  return {{HazardKind::kRace, is_real ? Harm::kReal : Harm::kTolerated}, why};
}

Violation missing_proxy_fence(bool is_real, std::string_view why) {
  return {{HazardKind::kMissingProxyFence, is_real ? Harm::kReal : Harm::kTolerated}, why};
}

/// Such an atomic has reached memory by the time its thread goes on. Any other may still be on its way.
bool returns_value(const PastAccess& access) {
  if (access.via != Via::kAtomic) return false;
  const auto [known, is_new] = access.launch->result_is_used.try_emplace(access.actor.pc);
  if (is_new) known->second = is_result_used(access.launch->grid.program, access.actor.pc);
  return known->second;
}

bool covers(const PastAccess& earlier, const PastAccess& at, const VectorClock& after, Order order) {
  const auto has = [&](Epoch epoch) {
    return earlier.cluster == at.cluster ? after.covers(epoch, order)
                                         : after.seen.covers(earlier.cluster, epoch, order);
  };
  return has(earlier.epoch) || (earlier.or_epoch.count != 0 && has(earlier.or_epoch));
}

class AccessPair {
 public:
  AccessPair(PastAccess& earlier, const PastAccess& later, const AccessLog::Entry& clocks, Staleness stale)
      : earlier_(earlier),
        later_(later),
        after_(*clocks.after),
        narrower_(clocks.narrower.get()),
        stale_(stale),
        distance_(earlier.cluster != later.cluster                 ? Scope::kGpu
                  : earlier.actor.cta_rank != later.actor.cta_rank ? Scope::kCluster
                                                                   : Scope::kCta),
        is_same_warp_(distance_ == Scope::kCta && earlier.actor.warp == later.actor.warp) {}

  std::optional<Violation> judge() {
    const bool is_same_launch = earlier_.launch == later_.launch;
    if (!is_same_launch && (earlier_.launch->is_complete || after_.follows_earlier_launches)) return std::nullopt;
    const bool both_strong = earlier_.is_strong() && later_.is_strong();
    if (both_strong && std::min(earlier_.scope, later_.scope) >= distance_) return judge_strong();
    if (!has(Order::kExecuted)) return is_same_launch ? unordered(both_strong) : before_dependency_wait();
    if (later_.via == Via::kTensorMap) return judge_tensor_map();
    if (auto violation = judge_fences()) return violation;
    if (later_.via == Via::kReadOnly)
      return race(false,
                  "with ld.global.nc, which is only for data that no running kernel writes. Take const or "
                  "__restrict__ off the pointer, or do not use __ldg");
    return judge_proxy();
  }

 private:
  bool has(Order order) const { return covers(earlier_, later_, after_, order); }

  /// Reads of a cluster's CTAs are over once they have released anything.
  bool is_released() const {
    return has(!earlier_.is_write && distance_ == Scope::kCluster ? Order::kCta : released_at(distance_));
  }

  /// The write must be of the kind that corrects a stale guess. A load that meets a sum or a store takes data.
  bool is_guess_and_its_atomic() const {
    const PastAccess& reader = earlier_.is_write ? later_ : earlier_;
    const PastAccess& writer = earlier_.is_write ? earlier_ : later_;
    return !reader.is_write && writer.via == Via::kAtomic &&
           is_conditional_atomic(writer.launch->grid.program, writer.actor.pc) &&
           is_guess_for_atomic(reader.launch->grid.program, reader.actor.pc);
  }

  Violation unordered(bool both_strong) const {
    if (both_strong)  // atomics of any scope meet in L2, but a load of a narrow scope may stay in L1 for ever
      return race(earlier_.via != Via::kAtomic || later_.via != Via::kAtomic,
                  "and the scope of one of them does not reach the other block. Use .gpu");
    if (earlier_.via == Via::kTensorMap)
      return race(true,
                  "as a tensor map, and nothing waits for that copy first. Wait on its mbarrier, or use "
                  "cp.async.bulk.commit_group and wait_group.read in the thread that issued it");
    if (earlier_.is_bulk() && earlier_.is_write)
      return race(!is_same_warp_ || !later_.is_bulk(),
                  "and nothing orders this after the end of that store. Only cp.async.bulk.wait_group without .read "
                  "waits for its writes, and other threads then need a barrier, or a release and an acquire");
    if (is_guess_and_its_atomic())
      return race(false, "and the plain load looks like a first guess for an atomic. If so, make it volatile");
    return Violation{HazardKind::kRace,
                     distance_ == Scope::kGpu
                         ? "and nothing orders the two. The first block must bring all its warps to a barrier, fence "
                           "and then signal with an atomic; the second must see that signal before any warp goes on"
                         : "and no wait or barrier orders the two",
                     true};
  }

  /// A launch cannot start until every CTA of the one before has triggered it or exited.
  Violation before_dependency_wait() const {
    const AgentCounts* at_trigger = earlier_.launch->at_triggers.find(earlier_.cluster);
    const Order needed = earlier_.is_write ? Order::kGpu : Order::kExecuted;
    return race(at_trigger != nullptr && !at_trigger->covers(earlier_.epoch, needed),
                "and no griddepcontrol.wait comes before this. With programmatic dependent launch, that kernel may "
                "still be running");
  }

  Violation missing_release(bool is_real) const {
    if (distance_ == Scope::kCta)
      return race(false, "and only a relaxed signal orders the two. Put a fence before the signal and after the wait");
    return race(is_real, distance_ == Scope::kGpu
                             ? "and no fence at .gpu scope lies between that and its block's signal, which may so "
                               "overtake it. Put __threadfence() before the signal, or make the signal .release.gpu"
                             : "and no release and acquire at .cluster scope lie between. Use barrier.cluster without "
                               ".relaxed, or a fence at that scope");
  }

  /// Two strong accesses are no data race. But a load that is not tested, as a poll would be, takes data, and data
  /// needs its fence even if it is volatile.
  std::optional<Violation> judge_strong() {
    const PastAccess& reader = earlier_.is_write ? later_ : earlier_;
    if (reader.is_write || is_polling(reader.launch->grid.program, reader.actor.pc)) {
      if (earlier_.is_write && (!later_.is_write || returns_value(later_))) earlier_.is_observed = true;
      return std::nullopt;
    }
    if (is_same_warp_ || earlier_.is_observed || is_guess_and_its_atomic()) return std::nullopt;
    if (!covers(earlier_, later_, narrower_ != nullptr ? *narrower_ : after_, Order::kExecuted)) {
      if (earlier_.launch != later_.launch) return before_dependency_wait();
      return Violation{{HazardKind::kRace, Harm::kDoubtful},
                       "and nothing orders the two. Both are volatile or atomic, but the load may see the old value or "
                       "the new, and it is not tested as a flag would be",
                       true};
    }
    if (!earlier_.is_write || is_released()) return std::nullopt;
    return missing_release(!earlier_.is_async && !returns_value(earlier_));
  }

  std::optional<Violation> judge_fences() const {
    const bool is_same_agent = distance_ == Scope::kCta && earlier_.epoch.agent == later_.epoch.agent;
    if (is_same_agent || earlier_.is_observed) return std::nullopt;
    if (earlier_.is_wide && !has(Order::kAllLanes))
      return race(false, "and only some lanes of that warp signal, with no __syncwarp() since the others wrote");
    if (!later_.is_strong() && narrower_ != nullptr && later_.via != Via::kTensorMap &&
        !covers(earlier_, later_, *narrower_, Order::kExecuted))
      return race(false, "and only some lanes of this warp have waited for that, with no __syncwarp() since");
    if (is_same_warp_ || (earlier_.is_async && !earlier_.is_write)) return std::nullopt;

    if (!is_released()) return missing_release(earlier_.is_write && !earlier_.is_async && !returns_value(earlier_));
    if (distance_ < Scope::kGpu || after_.acquired.covers(earlier_.cluster, earlier_.epoch, Order::kGpu))
      return std::nullopt;
    // All that an acquire does on a card is to drop old lines from L1.
    const bool reads_l1 = !later_.is_write && (later_.via == Via::kL1 || later_.via == Via::kReadOnly);
    return race(reads_l1 && stale_.in_l1,
                "and no fence at .gpu scope lies between the read of that block's signal and this. Put "
                "__threadfence() after the wait, or make the wait .acquire.gpu");
  }

  /// What a thread has released to the whole GPU is in L2, where TMA finds it.
  std::optional<Violation> judge_proxy() const {
    if (!later_.is_bulk() || earlier_.is_bulk() || !earlier_.is_write) return std::nullopt;
    if (has(Order::kGlobalProxy) || after_.proxied.covers(earlier_.cluster, earlier_.epoch)) return std::nullopt;
    return missing_proxy_fence(!has(Order::kGpu),
                               "and no fence.proxy.async for global memory lies between that store and this copy");
  }

  /// TMA keeps the maps that it has used in a cache.
  std::optional<Violation> judge_tensor_map() const {
    const bool is_real = stale_.in_map_cache || !has(Order::kGpu);
    if (!has(Order::kTensorMap))
      return missing_proxy_fence(is_real,
                                 "and no fence.proxy.tensormap::generic.release follows that edit. Add one, or "
                                 "publish the map with tensormap.cp_fenceproxy");
    if (narrower_ == nullptr || !covers(earlier_, later_, *narrower_, Order::kTensorMap))
      return missing_proxy_fence(stale_.in_map_cache,
                                 "and this block has no fence.proxy.tensormap::generic.acquire on the map between that "
                                 "edit and this copy, so TMA may use an older map from its cache");
    return is_released() ? std::nullopt : std::optional(missing_release(true));
  }

  PastAccess& earlier_;
  const PastAccess& later_;
  const VectorClock& after_;
  const VectorClock* narrower_;
  Staleness stale_;
  Scope distance_;
  bool is_same_warp_;
};

}  // namespace

bool is_executed_before(const PastAccess& earlier, const PastAccess& at, const VectorClock& after) {
  const bool has_ended = earlier.launch != at.launch && (earlier.launch->is_complete || after.follows_earlier_launches);
  return has_ended || covers(earlier, at, after, Order::kExecuted);
}

std::optional<Violation> judge(PastAccess& earlier, const PastAccess& later, const AccessLog::Entry& clocks,
                               Staleness stale) {
  return AccessPair(earlier, later, clocks, stale).judge();
}

}  // namespace fmha::sim
