// The tcgen05 instructions that move no data: allocation, commits, waits and fences.
#include "sim/isa/tcgen05.hpp"

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"

namespace fmha::sim {
namespace {

/// `body(Warp&, TensorMemory&, Cta* peer)` runs once for a whole warp. In a pair, each CTA does its own half,
/// and `peer` is the other one if hazards are checked.
template <class Body>
void emit_for_warp(Decoder& decoder, Body body) {
  decoder.ignore({"sync", "aligned", "b32"});
  decoder.instruction.collective = Collective{};
  decoder.emit([cta_group = take_cta_group(decoder), body](Warp& warp) {
    if (warp.active() != kAllLanes)
      throw KernelFault(HazardKind::kTmemMisuse, "a whole warp must execute this, but only lanes {:#010x} do",
                        warp.active());
    ctas_of_group(warp, cta_group);
    return body(warp, warp.cta.tensor_memory,
                cta_group == 2 && warp.checks_hazards() ? &warp.cluster.ctas[warp.cta.rank ^ 1] : nullptr);
  });
}

void decode_alloc(Decoder& decoder) {
  const Address slot = decoder.address(decoder.take_space());
  const Reg count = decoder.source(kB32);
  emit_for_warp(decoder, [=](Warp& warp, TensorMemory& memory, Cta* peer) {
    const auto columns = static_cast<uint32_t>(warp.uniform(count));
    if (peer != nullptr && !peer->has_started_before(warp.clock))
      warp.cluster.log.report({HazardKind::kTmemMisuse, Harm::kTolerated}, warp.actor(), std::nullopt, [&] {
        return fmt::format(
            "a pair allocates, but cluster rank {} may not have started yet. Put a cluster barrier first", peer->rank);
      });
    const std::optional<uint32_t> address = memory.allocate(columns, warp.access());
    if (!address) {
      warp.sleep({memory.frees, [columns, &memory] {
                    return Stall{fmt::format("for {} columns of tensor memory, of which {} are free", columns,
                                             memory.free_columns()),
                                 Stall::Blame::kWrongCount};
                  }});
      return Step::kStay;
    }
    const SharedPlace place = locate_shared(warp, slot.space, slot.of(warp, 0), sizeof *address, sizeof *address);
    place.cta->shared.store(place.offset, &*address, sizeof *address, warp.access());
    return Step::kNext;
  });
}

/// Freeing counts as a write of every cell, which all accesses must come before.
void decode_dealloc(Decoder& decoder) {
  const Reg address = decoder.source(kB32);
  const Reg count = decoder.source(kB32);
  emit_for_warp(decoder, [=](Warp& warp, TensorMemory& memory, Cta* peer) {
    VectorClock after = warp.tcgen05().view({});
    after.join(warp.clock);
    Access access = warp.access();
    access.after = &after;
    memory.free(static_cast<uint32_t>(warp.uniform(address)), static_cast<uint32_t>(warp.uniform(count)), access);
    if (peer != nullptr) peer->tensor_memory.note_peer_free(access);
    warp.tcgen05().fence_after_sync();
  });
}

void decode_relinquish(Decoder& decoder) {
  emit_for_warp(decoder, [](Warp&, TensorMemory& memory, Cta*) { memory.relinquish(); });
}

struct Commit {
  int cta_group = 1;
  Address barrier;
  std::optional<Reg> multicast;  ///< a mask of cluster ranks
};

void execute(const Commit& op, Warp& warp) {
  ctas_of_group(warp, op.cta_group);
  for (const int lane : EachLane(warp.active())) {
    // Triton gives a shared address where a generic one is due; the low word is the same.
    const SharedPlace own =
        locate_shared(warp, Space::kSharedCluster, op.barrier.of(warp, lane), Mbarrier::kBytes, Mbarrier::kBytes);
    std::vector<BarrierPlace> signals;
    for (const int rank :
         EachLane(op.multicast ? warp.registers.words(*op.multicast)[lane] & 0xffff : 1U << own.cta->rank)) {
      Cta& cta = cta_of_rank(warp.cluster, rank);
      signals.push_back({{&cta, own.offset}, &cta.mbarrier_at(own.offset, warp.access())});
      warp.emit(BarrierSignalled{signals.back().barrier->open_phase(), cta.rank});
    }
    warp.tcgen05().commit([signals = std::move(signals), by = warp.access()](const VectorClock& done, Epoch last_mma) {
      for (const BarrierPlace& signal : signals) {
        signal.place.cta->note_visit({&done, last_mma, by.actor}, Visit::kSignal);
        signal.barrier->arrive(1, {&done, by.epoch, by.actor});
      }
    });
  }
}

void decode_tcgen05_commit(Decoder& decoder) {
  decoder.require("mbarrier::arrive::one");
  decoder.take("b64");
  Commit op{take_cta_group(decoder), decoder.address(decoder.take_space())};
  if (decoder.take("multicast::cluster")) op.multicast = decoder.source(kB16);
  decoder.emit_op(op);
}

template <Tcgen05Order::Stream kStream>
void decode_tcgen05_wait(Decoder& decoder) {
  decoder.ignore({"sync", "aligned"});
  decoder.instruction.collective = Collective{};
  decoder.emit([](Warp& warp) { warp.tcgen05().wait(kStream); });
}

template <void (Tcgen05Order::*kFence)()>
void decode_tcgen05_fence(Decoder& decoder) {
  decoder.emit([](Warp& warp) { (warp.tcgen05().*kFence)(); });
}

constexpr Form form(std::string_view name, void (*decode)(Decoder&)) {
  return {name, decode, &ArchSpec::has_tensor_memory};
}

constexpr auto kTcgen05Forms = std::to_array<Form>({
    form("tcgen05.alloc", decode_alloc),
    form("tcgen05.dealloc", decode_dealloc),
    form("tcgen05.relinquish_alloc_permit", decode_relinquish),
    form("tcgen05.commit", decode_tcgen05_commit),
    form("tcgen05.wait::ld", decode_tcgen05_wait<Tcgen05Order::kLoads>),
    form("tcgen05.wait::st", decode_tcgen05_wait<Tcgen05Order::kStores>),
    form("tcgen05.fence::before_thread_sync", decode_tcgen05_fence<&Tcgen05Order::fence_before_sync>),
    form("tcgen05.fence::after_thread_sync", decode_tcgen05_fence<&Tcgen05Order::fence_after_sync>),
});

}  // namespace

std::span<const Form> tcgen05_forms() { return kTcgen05Forms; }

int take_cta_group(Decoder& decoder) {
  return 1 + static_cast<int>(decoder.require_one_of({"cta_group::1", "cta_group::2"}));
}

std::vector<Cta*> ctas_of_group(Warp& warp, int cta_group) {
  warp.cta.tensor_memory.require_cta_group(cta_group);
  if (cta_group == 1) return {&warp.cta};
  std::deque<Cta>& ctas = warp.cluster.ctas;
  if (ctas.size() % 2 != 0)
    throw KernelFault(HazardKind::kTmemMisuse, "cta_group::2 needs pairs of blocks, but the cluster has {}",
                      ctas.size());
  return {&ctas[warp.cta.rank & ~1], &ctas[warp.cta.rank | 1]};
}

Address take_tmem_address(Decoder& decoder) { return decoder.address(Space::kRegister); }

}  // namespace fmha::sim
