// Barriers of the warp, the CTA and the cluster, and fences.

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"

namespace fmha::sim {
namespace {

struct CtaBarrier {
  enum class Reduction : uint8_t { kCount, kAnd, kOr, kNone };

  bool waits = true;
  bool is_aligned = false;
  Reduction reduction = Reduction::kNone;
  Reg result;
  Reg id;
  std::optional<Reg> threads;
  Predicate vote;
};

void execute(const CtaBarrier& op, Warp& warp) {
  NamedBarrier::Arrival arrival{
      .id = static_cast<uint32_t>(warp.uniform(op.id)), .waits = op.waits, .is_aligned = op.is_aligned};
  if (arrival.id >= NamedBarrier::kCount)
    throw KernelFault(HazardKind::kBarrierMisuse, "there is no barrier {}: a block has {}", arrival.id,
                      NamedBarrier::kCount);
  if (op.threads) arrival.threads = static_cast<uint32_t>(warp.uniform(*op.threads));
  if (op.reduction != CtaBarrier::Reduction::kNone) {
    arrival.votes = warp.registers.lanes_where(op.vote) & warp.paths.live();
    arrival.on_release = [&op, &warp](int yes, int all) {
      const int value = std::array<int, 3>{yes, yes == all, yes != 0}[static_cast<size_t>(op.reduction)];
      warp.registers.fill(op.result, value, warp.paths.live());
    };
  }
  warp.cluster.note_progress();
  NamedBarrier& barrier = warp.cta.barriers[arrival.id];
  warp.lane_shadow.meet(kAllLanes);
  warp.release(Scope::kCta);
  barrier.arrive(warp, std::move(arrival));
}

template <bool kAlwaysAligned>
void decode_cta_barrier(Decoder& decoder) {
  decoder.take("cta");
  const size_t action = decoder.require_one_of({"sync", "arrive", "red"});
  const bool reduces = action == 2;
  CtaBarrier op{.waits = action != 1, .is_aligned = decoder.take("aligned") || kAlwaysAligned};
  if (reduces) {
    op.reduction = static_cast<CtaBarrier::Reduction>(decoder.require_one_of({"popc", "and", "or"}));
    decoder.require_one_of({"u32", "pred"});
    op.result = decoder.destination(kB32);
  }
  op.id = decoder.source(kB32);
  if (!op.waits || decoder.operands_left() > (reduces ? 1 : 0)) op.threads = decoder.source(kB32);
  if (reduces) op.vote = decoder.predicate();
  decoder.instruction.collective =
      Collective{.meeting = reduces ? Meeting::kSameInstruction : Meeting::kCtaBarrier, .barrier_id = op.id};
  decoder.emit_op(op);
}

void decode_warp_barrier(Decoder& decoder) {
  const Reg members = decoder.source(kB32);
  decoder.instruction.collective = Collective{members, Meeting::kWarpBarrier};
  decoder.emit([members](Warp& warp) {
    for (LaneMask left = warp.active(); left != 0;) {
      const LaneMask group = warp.registers.words(members)[first_lane(left)];
      warp.lane_shadow.meet(group);
      left &= ~(group | lane_bit(first_lane(left)));
    }
  });
}

void decode_cluster_arrive(Decoder& decoder) {
  decoder.ignore({"release", "aligned"});
  decoder.instruction.collective = Collective{.meeting = Meeting::kClusterArrive};
  decoder.emit([releases = !decoder.take("relaxed")](Warp& warp) {
    warp.cluster.note_progress();
    warp.lane_shadow.meet(kAllLanes);
    if (releases) warp.release(Scope::kCluster);
    warp.cluster.barrier.arrive(warp);
  });
}

void decode_cluster_wait(Decoder& decoder) {
  decoder.ignore({"acquire", "aligned"});
  decoder.instruction.collective = Collective{.meeting = Meeting::kClusterWait};
  decoder.emit([](Warp& warp) { return warp.cluster.barrier.try_wait(warp) ? Step::kNext : Step::kStay; });
}

/// Memory is sequentially consistent here, so a fence changes no value. It only tells the race checks what is ordered.
void decode_fence(Decoder& decoder) {
  const Scope scope = take_scope(decoder, Scope::kGpu);
  const bool releases = !decoder.take("acquire");
  const bool acquires = !decoder.take("release");
  decoder.emit_nothing();
  decoder.emit([=](Warp& warp) {
    if (acquires) warp.acquire(scope);
    if (releases) warp.release(scope);
    warp.tick();
  });
}

void decode_mbarrier_init_fence(Decoder& decoder) {
  decoder.emit_nothing();
  decoder.emit([](Warp& warp) {
    warp.tick();
    warp.cta.publish_mbarriers(warp.access());
  });
}

void decode_proxy_fence(Decoder& decoder) {
  const Space space = decoder.take_space();
  decoder.emit([space](Warp& warp) {
    if (space != Space::kGlobal) warp.clock.own.fence(Order::kSharedProxy);
    if (space == Space::kGlobal || space == Space::kGeneric) {
      warp.clock.own.fence(Order::kGlobalProxy);
      warp.clock.proxied.join(warp.clock.seen);
    }
    warp.tick();
  });
}

void decode_tensor_map_fence(Decoder& decoder) {
  const Scope scope = take_scope(decoder, Scope::kGpu);
  if (decoder.require_one_of({"release", "acquire"}) == 0)
    return decoder.emit([scope](Warp& warp) { release_tensor_maps(warp, scope); });
  const Address map = decoder.address(Space::kGeneric);
  decoder.immediate();  // the size, which is always 128
  decoder.emit([=](Warp& warp) {
    warp.acquire(scope);
    warp.tick();
    for_each_address(warp, map, [&](uint64_t address, LaneMask) { warp.cta.acquire_tensor_map(address, warp); });
  });
}

constexpr auto kBarrierForms = std::to_array<Form>({
    {"bar", decode_cta_barrier<true>},
    {"barrier", decode_cta_barrier<false>},
    {"bar.warp.sync", decode_warp_barrier},
    {"barrier.cluster.arrive", decode_cluster_arrive, &ArchSpec::has_clusters},
    {"barrier.cluster.wait", decode_cluster_wait, &ArchSpec::has_clusters},
    {"fence", decode_fence},
    {"membar", decode_fence},
    {"fence.mbarrier_init", decode_mbarrier_init_fence, &ArchSpec::has_sm90_ptx},
    {"fence.proxy.alias", [](Decoder& d) { d.emit_nothing(); }},
    {"membar.proxy.alias", [](Decoder& d) { d.emit_nothing(); }},
    {"fence.proxy.tensormap::generic", decode_tensor_map_fence, &ArchSpec::has_tma},
    {"fence.proxy.async", decode_proxy_fence, &ArchSpec::has_sm90_ptx},
    {"fence.proxy.async::generic", [](Decoder& d) { d.emit_nothing(), decode_proxy_fence(d); },
     &ArchSpec::has_sm90_ptx},
});

}  // namespace

std::span<const Form> barrier_forms() { return kBarrierForms; }

}  // namespace fmha::sim
