#include "sim/machine/barriers.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {

void NamedBarrier::arrive(Warp& warp, Arrival arrival) {
  const Cta& cta = warp.cta;
  const auto block_threads = static_cast<uint32_t>(cta.warps.size() * kWarpSize);
  const uint32_t threads = arrival.threads.value_or(block_threads);
  if (threads == 0 || threads % kWarpSize != 0)
    throw KernelFault(HazardKind::kBarrierMisuse, "barrier {} is given {} threads, which is not a multiple of {}",
                      arrival.id, threads, kWarpSize);
  if (!arrivals_.empty() && threads != threads_.value_or(block_threads))
    throw KernelFault(HazardKind::kBarrierMisuse, "barrier {} is given {} threads here, but warp {} gave it {}",
                      arrival.id, threads, arrivals_.back().warp, threads_.value_or(block_threads));

  threads_ = arrival.threads;
  arrivals_.push_back(warp.actor());
  yes_votes_ += std::popcount(arrival.votes);
  all_votes_ += std::popcount(warp.paths.live());
  clock_.join(warp.clock);
  warp.tick();
  if (arrival.waits) {
    waiters_.push_back({&warp, std::move(arrival.on_release)});
    warp.sleep_whole({generation_, [this, &cta, id = arrival.id] { return stall(cta, id); }});
  }
  release_if_complete(cta);
}

uint32_t NamedBarrier::expected_threads(const Cta& cta) const {
  return threads_.value_or(cta.live_warps() * kWarpSize);
}

void NamedBarrier::release_if_complete(const Cta& cta) {
  if (arrivals_.empty() || arrivals_.size() * kWarpSize < expected_threads(cta)) return;
  if (!threads_) clock_.join(cta.exit_clock());
  for (const Waiter& waiter : waiters_) {
    waiter.warp->wait_for(clock_);
    if (waiter.on_release) waiter.on_release(yes_votes_, all_votes_);
  }
  ++generation_;
  arrivals_.clear();
  waiters_.clear();
  yes_votes_ = all_votes_ = 0;
  clock_ = {};
}

Stall NamedBarrier::stall(const Cta& cta, uint32_t id) const {
  std::string absent;
  for (const Warp& warp : cta.warps)
    if (std::ranges::find(arrivals_, warp.index, &Actor::warp) == arrivals_.end())
      absent += fmt::format("{}{}{}", absent.empty() ? "; not there: warp " : ", ", warp.index,
                            warp.exited() ? " (exited)" : "");
  return {fmt::format("on barrier {} for phase {}, which has seen {} of {} threads{}", id, generation_,
                      arrivals_.size() * kWarpSize, expected_threads(cta), absent),
          threads_ ? Stall::Blame::kNobodyArrived : Stall::Blame::kBystander};
}

void ClusterBarrier::arrive(Warp& warp) {
  if (warp.cluster_arrival)
    throw KernelFault(HazardKind::kBarrierMisuse,
                      "a second barrier.cluster.arrive, with no barrier.cluster.wait between");
  warp.cluster_arrival = generation_;
  count_arrival(warp.clock);
  warp.tick();
}

bool ClusterBarrier::try_wait(Warp& warp) {
  if (!warp.cluster_arrival)
    throw KernelFault(HazardKind::kBarrierMisuse, "barrier.cluster.wait, with no barrier.cluster.arrive before it");
  if (warp.cluster_arrival == generation_) {
    warp.sleep({generation_, [this] {
                  return Stall{fmt::format("on the cluster barrier for phase {}, which has seen {} of {} warps",
                                           generation_, live_ - pending_, live_)};
                }});
    return false;
  }
  warp.cluster_arrival.reset();
  warp.wait_for(completed_);
  return true;
}

void ClusterBarrier::leave(const Warp& warp) {
  --live_;
  if (warp.cluster_arrival != generation_) count_arrival(warp.clock);
}

void ClusterBarrier::count_arrival(const VectorClock& after) {
  arriving_.join(after);
  if (--pending_ > 0) return;
  completed_ = arriving_;
  pending_ = live_;
  ++generation_;
}

}  // namespace fmha::sim
