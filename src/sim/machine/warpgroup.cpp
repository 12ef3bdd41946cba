#include "sim/machine/warpgroup.hpp"

#include <algorithm>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

/// Older groups are forgotten, so that a loop that never waits ends at the step limit and not out of memory.
constexpr size_t kMaxGroups = 4096;

}  // namespace

Epoch Warpgroup::issue(Warp& warp, uint64_t ticks) {
  Member& member = members_[warp.index % kWarps];
  const uint64_t start = std::max(member.done_time, warp.clock.time);
  member.done_time = start + ticks;
  warp.emit(MmaStarted{{start, member.done_time}});
  return {agent_, ++member.issued};
}

void Warpgroup::commit(Warp& warp) {
  Member& member = members_[warp.index % kWarps];
  member.groups.push_back(member.issued);
  if (member.groups.size() > kMaxGroups) member.groups.pop_front();
  if (group_clocks_.size() > kMaxGroups) group_clocks_.erase(group_clocks_.begin());
  if (member.committed == member.issued) return;

  member.committed = member.issued;
  member.fenced = false;
  VectorClock& clock = group_clocks_[member.issued];
  clock.join(warp.clock);
  clock.time = std::max(clock.time, member.done_time);
  warp.tick();
  ++commits_;
}

bool Warpgroup::try_wait(Warp& warp, uint64_t pending) {
  Member& member = members_[warp.index % kWarps];
  if (member.groups.size() <= pending) return true;
  const uint32_t last = member.groups[member.groups.size() - pending - 1];

  const Member& slowest = *std::ranges::min_element(members_, {}, &Member::committed);
  if (slowest.committed < last) {
    const auto absent = warp.index / kWarps * kWarps + (&slowest - members_.data());
    warp.sleep({commits_, [absent] {
                  return Stall{fmt::format("for a wgmma that warp {} of its warpgroup has not issued", absent)};
                }});
    return false;
  }

  if (last > member.retired) {
    group_clocks_[last].include({agent_, last});
    warp.wait_for(group_clocks_[last]);
    warp.shadow.retire(member.retired = last);
    const uint32_t retired_by_all = std::ranges::min_element(members_, {}, &Member::retired)->retired;
    group_clocks_.erase(group_clocks_.begin(), group_clocks_.upper_bound(retired_by_all));
  }
  member.groups.erase(member.groups.begin(), member.groups.end() - static_cast<ptrdiff_t>(pending));
  return true;
}

Warpgroup::CommonOperand& Warpgroup::common_operand(uint32_t sequence) {
  std::unique_ptr<CommonOperand>& slot = common_operands_[sequence % common_operands_.size()];
  if (slot == nullptr) slot = std::make_unique_for_overwrite<CommonOperand>();
  return *slot;
}

void Warpgroup::fence(const Warp& warp) { members_[warp.index % kWarps].fenced = true; }

bool Warpgroup::fenced_since_commit(const Warp& warp) const { return members_[warp.index % kWarps].fenced; }

}  // namespace fmha::sim
