#include "sim/machine/async_queue.hpp"

#include <algorithm>
#include <utility>

namespace fmha::sim {
namespace {

/// Beyond this the oldest work is carried out, so that a loop that never waits does not run out of memory.
constexpr size_t kLongestQueue = 4096;

}  // namespace

void AsyncQueue::push(Actor actor, uint64_t done_time, std::function<void()> work) {
  work_.push_back({actor, done_time, std::move(work)});
  ++pushed_;
  if (work_.size() <= kLongestQueue) return;
  work_.front().run();
  work_.pop_front();
}

void AsyncQueue::commit(LaneMask lanes) {
  groups_.push_back({pushed_, lanes});
  if (groups_.size() > kLongestQueue) groups_.pop_front();
}

void AsyncQueue::complete(Epoch epoch, VectorClock& clock) {
  while (pushed_ - work_.size() < epoch.count) {
    work_.front().run();
    clock.time = std::max(clock.time, work_.front().done_time);
    work_.pop_front();
  }
  clock.include(epoch);
}

Epoch AsyncQueue::retire_groups(LaneMask lanes, uint64_t pending) {
  uint64_t newer = 0;
  for (auto group = groups_.rbegin(); group != groups_.rend(); ++group) {
    if ((group->lanes & lanes) == 0 || newer++ < pending) continue;
    retired_ = group->last;
    groups_.erase(groups_.begin(), group.base());
    break;
  }
  return {agent_, retired_};
}

std::optional<Actor> AsyncQueue::unfinished() const {
  return work_.empty() ? std::nullopt : std::optional(work_.front().actor);
}

}  // namespace fmha::sim
