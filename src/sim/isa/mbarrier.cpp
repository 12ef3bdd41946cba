// PTX ISA, "mbarrier".
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"

namespace fmha::sim {
namespace {

Space take_modifiers(Decoder& decoder) {
  take_scope(decoder, Scope::kCta);
  decoder.ignore({"relaxed", "release", "acquire"});
  decoder.require("b64");
  return decoder.take_space();
}

/// Saturates far above any count that a barrier takes.
uint32_t sum_over(const Warp& warp, Reg reg, LaneMask lanes) {
  uint64_t sum = 0;
  for (const int lane : EachLane(lanes)) sum += warp.registers.words(reg)[lane];
  return static_cast<uint32_t>(std::min<uint64_t>(sum, ~uint32_t{0}));
}

void decode_init(Decoder& decoder) {
  const Address address = decoder.address(take_modifiers(decoder));
  const Reg count = decoder.source(kB32);
  decoder.emit([=](Warp& warp) {
    for (const int lane : EachLane(warp.active())) {
      const SharedPlace place =
          locate_shared(warp, address.space, address.of(warp, lane), Mbarrier::kBytes, Mbarrier::kBytes);
      place.cta->init_mbarrier(place.offset, warp.registers.words(count)[lane], warp.access());
    }
  });
}

void decode_inval(Decoder& decoder) {
  decoder.emit([address = decoder.address(take_modifiers(decoder))](Warp& warp) {
    for_each_address(warp, address, [&](uint64_t at, LaneMask) {
      const SharedPlace place = locate_shared(warp, address.space, at, Mbarrier::kBytes, Mbarrier::kBytes);
      place.cta->invalidate_mbarrier(place.offset);
    });
  });
}

struct Arrive {
  bool drops = false;
  Reg state;
  Address address;
  Reg count;
  std::optional<Reg> expected_bytes;
  std::optional<Scope> releases;
};

/// The `.expect_tx` form raises the byte count before it arrives.
void execute(const Arrive& op, Warp& warp) {
  warp.signal();
  if (op.releases) warp.release(*op.releases);
  warp.lane_shadow.signal(warp.active());
  for_each_address(warp, op.address, [&](uint64_t address, LaneMask lanes) {
    const auto [place, barrier] = locate_mbarrier(warp, op.address.space, address);
    place.cta->note_visit(warp.access(), Visit::kSignal);
    const uint32_t phase = barrier->phase();
    const uint32_t count = sum_over(warp, op.count, lanes);
    if (op.expected_bytes) barrier->expect_bytes(sum_over(warp, *op.expected_bytes, lanes));
    if (op.drops) barrier->drop(count);
    warp.emit(BarrierSignalled{barrier->open_phase(), place.cta->rank});
    barrier->arrive(count, warp.access());
    warp.registers.fill(op.state, phase, lanes);
  });
  warp.tick();
  warp.cluster.note_progress();
}

template <bool kDrops>
void decode_arrive(Decoder& decoder) {
  decoder.take("noComplete");
  const Scope scope = take_scope(decoder, Scope::kCta);
  const bool is_relaxed = decoder.take("relaxed");
  Arrive op{kDrops, decoder.destination(kB64), decoder.address(take_modifiers(decoder)),
            decoder.frame.storage.constant(1, false)};
  if (!is_relaxed) op.releases = scope;
  if (decoder.take("expect_tx"))
    op.expected_bytes = decoder.source(kB32);
  else if (decoder.has_operand())
    op.count = decoder.source(kB32);
  decoder.emit_op(op);
}

template <bool kCompletes>
void decode_tx(Decoder& decoder) {
  const Address address = decoder.address(take_modifiers(decoder));
  const Reg bytes = decoder.source(kB32);
  decoder.emit([=](Warp& warp) {
    for_each_address(warp, address, [&](uint64_t at, LaneMask lanes) {
      Mbarrier& barrier = *locate_mbarrier(warp, address.space, at).barrier;
      if (kCompletes) return barrier.complete_bytes(sum_over(warp, bytes, lanes), warp.clock, warp.actor());
      barrier.expect_bytes(sum_over(warp, bytes, lanes));
    });
    warp.tick();
    warp.cluster.note_progress();
  });
}

struct TestWait {
  bool only_peeks;
  bool acquires;
  Reg done;
  Address address;
  Reg phase;  ///< a parity, or the state that an arrive returned
};

/// A wait that fails sleeps until the phase changes, or until nothing else can run. That lets the scheduler see a
/// deadlock, and keeps polling out of the instruction count. Only `test_wait` sometimes returns false at once.
Step execute(const TestWait& op, Warp& warp) {
  constexpr int64_t kOneInThisManyFails = 8;
  LaneMask done = 0;
  const Mbarrier* awaited = nullptr;
  for_each_address(warp, op.address, [&](uint64_t address, LaneMask lanes) {
    const auto [place, barrier] = locate_mbarrier(warp, op.address.space, address);
    if (place.cta != &warp.cta)
      throw KernelFault(HazardKind::kBarrierMisuse, "a block cannot wait on another block's mbarrier");
    const LaneMask odd = warp.registers.lanes_where({op.phase.low()});
    const LaneMask passing = lanes & (barrier->phase() % 2 == 0 ? odd : ~odd);
    if (passing != 0) {
      warp.wait_for(barrier->observe(warp.actor()), op.acquires);
      warp.emit(BarrierAwaited{barrier->completed_phase()});
    }
    done |= passing;
    awaited = barrier;
  });

  const bool timed_out = std::exchange(warp.paths.current().timed_out, false);
  if (done == 0 && !timed_out && !(op.only_peeks && warp.cluster.schedule.below(kOneInThisManyFails) == 0)) {
    warp.sleep(awaited->wait());
    return Step::kStay;
  }
  if (done != 0) warp.lane_shadow.wait(done);
  warp.registers.write_predicate(op.done, done, warp.active());
  return Step::kNext;
}

template <bool kOnlyPeeks>
void decode_wait(Decoder& decoder) {
  const bool by_parity = decoder.take("parity");
  decoder.emit_op(TestWait{kOnlyPeeks, !decoder.take("relaxed"), decoder.destination(kPred),
                           decoder.address(take_modifiers(decoder)), decoder.source(by_parity ? kB32 : kB64)});
  if (decoder.has_operand()) decoder.source(kB32);  // how long it may sleep
}

constexpr auto kMbarrierForms = std::to_array<Form>({
    {"mbarrier.init", decode_init},
    {"mbarrier.inval", decode_inval},
    {"mbarrier.arrive", decode_arrive<false>},
    {"mbarrier.arrive_drop", decode_arrive<true>},
    {"mbarrier.expect_tx", decode_tx<false>, &ArchSpec::has_sm90_ptx},
    {"mbarrier.complete_tx", decode_tx<true>, &ArchSpec::has_sm90_ptx},
    {"mbarrier.test_wait", decode_wait<true>},
    {"mbarrier.try_wait", decode_wait<false>, &ArchSpec::has_sm90_ptx},
});

}  // namespace

std::span<const Form> mbarrier_forms() { return kMbarrierForms; }

}  // namespace fmha::sim
