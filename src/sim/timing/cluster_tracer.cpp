#include "sim/timing/cluster_tracer.hpp"

#include <algorithm>
#include <bit>
#include <utility>

#include "core/math.hpp"
#include "sim/isa/bulk_copy.hpp"
#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

using TimedEvent = prediction::Event;
using Role = TimedCode::Role;

uint16_t narrowed(uint64_t value) { return static_cast<uint16_t>(std::min<uint64_t>(value, 0xffff)); }
uint16_t rank_bit(uint32_t rank) { return static_cast<uint16_t>(1U << rank); }

TimedEvent::Via via_of(const BarrierPhase& phase) {
  if (phase.kind == BarrierPhase::Kind::kMbarrier) return TimedEvent::Via::kMbarrier;
  return phase.kind == BarrierPhase::Kind::kNamed ? TimedEvent::Via::kCtaBarrier : TimedEvent::Via::kClusterBarrier;
}

}  // namespace

ClusterTracer::ClusterTracer(const Grid& grid, const TimedCode& code, SharedTrace& shared)
    : grid_(grid), code_(code), shared_(shared), warps_in_cta_(ceil_div(volume(grid.shape.block), kWarpSize)) {
  constexpr int64_t kWorkOfWarp = 100;
  warps.resize(warps_in_cta_ * volume(grid.shape.cluster));
  work_ = kWorkOfWarp * std::ssize(warps);
  if (shared.undo != nullptr) undo_.emplace(*shared.undo);
}

ClusterTracer::WarpTrace& ClusterTracer::enter(const Warp& warp) {
  const Actor actor = warp.actor();
  WarpTrace& trace = warps[actor.cta_rank * warps_in_cta_ + actor.warp];
  if (std::exchange(trace.pc_in_hand, actor.pc) == actor.pc) return trace;
  trace.has_events = false;
  if (const TimedCode::Note& note = code_.notes[actor.pc]; note.leads_block) trace.path.push_back(note.pc);
  return trace;
}

void ClusterTracer::add(const Warp& warp, TimedEvent event) {
  WarpTrace& trace = enter(warp);
  event.continues = std::exchange(trace.has_events, true);
  event.position = static_cast<uint32_t>(trace.path.size() - 1);
  event.pc = code_.notes[warp.actor().pc].pc;
  trace.events.push_back(event);
}

Role ClusterTracer::role_of(const Warp& warp) const { return code_.notes[warp.actor().pc].role; }

void ClusterTracer::on(const Warp& warp, InstructionRetired) {
  constexpr int64_t kWorkBetweenFlushes = 1 << 14;
  WarpTrace& trace = enter(warp);
  trace.pc_in_hand = kNoPc;
  ++trace.since_atomic;
  if (++work_ >= kWorkBetweenFlushes) flush_work();
}

void ClusterTracer::flush_work() {
  if ((shared_.work += std::exchange(work_, 0)) > shared_.max_work && grid_.sample != nullptr)
    grid_.sample->is_abandoned = true;
}

void ClusterTracer::on(const Warp& warp, MemoryRead read) {
  const Role role = role_of(warp);
  const auto bytes = static_cast<uint32_t>(read.bytes);
  if ((role == Role::kL1Copy || role == Role::kL2Copy) && bytes > 0) addresses_.push_back(read.global_address);
  if (role != Role::kTmem) return;
  if (read.memory == Memory::kTmem)
    add(warp, {.kind = TimedEvent::Kind::kTmemLoad, .bytes = bytes});
  else if (warp.instruction().mnemonic.starts_with("tcgen05.cp") && !enter(warp).has_events)
    add(warp, {.kind = TimedEvent::Kind::kTmemMma, .ranks = rank_bit(warp.cta.rank), .bytes = bytes});
}

void ClusterTracer::on(const Warp& warp, MemoryWrite write) {
  if (write.memory == Memory::kTmem)
    add(warp, {.kind = TimedEvent::Kind::kTmemStore, .bytes = static_cast<uint32_t>(write.bytes)});
  else if (write.memory == Memory::kShared && role_of(warp) == Role::kAsync)
    shared_bytes_ += write.bytes;
}

void ClusterTracer::on(const Warp&, GlobalStoring store) {
  if (undo_) undo_->keep(store.address);
}

int ClusterTracer::count_wavefronts(const Warp& warp, const LaneAccess& lanes) {
  const Wavefronts wavefronts = wavefronts_of(lanes);
  prediction::BankUse& use = banks[warp.actor().pc];
  use.wavefronts += wavefronts.count;
  use.fewest += wavefronts.fewest;
  return wavefronts.count;
}

void ClusterTracer::on(const Warp& warp, LanesAccessed access) {
  const LaneAccess& lanes = access.lanes;
  work_ += std::popcount(lanes.lanes) / 2;
  if (const Role role = role_of(warp); role == Role::kL1Copy || role == Role::kL2Copy) {
    TimedEvent event = global_event(warp, TimedEvent::Kind::kAsyncCopy, 0);
    event.skips_l1 = role == Role::kL2Copy;
    event.wavefronts = std::max(event.wavefronts, narrowed(count_wavefronts(warp, lanes)));
    add(warp, event);
  } else if ((lanes.lowest & LaneAccess::kShared) != 0) {
    const uint32_t rank = address_map::rank_of(static_cast<uint32_t>(lanes.highest));
    add(warp, {.kind = TimedEvent::Kind::kShared,
               .ranks = rank != warp.cta.rank ? rank_bit(rank) : uint16_t{0},
               .wavefronts = narrowed(count_wavefronts(warp, lanes))});
  } else {
    access_global(warp, lanes);
  }
}

void ClusterTracer::access_global(const Warp& warp, const LaneAccess& lanes) {
  using enum TimedEvent::Kind;
  for (const int lane : EachLane(lanes.lanes))
    if ((lanes.addresses[lane] & LaneAccess::kShared) == 0) addresses_.push_back(lanes.addresses[lane]);
  const bool is_atomic = lanes.kind == LaneAccess::Kind::kAtomic;
  TimedEvent event = global_event(warp,
                                  is_atomic        ? kAtomic
                                  : lanes.is_write ? kStore
                                                   : kLoad,
                                  lanes.is_write ? lanes.bytes : 0);
  event.skips_l1 = lanes.kind != LaneAccess::Kind::kPlain || role_of(warp) == Role::kL2Access;
  event.reduces = is_atomic;
  event.wavefronts =
      std::max(event.wavefronts, narrowed(ceil_div(std::popcount(lanes.lanes) * lanes.bytes, kLineBytes)));
  add(warp, event);
  if (!warp.instruction().is_ordered || lanes.lowest != lanes.highest) return;
  if (!lanes.is_write) return await_flag(warp, lanes.lowest);
  if (is_atomic) note_atomic(enter(warp), lanes.lowest);
  shared_.last_writes[lanes.lowest] = shared_.flag_writes;
  add(warp, {.kind = kSignal, .via = TimedEvent::Via::kFlag, .amount = shared_.flag_writes++});
}

void ClusterTracer::await_flag(const Warp& warp, uint64_t address) {
  WarpTrace& trace = enter(warp);
  const auto write = shared_.last_writes.find(address);
  const uint32_t flag = write != shared_.last_writes.end() ? write->second : ~uint32_t{0};
  if (std::exchange(trace.last_flag, flag) != flag) {
    trace.polls = 0;
    if (write != shared_.last_writes.end())
      add(warp, {.kind = TimedEvent::Kind::kAwait, .via = TimedEvent::Via::kFlag, .amount = flag});
  } else {
    // How often the simulator polls in vain says nothing of a card, where the wait covers it.
    if (trace.polls > 0) trace.events.back() = {.position = trace.events.back().position, .pc = trace.events.back().pc};
    note_poll(trace);
  }
}

/// Atomics on one address, with little between them, are taken for polls.
void ClusterTracer::note_atomic(WarpTrace& trace, uint64_t address) {
  constexpr int64_t kLongestPoll = 64;
  const bool is_soon = std::exchange(trace.since_atomic, 0) <= kLongestPoll;
  if (std::exchange(trace.last_atomic, address) == address && is_soon)
    note_poll(trace);
  else
    trace.polls = 0;
}

void ClusterTracer::note_poll(WarpTrace& trace) {
  constexpr int kMostPolls = 256;
  if (++trace.polls > kMostPolls && grid_.sample != nullptr && grid_.sample->stride > 1)
    grid_.sample->is_abandoned = shared_.waits_for_others = true;
}

TimedEvent ClusterTracer::global_event(const Warp& warp, TimedEvent::Kind kind, uint32_t written_lane_bytes) {
  Traffic traffic = traffic_of(addresses_, touched);
  if (kind == TimedEvent::Kind::kStore) traffic.bytes += mask_bytes_of(addresses_, written_lane_bytes);
  TimedEvent event{
      .kind = kind, .wavefronts = narrowed(traffic.lines), .bytes = traffic.bytes, .amount = traffic.new_bytes};
  note_buffer(warp, event, addresses_.empty() ? 0 : addresses_.front(), written_lane_bytes > 0);
  addresses_.clear();
  return event;
}

void ClusterTracer::note_buffer(const Warp& warp, TimedEvent& event, uint64_t address, bool is_write) {
  const auto holds = [&](const prediction::BufferUse& use) {
    return address - use.address < static_cast<uint64_t>(std::max<int64_t>(1, use.size_bytes));
  };
  auto use = std::ranges::find_if(buffers, holds);
  if (use == buffers.end()) {
    const uint64_t start =
        grid_.memory.contains(address) ? grid_.memory.start_near(address).value_or(address) : address;
    use = buffers.insert(use, {.address = start, .size_bytes = static_cast<int64_t>(grid_.memory.bytes_from(start))});
  }
  event.buffer = narrowed(use - buffers.begin());
  use->new_bytes += event.amount;
  if (!is_write) first_reads[use->address].add(&enter(warp) - warps.data(), address);
  (is_write ? use->is_written : use->is_read) = true;
  use->is_read |= event.kind == TimedEvent::Kind::kAtomic || event.reduces;
}

void ClusterTracer::on(const Warp& warp, BulkCopied copy) {
  work_ += std::ssize(copy.chunks) / 2;
  uint32_t bytes = 0, lines = 0;
  uint64_t first = 0, last_line = 0;
  for (const BulkChunk& chunk : copy.chunks) {
    if (chunk.bytes == 0) continue;
    if (bytes == 0) first = chunk.global_address;
    bytes += chunk.bytes;
    lines += std::exchange(last_line, chunk.global_address / kLineBytes) != chunk.global_address / kLineBytes ? 1 : 0;
  }
  const bool is_store = copy.ranks == 0;
  // A store that all lanes of a warp ask for runs once.
  if (is_store && enter(warp).has_events && role_of(warp) != Role::kBulkSum && boxes.contains(first)) return;
  TimedEvent event{.kind = is_store ? TimedEvent::Kind::kBulkStore : TimedEvent::Kind::kBulkLoad,
                   .reduces = role_of(warp) == Role::kBulkSum,
                   .ranks = copy.ranks,
                   .wavefronts = narrowed(lines),
                   .bytes = bytes,
                   .amount = boxes.emplace(first, bytes).second ? bytes : 0};
  note_buffer(warp, event, first, is_store);
  add(warp, event);
}

uint32_t ClusterTracer::phase_of(const BarrierPhase& phase) {
  const auto [known, is_new] = phases_.try_emplace(phase.key(), signals.size());
  if (is_new) signals.push_back(0);
  return known->second;
}

void ClusterTracer::on(const Warp& warp, BarrierSignalled signal) {
  using enum TimedEvent::Via;
  TimedEvent event{.kind = TimedEvent::Kind::kSignal, .via = via_of(signal), .ranks = rank_bit(signal.rank)};
  ++signals[event.amount = phase_of(signal)];
  const Role role = role_of(warp);
  if (role == Role::kTmem) event.via = kTmemMmas;
  if (role == Role::kCopyArrive) event.via = kAsyncCopies;
  if (role == Role::kAsync) {
    const WarpTrace& trace = enter(warp);
    const bool follows_load = trace.has_events && (trace.events.back().kind == TimedEvent::Kind::kBulkLoad ||
                                                   trace.events.back().via == kBulkCopy);
    event.via = follows_load ? kBulkCopy : kRemoteCopy;
    const auto bytes = static_cast<uint32_t>(std::exchange(shared_bytes_, 0));
    if (!follows_load) add(warp, {.kind = TimedEvent::Kind::kRemoteCopy, .bytes = bytes});
  }
  add(warp, event);
}

void ClusterTracer::on(const Warp& warp, BarrierAwaited await) {
  add(warp, {.kind = TimedEvent::Kind::kAwait, .via = via_of(await), .amount = phase_of(await)});
}

void ClusterTracer::on(const Warp& warp, MmaComputed mma) {
  work_ += 4;
  if (mma.columns == 0) return;
  const uint32_t first_rank = warp.cta.rank / mma.ctas * mma.ctas;
  add(warp, {.kind = TimedEvent::Kind::kTmemMma,
             .has_shared_a = mma.has_shared_a,
             .ranks = static_cast<uint16_t>(((1U << mma.ctas) - 1) << first_rank),
             .bytes = static_cast<uint32_t>(mma.shared_bytes),
             .amount = static_cast<uint32_t>(mma.columns)});
}

}  // namespace fmha::sim
