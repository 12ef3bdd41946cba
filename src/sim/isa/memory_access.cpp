#include "sim/isa/memory_access.hpp"

#include <algorithm>
#include <utility>

namespace fmha::sim {

Scope take_scope(Decoder& decoder, Scope by_default) {
  const std::optional<size_t> scope = decoder.take_one_of({"cta", "cluster", "gpu", "gl", "sys"});
  return scope ? std::min(static_cast<Scope>(*scope), Scope::kGpu) : by_default;
}

void take_cache_hints(Decoder& decoder) {
  if (decoder.take("L2::cache_hint") && decoder.has_operand()) decoder.source(kB64);
  while (decoder.take_prefixed("L1::") || decoder.take_prefixed("L2::")) continue;
  decoder.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
}

void release_tensor_maps(Warp& warp, Scope scope) {
  warp.release(scope);
  warp.clock.own.fence(Order::kTensorMap);
  warp.tick();
}

BarrierPlace locate_mbarrier(Warp& warp, Space space, uint64_t address) {
  const SharedPlace place = locate_shared(warp, space, address, Mbarrier::kBytes, Mbarrier::kBytes);
  return {place, &place.cta->mbarrier_at(place.offset, warp.access())};
}

void require_same_cta(const SharedPlace& destination, const BarrierPlace& signal) {
  if (destination.cta != signal.place.cta)
    throw KernelFault(HazardKind::kBarrierMisuse, "this writes to cluster rank {}, but its mbarrier is in rank {}",
                      destination.cta->rank, signal.place.cta->rank);
}

void start_counted_copy(Warp& warp, const BarrierPlace& signal, uint32_t bytes, Route route,
                        std::function<void(const Access&)> copy) {
  warp.signal();
  warp.lane_shadow.signal(warp.active());
  VectorClock after = warp.clock;
  after.own.release(Scope::kCluster, warp.cta.agents);  // as `complete_tx` does
  after.time += copy_ticks(bytes);
  warp.tick();
  warp.emit(CopyStarted{{warp.clock.time, after.time}});
  warp.emit(BarrierSignalled{signal.barrier->open_phase(), signal.place.cta->rank});
  warp.cluster.defer(warp.actor(), [=, after = std::move(after), actor = warp.actor(), copy = std::move(copy)] {
    const Access access{&after, signal.barrier->copy_epoch(), actor, route};
    copy(access);
    signal.place.cta->note_visit(access);
    signal.barrier->complete_bytes(bytes, after, actor);
  });
}

}  // namespace fmha::sim
