#include "sim/machine/stalls.hpp"

#include <algorithm>
#include <string>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

/// Warps of one CTA that wait at one instruction for the same thing.
struct Waiters {
  Stall stall;
  Actor first;
  std::vector<int> warps;

  std::string sentence() const {
    std::string list;
    for (const int warp : warps) list += fmt::format("{}{}", list.empty() ? "" : ", ", warp);
    return warps.size() > 1 ? fmt::format("warps {} wait {}", list, stall.what)
                            : fmt::format("warp {} waits {}", list, stall.what);
  }
};

void add_waiter(std::vector<Waiters>& all, Stall stall, Actor actor) {
  auto same = std::ranges::find_if(all, [&](const Waiters& known) {
    return known.first.pc == actor.pc && known.first.cta_rank == actor.cta_rank && known.stall.what == stall.what;
  });
  if (same == all.end()) same = all.insert(all.end(), {std::move(stall), actor});
  if (same->warps.empty() || same->warps.back() != actor.warp) same->warps.push_back(actor.warp);
}

std::vector<Waiters> waiters_of(const Cluster& cluster) {
  std::vector<Waiters> all;
  for (const Cta& cta : cluster.ctas) {
    for (const Warp& warp : cta.warps) {
      for (const Path& path : warp.paths.all()) {
        if (!path.wait.is_over()) {
          add_waiter(all, path.wait.explain(), {path.wait.pc, cta.rank, warp.index});
        } else if (path.parked == Path::Parked::kAtCollective) {
          // Threads at a barrier are where they should be: the others left them.
          const bool at_barrier =
              cluster.grid.program.instructions[path.pc].collective->meeting != Meeting::kSameInstruction;
          const Stall stall{fmt::format("with lanes {:#010x} for the other threads of the warp", path.lanes),
                            at_barrier ? Stall::Blame::kBystander : Stall::Blame::kPartlyArrived};
          add_waiter(all, stall, {path.pc, cta.rank, warp.index});
        }
      }
    }
  }
  std::ranges::stable_sort(all, {}, [](const Waiters& waiters) { return waiters.stall.blame; });
  return all;
}

}  // namespace

std::vector<Hazard> describe_deadlock(const Cluster& cluster) {
  std::vector<Hazard> hazards;
  const std::vector<Waiters> all = waiters_of(cluster);
  for (const Waiters& waiters : all) {
    const Stall::Blame blame = waiters.stall.blame;
    hazards.push_back({.type = HazardKind::kDeadlock,
                       .message = waiters.sentence(),
                       .actor = waiters.first,
                       .other = waiters.stall.other,
                       .is_effect = blame > std::max(all.front().stall.blame, Stall::Blame::kPartlyArrived)});
  }
  return hazards;
}

Hazard describe_hang(const Cluster& cluster) {
  const Warp* busiest = &cluster.ctas.front().warps.front();
  for (const Cta& cta : cluster.ctas)
    for (const Warp& warp : cta.warps)
      if (!warp.exited() && (busiest->exited() || warp.steps > busiest->steps)) busiest = &warp;

  std::string message = fmt::format(
      "warp {} still runs here after {} steps of its block, the limit that --step-limit sets, in which it reached no "
      "new global memory",
      busiest->index, cluster.grid.options.step_limit);
  for (const Waiters& waiters : waiters_of(cluster)) message += "; " + waiters.sentence();
  return {HazardKind::kHang, message, busiest->actor()};
}

}  // namespace fmha::sim
