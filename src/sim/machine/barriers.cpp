#include "sim/machine/barriers.hpp"

#include <algorithm>
#include <string>
#include <utility>

#include "core/text.hpp"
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
                      arrival.id, threads, arrivals_.back().actor.warp, threads_.value_or(block_threads))
        .involving(arrivals_.back().actor);
  if (warp.cluster.grid.options.check_hazards) check_arrival(warp, arrival);

  threads_ = arrival.threads;
  arrivals_.push_back({warp.actor(), warp.access().epoch, arrival.is_aligned});
  past_warps_ |= 1U << warp.index;
  yes_votes_ += std::popcount(arrival.votes);
  all_votes_ += std::popcount(warp.paths.live());
  clock_.join(warp.clock);
  warp.tick();
  const BarrierPhase phase{BarrierPhase::Kind::kNamed, cta.rank * kCount + arrival.id, generation_};
  warp.emit(BarrierSignalled{phase, cta.rank});
  if (arrival.waits) {
    warp.emit(BarrierAwaited{phase});
    waiters_.push_back({&warp, std::move(arrival.on_release)});
    warp.sleep_whole({generation_, [this, &cta, id = arrival.id] { return stall(cta, id); }});
  }
  release_if_complete(cta);
}

/// The barrier takes whichever warps come first. So an arrival that nothing holds back until the last phase is full
/// could have been counted in that phase, in the place of another.
void NamedBarrier::check_arrival(const Warp& warp, const Arrival& arrival) const {
  HazardLog& log = warp.cluster.log;
  const bool is_alone = arrival.threads == kWarpSize && last_arrivals_.size() == 1;
  const auto rival =
      std::ranges::find_if(last_arrivals_, [&](const Member& last) { return !warp.clock.covers(last.epoch); });
  if (rival != last_arrivals_.end() && !is_alone)
    log.report({HazardKind::kBarrierMisuse, Harm::kRootCause}, warp.actor(), rival->actor, [&] {
      return fmt::format(
          "warp {} arrives at barrier {} with nothing to order it after warp {}, which was counted in the phase "
          "before, "
          "so the wrong warps may release each other. Give each group of warps an id of its own, and count all its "
          "threads",
          warp.index, arrival.id, rival->actor.warp);
    });

  if (arrivals_.empty() || arrival.threads) return;
  const Member& first = arrivals_.front();
  if (first.actor.pc != warp.actor().pc && first.is_aligned && arrival.is_aligned)
    log.report({HazardKind::kBarrierMisuse, Harm::kDoubtful}, warp.actor(), first.actor, [&] {
      return fmt::format(
          "warps {} and {} meet at barrier {} from different instructions, but __syncthreads and bar.sync promise that "
          "the whole block executes the same one. Move it out of the branch, or use barrier.sync",
          warp.index, first.actor.warp, arrival.id);
    });
}

std::optional<std::string> NamedBarrier::state(const Cta& cta) const {
  if (past_warps_ == 0) return std::nullopt;
  if (arrivals_.empty()) return fmt::format("phase {}, at which no warp has arrived", generation_);
  std::vector<std::string> warps;
  for (const Member& member : arrivals_) warps.push_back(std::to_string(member.actor.warp));
  return fmt::format("phase {}, which has seen {} of {} threads, from warps {}", generation_,
                     arrivals_.size() * kWarpSize, expected_threads(cta), join(warps, ", "));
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
  std::swap(arrivals_, last_arrivals_);
  arrivals_.clear();
  waiters_.clear();
  yes_votes_ = all_votes_ = 0;
  clock_ = {};
}

Reach NamedBarrier::reach_of(const Warp& warp, uint32_t id) const {
  if (warp.exited()) return Reach::kNever;
  const Program& program = warp.cluster.grid.program;
  const auto is_this_barrier = [&](uint32_t pc) {
    const std::optional<Collective>& collective = program.instructions[pc].collective;
    return collective && collective->barrier_id && literal_at(program, pc, *collective->barrier_id).value_or(id) == id;
  };
  const Reach reach = reach_from(program, warp.paths.all().front().pc, is_this_barrier);
  return reach == Reach::kMaybe && (past_warps_ >> warp.index & 1) != 0 ? Reach::kAlways : reach;
}

/// A barrier with a count is to blame unless enough warps are on their way to it, and only held up elsewhere.
Stall NamedBarrier::stall(const Cta& cta, uint32_t id) const {
  std::string absent;
  size_t sure = arrivals_.size();
  size_t possible = sure;
  for (const Warp& warp : cta.warps) {
    if (std::ranges::any_of(arrivals_, [&](const Member& member) { return member.actor.warp == warp.index; })) continue;
    absent += fmt::format("{}{}{}", absent.empty() ? "; not there: warp " : ", ", warp.index,
                          warp.exited() ? " (exited)" : "");
    const Reach reach = reach_of(warp, id);
    sure += reach == Reach::kAlways ? 1 : 0;
    possible += reach != Reach::kNever ? 1 : 0;
  }
  const uint32_t expected = expected_threads(cta);
  Stall stall{fmt::format("on barrier {} for phase {}, which has seen {} of {} threads{}", id, generation_,
                          arrivals_.size() * kWarpSize, expected, absent)};
  if (!threads_ || sure * kWarpSize >= expected) return stall;
  stall.what += fmt::format(". Only {} threads are on their way to it: does it count a warp that never joins it?",
                            sure * kWarpSize);
  stall.blame = possible * kWarpSize < expected ? Stall::Blame::kWrongCount : Stall::Blame::kNobodyComing;
  return stall;
}

void ClusterBarrier::arrive(Warp& warp) {
  constexpr size_t kMaxOpenPhases = 64;
  Progress& progress = warp.cluster_progress;
  const size_t phase = progress.arrivals - generation_;
  const auto describe = [] { return "a second barrier.cluster.arrive, with no barrier.cluster.wait between"; };
  if (phase == kMaxOpenPhases) throw KernelFault(HazardKind::kBarrierMisuse, "{}", describe());
  if (progress.arrivals > progress.waits)
    warp.cluster.log.report({HazardKind::kBarrierMisuse, Harm::kTolerated}, warp.actor(), progress.last_arrival,
                            describe);
  if (phase == open_.size()) open_.push_back({live_, exited_});
  --open_[phase].pending;
  open_[phase].clock.join(warp.clock);
  warp.emit(BarrierSignalled{{BarrierPhase::Kind::kCluster, 0, progress.arrivals}, warp.cta.rank});
  ++progress.arrivals;
  progress.last_arrival = warp.actor();
  complete_due_phases();
  warp.tick();
}

bool ClusterBarrier::try_wait(Warp& warp) {
  Progress& progress = warp.cluster_progress;
  if (progress.waits == progress.arrivals)
    throw KernelFault(HazardKind::kBarrierMisuse, "barrier.cluster.wait, with no barrier.cluster.arrive before it");
  if (progress.waits >= generation_) {
    warp.sleep({generation_, [this] {
                  return Stall{fmt::format("on the cluster barrier for phase {}, which has seen {} of {} warps",
                                           generation_, live_ - open_.front().pending, live_)};
                }});
    return false;
  }
  warp.emit(BarrierAwaited{{BarrierPhase::Kind::kCluster, 0, progress.waits}});
  ++progress.waits;
  warp.wait_for(completed_);
  return true;
}

void ClusterBarrier::leave(const Warp& warp) {
  --live_;
  exited_.join(warp.clock);
  for (size_t phase = warp.cluster_progress.arrivals - generation_; phase < open_.size(); ++phase) {
    --open_[phase].pending;
    open_[phase].clock.join(warp.clock);
  }
  complete_due_phases();
}

void ClusterBarrier::complete_due_phases() {
  for (; !open_.empty() && open_.front().pending == 0; open_.pop_front()) {
    completed_.join(open_.front().clock);
    ++generation_;
  }
}

}  // namespace fmha::sim
