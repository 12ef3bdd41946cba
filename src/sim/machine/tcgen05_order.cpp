#include "sim/machine/tcgen05_order.hpp"

#include <algorithm>
#include <utility>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {

Tcgen05Order::Tcgen05Order(Warp& warp) : warp_(warp), strict_(warp.cluster.grid.options.strict) {
  for (Epoch& last : issued_) last.agent = warp.cluster.new_agent();
}

Epoch Tcgen05Order::issue(Stream stream) {
  ++issued_[stream].count;
  if (!strict_ && (stream == kLoads || stream == kStores)) warp_.clock.include(issued_[stream]);
  return issued_[stream];
}

VectorClock Tcgen05Order::view(std::initializer_list<Stream> pipelined) const {
  VectorClock clock = strict_ ? fenced_ : warp_.clock;
  clock.join(waited_);
  for (const Stream stream : pipelined) clock.include(issued_[stream]);
  return clock;
}

void Tcgen05Order::check_pipelined(const Accumulator& accumulator, Epoch epoch) {
  if (!strict_) return;
  std::erase_if(accumulators_, [&](const InFlight& earlier) {
    return fenced_.covers(earlier.epoch) || earlier.accumulator == accumulator;
  });
  const TmemAddress own = TmemAddress::of(accumulator.address);
  for (const InFlight& earlier : accumulators_) {
    const TmemAddress other = TmemAddress::of(earlier.accumulator.address);
    const bool interleaved = own.lane != other.lane && accumulator.m == earlier.accumulator.m;
    if (interleaved || own.column >= other.column + earlier.accumulator.columns ||
        other.column >= own.column + accumulator.columns)
      continue;
    warp_.cluster.log.report(HazardKind::kRace, warp_.actor(), earlier.actor, [&] {
      return fmt::format(
          "this MMA's {} columns from {} overlap the {} from {} of another in flight; only MMAs on one accumulator "
          "keep their order",
          accumulator.columns, own.column, earlier.accumulator.columns, other.column);
    });
  }
  accumulators_.push_back({accumulator, epoch, warp_.actor()});
}

void Tcgen05Order::occupy(uint64_t ticks) {
  const uint64_t start = std::max(done_time_, warp_.clock.time);
  done_time_ = start + ticks;
  warp_.emit(MmaStarted{{start, done_time_}});
}

void Tcgen05Order::wait(Stream stream) { waited_.include(issued_[stream]); }

void Tcgen05Order::fence_before_sync() { warp_.clock.join(waited_); }

void Tcgen05Order::fence_after_sync() { fenced_ = warp_.clock; }

void Tcgen05Order::commit(std::function<void(const VectorClock&, Epoch)> signal) {
  fence_before_sync();
  warp_.signal();
  warp_.release(Scope::kCta);
  warp_.lane_shadow.signal(warp_.active());
  VectorClock done = warp_.clock;
  warp_.tick();
  done.include(issued_[kMmas]);
  done.include(issued_[kCopies]);
  done.time = std::max(done.time, done_time_);
  commits_.emplace_back(
      [signal = std::move(signal), done = std::move(done), last = issued_[kMmas]] { signal(done, last); });
  warp_.cluster.defer(warp_.actor(), [this] {
    commits_.front()();
    commits_.pop_front();
  });
}

}  // namespace fmha::sim
