#include "sim/isa/memory_access.hpp"

#include <cstring>
#include <utility>

namespace fmha::sim {

Route take_ordering(Decoder& decoder) {
  decoder.ignore({"weak", "mmio", "cta", "cluster", "gpu", "sys"});
  return decoder.take_one_of({"volatile", "relaxed", "acquire", "release", "acq_rel"}) ? Route::kStrong : Route::kPlain;
}

void take_cache_hints(Decoder& decoder) {
  if (decoder.take("L2::cache_hint") && decoder.has_operand()) decoder.source(kB64);
  while (decoder.take_prefixed("L1::") || decoder.take_prefixed("L2::")) continue;
  decoder.ignore({"nc", "ca", "cg", "cs", "lu", "cv", "wb", "wt"});
}

Undefined load_from(Warp& warp, const Place& place, uint64_t address, void* to, uint32_t bytes, Route route) {
  if (place.space == Space::kShared) {
    warp.emit(MemoryRead{{Memory::kShared, bytes}});
    if (place.shared.cta != &warp.cta) place.shared.cta->note_visit(warp.access());
    return place.shared.cta->shared.load(place.shared.offset, to, bytes, warp.access(route));
  }
  if (place.space == Space::kGlobal) warp.emit(MemoryRead{{Memory::kGlobal, bytes, address}});
  std::memcpy(to, place.data, bytes);
  return {};
}

void store_to(Warp& warp, const Place& place, uint64_t address, const void* from, uint32_t bytes, Route route,
              Undefined data) {
  if (place.space == Space::kShared) {
    warp.emit(MemoryWrite{{Memory::kShared, bytes}});
    if (place.shared.cta != &warp.cta) place.shared.cta->note_visit(warp.access());
    return place.shared.cta->shared.store(place.shared.offset, from, bytes, warp.access(route), data);
  }
  if (place.space == Space::kGlobal) {
    warp.emit(MemoryWrite{{Memory::kGlobal, bytes, address}});
    check_output(warp.cluster, warp.actor(), data, address);
  }
  std::memcpy(place.writable(), from, bytes);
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
  VectorClock after = warp.clock;
  after.time += copy_ticks(bytes);
  warp.tick();
  warp.emit(CopyStarted{{warp.clock.time, after.time}});
  warp.cluster.defer(warp.actor(), [=, after = std::move(after), actor = warp.actor(), copy = std::move(copy)] {
    const Access access{&after, signal.barrier->copy_epoch(), actor, route};
    copy(access);
    signal.place.cta->note_visit(access);
    signal.barrier->complete_bytes(bytes, after, actor);
  });
}

}  // namespace fmha::sim
