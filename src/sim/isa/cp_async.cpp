// `cp.async`, and the groups of all asynchronous copies.
#include <algorithm>
#include <cstring>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"
#include "sim/provenance/cell_record.hpp"

namespace fmha::sim {
namespace {

struct AsyncCopy {
  Address to;
  Address from;
  uint32_t bytes = 0;
  std::optional<Reg> source_bytes;  ///< the rest is filled with zeros
  std::optional<Predicate> ignore_source;
  Via via = Via::kL1;

  uint32_t bytes_read(const Warp& warp, int lane) const {
    if (ignore_source) return (warp.registers.get(ignore_source->reg, lane) != 0) != ignore_source->negated ? 0 : bytes;
    return source_bytes ? warp.registers.words(*source_bytes)[lane] : bytes;
  }
};

/// The write is checked for races now, as it may happen at any time from here to the wait.
void execute(const AsyncCopy& op, Warp& warp) {
  struct Piece {
    std::byte* to;
    const std::byte* from;
    uint32_t bytes_read;
  };
  check_defined(warp, op.from);
  // By the manual it writes as a thread does, so tensor cores need a proxy fence to see it. Triton leaves that out.
  const Route route = warp.cluster.grid.options.strict ? Route::kPlain : Route::kAsyncCopy;
  const Access access{&warp.clock, warp.async_copies.next_epoch(), warp.actor(), route};
  std::vector<Piece> pieces;
  pieces.reserve(kWarpSize);
  LaneAccess lanes{.pc = warp.actor().pc, .bytes = op.bytes, .is_write = true};
  for (const int lane : EachLane(warp.active())) {
    const uint32_t read = op.bytes_read(warp, lane);
    if (read > op.bytes)
      throw KernelFault(HazardKind::kOutOfBounds, "a source size of {} in a copy of {} bytes", read, op.bytes);
    const SharedPlace to = locate_shared(warp, op.to.space, op.to.of(warp, lane), op.bytes, op.bytes);
    const std::byte* from = read > 0 ? locate_global(warp.cluster, op.from.of(warp, lane), read, op.bytes) : nullptr;
    const bool repeats = to.cta->shared.repeats_copy(to.offset, from);
    to.cta->shared.shadow.write(to.offset, op.bytes, access, {}, !repeats);
    to.cta->cells->store(to.offset, op.bytes, access.actor);
    lanes.add_shared(lane, to.cta->rank, to.offset);
    if (repeats) lanes.unchanged |= lane_bit(lane);
    if (warp.checks_hazards()) warp.cluster.global_accesses.add(op.from.of(warp, lane), read);
    pieces.push_back({to.cta->shared.at(to.offset), from, read});
    warp.emit(MemoryRead{{Memory::kGlobal, read, op.from.of(warp, lane)}});
    warp.emit(MemoryWrite{{Memory::kShared, op.bytes}});
  }
  warp.cluster.global_accesses.close({.actor = access.actor, .epoch = access.epoch, .via = op.via, .is_async = true},
                                     warp.snapshot(), warp.clock_of_all_lanes());
  warp.emit(LanesAccessed{lanes});
  const uint64_t done_time = warp.clock.time + copy_ticks(op.bytes * pieces.size());
  warp.emit(CopyStarted{{warp.clock.time, done_time}});
  warp.async_copies.push(warp.actor(), done_time, [&warp, lanes, bytes = op.bytes, pieces = std::move(pieces)] {
    warp.lane_shadow.land(lanes);
    for (const Piece& piece : pieces)
      std::fill(std::copy_n(piece.from, piece.bytes_read, piece.to), piece.to + bytes, std::byte{0});
  });
}

void decode_cp_async(Decoder& decoder) {
  const Via via = decoder.require_one_of({"ca", "cg"}) == 0 ? Via::kL1 : Via::kL2;
  decoder.require_one_of({"shared", "shared::cta"});
  decoder.require("global");
  AsyncCopy op{decoder.address(Space::kShared), decoder.address(Space::kGlobal),
               static_cast<uint32_t>(decoder.immediate())};
  if (op.bytes != 4 && op.bytes != 8 && op.bytes != 16) throw Refusal("it copies 4, 8 or 16 bytes");

  op.via = via;
  const bool has_policy = decoder.take("L2::cache_hint");
  if (decoder.operands_left() > (has_policy ? 1 : 0)) {
    const ptx::Variable* variable = decoder.frame.find_variable(decoder.scope, decoder.peek().name);
    if (variable != nullptr && variable->type == kPred)
      op.ignore_source = decoder.predicate();
    else
      op.source_bytes = decoder.source(kB32);
  }
  if (has_policy) decoder.source(kB64);
  take_cache_hints(decoder);
  decoder.emit_op(op);
}

/// Arrives once the warp's copies so far are complete.
void decode_copy_arrive(Decoder& decoder) {
  const bool counted_in_init = decoder.take("noinc");
  decoder.require("b64");
  decoder.emit([=, address = decoder.address(decoder.take_space())](Warp& warp) {
    warp.signal();
    for_each_address(warp, address, [&](uint64_t at, LaneMask lanes) {
      Mbarrier* barrier = locate_mbarrier(warp, address.space, at).barrier;
      const auto count = static_cast<uint32_t>(std::popcount(lanes));
      if (!counted_in_init) barrier->add_pending(count);
      warp.emit(BarrierSignalled{barrier->open_phase(), warp.cta.rank});
      warp.cluster.defer(warp.actor(), [=, &warp, after = warp.clock, copies = warp.async_copies.last_epoch(),
                                        by = warp.access()]() mutable {
        warp.async_copies.complete(copies, after);
        warp.lane_shadow.signal(kAllLanes);
        after.own.release(Scope::kCta, warp.cta.agents);
        barrier->arrive(count, {&after, by.epoch, by.actor});
      });
    });
    warp.tick();
  });
}

void wait_for_copies(Warp& warp, AsyncQueue& queue, Epoch epoch) {
  VectorClock done;
  queue.complete(epoch, done);
  warp.wait_for(done);
}

template <AsyncQueue Warp::* kQueue>
void decode_copy_commit(Decoder& decoder) {
  decoder.emit([](Warp& warp) { (warp.*kQueue).commit(warp.active()); });
}

void decode_wait_group(Decoder& decoder) {
  decoder.emit([pending = decoder.immediate()](Warp& warp) {
    wait_for_copies(warp, warp.async_copies, warp.async_copies.retire_groups(warp.active(), pending));
  });
}

/// CUTLASS and DeepGEMM use this wait before they edit a tensor map, also one that loads have used.
void decode_bulk_wait_group(Decoder& decoder) {
  decoder.emit([awaits_writes = !decoder.take("read"), pending = decoder.immediate()](Warp& warp) {
    const Epoch stores = warp.bulk_stores.retire_groups(warp.active(), pending);
    wait_for_copies(warp, warp.bulk_stores, stores);
    if (awaits_writes && warp.bulk_writes) warp.clock.include({*warp.bulk_writes, stores.count});
    warp.clock.include(warp.map_reads);
  });
}

void decode_wait_all(Decoder& decoder) {
  decoder.emit([](Warp& warp) {
    warp.async_copies.commit(warp.active());
    wait_for_copies(warp, warp.async_copies, warp.async_copies.retire_groups(warp.active(), 0));
  });
}

constexpr auto kCpAsyncForms = std::to_array<Form>({
    {"cp.async", decode_cp_async},
    {"cp.async.mbarrier.arrive", decode_copy_arrive},
    {"cp.async.commit_group", decode_copy_commit<&Warp::async_copies>},
    {"cp.async.wait_group", decode_wait_group},
    {"cp.async.wait_all", decode_wait_all},
    {"cp.async.bulk.commit_group", decode_copy_commit<&Warp::bulk_stores>, &ArchSpec::has_tma},
    {"cp.async.bulk.wait_group", decode_bulk_wait_group, &ArchSpec::has_tma},
});

}  // namespace

std::span<const Form> cp_async_forms() { return kCpAsyncForms; }

}  // namespace fmha::sim
