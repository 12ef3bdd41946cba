#include "prediction/replay/executor.hpp"

#include <bit>
#include <cmath>
#include <tuple>
#include <utility>

namespace fmha::prediction {
namespace {

constexpr double kSharedBytesPerCycle = 128;
constexpr double kMmaDepthBytes = 32;
constexpr double kWarpRows = 16;

void hold(WarpState& warp, double until, Cause cause, uint32_t pc) {
  if (until > warp.hold.end) warp.hold = {.end = until, .pc = pc, .cause = cause};
}

void set_scoreboard(WarpState& warp, uint8_t index, double time, Cause cause) {
  if (index == kScoreboards) return;
  Scoreboard& scoreboard = warp.scoreboards[index];
  if (time >= scoreboard.done.before(0)) scoreboard.cause = cause;
  scoreboard.done.add(time);
}

size_t whole(double count) { return static_cast<size_t>(std::max(1L, std::lround(count))); }

}  // namespace

void Executor::execute(WarpState& warp, const SassInstruction& instruction, std::span<const Event> events, double now) {
  Ends ends{now + parameters_.operand_cycles, now + parameters_.other_latency};
  if (events.empty()) run_instruction(warp, instruction, now, ends);
  for (const Event& event : events) run_event(warp, instruction, event, now, ends);
  set_scoreboard(warp, instruction.sets_on_read, ends.read, ends.cause);
  set_scoreboard(warp, instruction.sets_on_write, ends.written, ends.cause);
}

void Executor::run_instruction(WarpState& warp, const SassInstruction& instruction, double now, Ends& ends) {
  const Parameters& p = parameters_;
  switch (instruction.op) {
    case Op::kSpecial:
    case Op::kDouble: {
      const double end = warp.scheduler->pipe(instruction.op == Op::kSpecial ? Pipe::kSpecial : Pipe::kDouble).free();
      ends = {end, end + p.special_latency};
      return;
    }
    case Op::kMemory:
      if (!instruction.is_conditional) access_shared(warp, 1, p.shared_latency, now, ends);
      return;
    case Op::kLocalLoad:
    case Op::kLocalStore: return access_local(warp, instruction, now, ends);
    case Op::kShuffle: return access_shared(warp, 1, p.shuffle_latency, now, ends);
    case Op::kCopyCommit: ends = {ends.read, std::max(ends.written, warp.async_copies), Cause::kMemory}; return;
    case Op::kBulkCommit:
      ends.read = ends.written = std::max(ends.written, warp.bulk_stores);
      ends.cause = Cause::kMemory;
      return;
    case Op::kMapPrefetch: tensor_map_ready(*warp.sm, now); return;
    case Op::kCountWait: {
      const Scoreboard& scoreboard = warp.scoreboards[instruction.awaited];
      return hold(warp, scoreboard.done.before(instruction.count), scoreboard.cause, instruction.pc);
    }
    case Op::kWgmma: return run_wgmma(warp, instruction, now);
    case Op::kWgmmaWait: return hold(warp, warp.wgmma_groups.before(instruction.count), Cause::kTensor, instruction.pc);
    case Op::kCtaFence:
      return hold(warp, std::max(now + p.cta_fence, warp.shared_accesses), Cause::kFence, instruction.pc);
    case Op::kGpuFence: return hold(warp, std::max(now, warp.stores) + p.gpu_fence, Cause::kFence, instruction.pc);
    case Op::kProxyFence: ends = {ends.read, std::max(now + p.cta_fence, warp.tmem_stores), Cause::kFence}; return;
    default: return;
  }
}

/// Each warp has its own tensor core, and a quarter of the shared reads of B.
void Executor::run_wgmma(WarpState& warp, const SassInstruction& instruction, double now) {
  const Parameters& p = parameters_;
  Scheduler& scheduler = *warp.scheduler;
  Port& tensor = scheduler.pipe(Pipe::kTensor);
  const double start = std::max(now, tensor.free());
  const double math = std::max(instruction.count * p.column_cycles, p.wgmma_min_cycles);
  const double rows = instruction.count / double{kSchedulersInSm} + (instruction.has_shared_a ? kWarpRows : 0);
  const double fed = warp.sm->shared.take(start, rows * kMmaDepthBytes / kSharedBytesPerCycle);
  const double end = tensor.take(std::max(start, fed - math), math);
  scheduler.mma_starts.add(start);
  hold(warp, scheduler.mma_starts.before(whole(p.mma_queue) - 1), Cause::kTensor, instruction.pc);
  warp.wgmmas = std::max(warp.wgmmas, end + (instruction.has_shared_a ? p.shared_a_mma_latency : p.mma_latency));
  if (instruction.ends_group) warp.wgmma_groups.add(warp.wgmmas);
  note_work(warp, {end - math, end, instruction.pc, Unit::kTensor, kSchedulerShare});
}

void Executor::run_event(WarpState& warp, const SassInstruction& instruction, const Event& event, double now,
                         Ends& ends) {
  using enum Event::Kind;
  const Parameters& p = parameters_;
  switch (event.kind) {
    case kAwait: return await(warp, instruction, event, now, ends);
    case kSignal: return signal(warp, event, now);
    case kBulkLoad: return load_in_bulk(warp, event, now);
    case kBulkStore: return store_in_bulk(warp, event, now);
    case kRemoteCopy:
      warp.bulk_copy = warp.sm->writes.take(now, event.bytes / p.sm_write_bytes);
      warp.sm->shared.spread(now, warp.bulk_copy, event.bytes / kSharedBytesPerCycle);
      return;
    case kTmemMma: return run_tmem_mma(warp, event, now);
    case kShared:
      access_shared(warp, event.wavefronts, p.shared_latency + (event.ranks != 0 ? 2 * p.remote_latency : 0), now,
                    ends);
      return;
    case kTmemLoad:
    case kTmemStore: {
      const double end = warp.scheduler->tmem.take(now, event.bytes / p.tmem_bytes);
      ends = {end, end + p.tmem_latency, Cause::kTmem};
      if (event.kind == kTmemStore) warp.tmem_stores = ends.written;
      return;
    }
    case kLoad: ends.written = load(warp, event, now, ends); return;
    case kAsyncCopy:
      warp.async_copies = std::max(warp.async_copies, load(warp, event, now, ends));
      note_work(warp, {now, warp.async_copies, event.pc, Unit::kSmPort});
      return;
    case kStore: return store(warp, event, now, ends);
    case kAtomic:
      store(warp, event, now, ends);
      ends.written = warp.stores + p.atomic_latency;
      return;
  }
}

void Executor::access_shared(WarpState& warp, double wavefronts, double latency, double now, Ends& ends) const {
  const double end = warp.sm->shared.take(now, wavefronts);
  warp.shared_accesses = std::max(warp.shared_accesses, end);
  ends = {end + parameters_.operand_cycles, warp.shared_accesses + latency, Cause::kShared};
}

/// The L1 writes every store through to the L2.
void Executor::access_local(WarpState& warp, const SassInstruction& instruction, double now, Ends& ends) {
  const Parameters& p = parameters_;
  access_shared(warp, instruction.count, p.l1_latency, now, ends);
  const double bytes = instruction.count * kSharedBytesPerCycle, misses = placement_.local_miss_share;
  ends.cause = Cause::kMemory;
  if (instruction.op == Op::kLocalStore) {
    const double through_port = warp.sm->writes.take(now, bytes / p.sm_write_bytes);
    const double end = std::max(through_port, card_.memory.spill(now, bytes, /*is_store=*/true));
    ends.read = std::max(ends.read, end - p.store_queue_cycles);
  } else if (misses > 0) {
    const double through_port = warp.sm->reads.take(now, misses * bytes / p.sm_read_bytes);
    const double end = std::max(through_port, card_.memory.spill(now, misses * bytes, /*is_store=*/false));
    ends.written = std::max(ends.written, end + misses * p.l2_latency);
  }
}

double Executor::load(WarpState& warp, const Event& event, double now, Ends& ends) {
  access_shared(warp, event.wavefronts, parameters_.l1_latency, now, ends);
  ends.cause = Cause::kMemory;
  const double bytes = event.skips_l1 ? event.bytes : event.amount;
  if (bytes == 0) return ends.written;
  const double through_port = warp.sm->reads.take(now, bytes / parameters_.sm_read_bytes);
  return std::max(ends.written, card_.memory.read(now, through_port, event, bytes));
}

void Executor::store(WarpState& warp, const Event& event, double now, Ends& ends) {
  access_shared(warp, event.wavefronts, 0, now, ends);
  const double cycles = event.bytes / parameters_.sm_write_bytes;
  warp.stores = std::max(warp.stores, card_.memory.write(now, warp.sm->writes.take(now, cycles), event));
  ends.read = std::max(ends.read, warp.stores - parameters_.store_queue_cycles);
  ends.cause = Cause::kMemory;
}

void Executor::load_in_bulk(WarpState& warp, const Event& event, double now) {
  const double wait = tensor_map_ready(*warp.sm, now) - now;
  const double cycles = port_cycles(event, parameters_.sm_read_bytes);
  double through_port = now;
  for (unsigned ranks = event.ranks; ranks != 0; ranks &= ranks - 1)
    through_port = std::max(through_port, sm_of(warp, std::countr_zero(ranks)).reads.take(now + wait, cycles));
  warp.bulk_copy = card_.memory.read(now, through_port, event, event.bytes) + parameters_.tma_latency;
  for (unsigned ranks = event.ranks; ranks != 0; ranks &= ranks - 1)
    sm_of(warp, std::countr_zero(ranks))
        .shared.spread(warp.bulk_copy - cycles, warp.bulk_copy, event.bytes / parameters_.copy_bytes);
  note_work(warp, {now, warp.bulk_copy, event.pc, Unit::kSmPort});
}

void Executor::store_in_bulk(WarpState& warp, const Event& event, double now) {
  const double cycles = port_cycles(event, parameters_.sm_write_bytes);
  const double through_port = warp.sm->writes.take(tensor_map_ready(*warp.sm, now), cycles);
  warp.sm->shared.spread(through_port - cycles, through_port, event.bytes / kSharedBytesPerCycle);
  warp.stores = std::max(warp.stores, card_.memory.write(now, through_port, event));
  warp.bulk_stores = warp.stores + parameters_.tma_store_latency;
  note_work(warp, {now, warp.bulk_stores, event.pc, Unit::kSmPort});
}

/// `tcgen05.mma` and `tcgen05.cp`. Each CTA of a pair does the same work.
void Executor::run_tmem_mma(WarpState& warp, const Event& event, double now) {
  const Parameters& p = parameters_;
  const double math = event.amount * p.column_cycles;
  const double shared_cycles = event.bytes / kSharedBytesPerCycle;
  const double start = std::max(now, warp.sm->tmem_mmas.free());
  double end = start + std::max(math, shared_cycles);
  for (unsigned ranks = event.ranks; ranks != 0; ranks &= ranks - 1)
    end = std::max(end, sm_of(warp, std::countr_zero(ranks)).shared.take(start, shared_cycles));
  for (unsigned ranks = event.ranks; ranks != 0; ranks &= ranks - 1)
    sm_of(warp, std::countr_zero(ranks)).tmem_mmas.take(end - math, math);
  warp.sm->tmem_mma_starts.add(start);
  hold(warp, warp.sm->tmem_mma_starts.before(whole(p.mma_queue) - 1), Cause::kTensor, event.pc);
  warp.tmem_mmas = end + (event.has_shared_a ? p.shared_a_mma_latency : p.mma_latency) +
                   (std::has_single_bit(event.ranks) ? 0 : p.pair_mma_latency);
  note_work(warp, {start, end, event.pc, Unit::kTensor});
}

void Executor::await(WarpState& warp, const SassInstruction& instruction, const Event& event, double now, Ends& ends) {
  const Parameters& p = parameters_;
  double latency = p.l2_latency;
  if (event.via == Event::Via::kCtaBarrier) latency = p.cta_barrier;
  if (event.via == Event::Via::kClusterBarrier) latency = p.cluster_barrier;
  if (event.via == Event::Via::kMbarrier) {
    latency = p.mbarrier_wake;
    ends = {ends.read, now + p.mbarrier_test, Cause::kBarrier};
    if (instruction.sets_on_write == kScoreboards) hold(warp, ends.written, Cause::kBarrier, event.pc);
  }
  warp.awaits.push_back({&phase_of(warp, event), latency, event.pc, instruction.sets_on_write});
}

void Executor::signal(WarpState& warp, const Event& event, double now) {
  using enum Event::Via;
  auto [time, cause] = std::pair(warp.shared_accesses, Cause::kBarrier);
  if (event.via == kBulkCopy || event.via == kRemoteCopy)
    std::tie(time, cause) = std::pair(warp.bulk_copy, Cause::kMemory);
  if (event.via == kAsyncCopies) std::tie(time, cause) = std::pair(warp.async_copies, Cause::kMemory);
  if (event.via == kTmemMmas) std::tie(time, cause) = std::pair(warp.tmem_mmas, Cause::kTensor);
  if (event.via == kFlag) std::tie(time, cause) = std::pair(warp.stores, Cause::kMemory);
  time = std::max(time, now);
  const bool is_remote = event.ranks != 1U << warp.rank;
  if (is_remote && (event.via == kMbarrier || event.via == kRemoteCopy)) time += parameters_.remote_latency;

  Phase& phase = phase_of(warp, event);
  if (time >= phase.time) {
    phase.time = time;
    phase.cause = cause;
    phase.source = warp.id;
    phase.source_time = now;
  }
  if (--phase.pending != 0) return;
  card_.woken.insert(card_.woken.end(), phase.waiters.begin(), phase.waiters.end());
  phase.waiters = {};
}

double Executor::tensor_map_ready(Sm& sm, double now) const {
  sm.map_ready = std::min(sm.map_ready, now + parameters_.tensor_map_cycles);
  return std::max(now, sm.map_ready);
}

double Executor::port_cycles(const Event& event, double bytes_per_cycle) const {
  return std::max({event.bytes / bytes_per_cycle, static_cast<double>(event.wavefronts), parameters_.tma_min_cycles});
}

Sm& Executor::sm_of(const WarpState& warp, int rank) {
  return card_.sms[warp.cluster->group * placement_.cluster_ctas + rank];
}

Phase& Executor::phase_of(WarpState& warp, const Event& event) {
  return (event.via == Event::Via::kFlag ? card_.flags : warp.cluster->phases)[event.amount];
}

void Executor::note_work(const WarpState& warp, const Work& work) {
  if (warp.keeps_work) history_[warp.id].work.push_back(work);
}

}  // namespace fmha::prediction
