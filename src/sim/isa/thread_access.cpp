#include "sim/isa/thread_access.hpp"

#include <bit>
#include <cstring>
#include <utility>

namespace fmha::sim {

Ordering take_ordering(Decoder& decoder) {
  decoder.ignore({"weak", "mmio"});
  Ordering ordering{.scope = take_scope(decoder, Scope::kGpu)};
  if (const std::optional<size_t> order =
          decoder.take_one_of({"acquire", "acq_rel", "release", "relaxed", "volatile"})) {
    ordering.via = Via::kStrong;
    ordering.acquires = *order <= 1;
    ordering.releases = *order == 1 || *order == 2;
  } else if (decoder.take("nc")) {
    ordering.via = Via::kReadOnly;
  } else if (decoder.take_one_of({"cg", "cv"})) {
    ordering.via = Via::kL2;
  }
  return ordering;
}

ThreadAccess::ThreadAccess(Warp& warp, Role role, const Ordering& ordering, const Address& operand, uint32_t bytes)
    : warp_(warp),
      role_(role),
      ordering_(ordering),
      access_(warp.access(ordering.is_strong() ? Route::kStrong : Route::kPlain)) {
  lanes_.pc = warp.actor().pc;
  lanes_.bytes = bytes;
  lanes_.is_write = role != Role::kLoad;
  if (ordering.is_strong()) {
    lanes_.kind = ordering.via == Via::kAtomic ? LaneAccess::Kind::kAtomic : LaneAccess::Kind::kVolatile;
    if (lanes_.is_write) warp.signal();
    if (ordering.releases) warp.release(ordering.scope);
    return;
  }
  const int first = first_lane(warp.active());
  const int last = std::bit_width(warp.active()) - 1;
  // Where all lanes store one value, any of them may signal it.
  access_.is_wide = role == Role::kLoad ? first != last : operand.of(warp, first) != operand.of(warp, last);
  access_.after_for_all_lanes = warp.clock_of_all_lanes().get();
}

inline void ThreadAccess::begin_shared(const SharedPlace& place, int lane) {
  reaches_shared_ = true;
  lanes_.add_shared(lane, place.cta->rank, place.offset);
  access_.is_remote = place.cta != &warp_.cta;
  if (access_.is_remote) place.cta->note_visit(access_);
  if (!ordering_.is_strong()) return;
  VectorClock& flag = warp_.cluster.flag_clock(place.offset);
  if (reads()) warp_.observe(flag, ordering_.acquires);
  if (signals()) flag.join(warp_.clock);
}

inline void ThreadAccess::begin_global(uint64_t address, int lane, const void* written) {
  lanes_.add(lane, address);
  if (!warp_.checks_hazards()) return;
  Cluster& cluster = warp_.cluster;
  cluster.global_accesses.add(address, lanes_.bytes, static_cast<const std::byte*>(written));
  if (!ordering_.is_strong() || cluster.global_flags.is_overwhelmed()) return;
  if (lanes_.lowest == lanes_.highest && lanes_.lanes != lane_bit(lane)) return;  // the first lane has done it all
  if (reads()) cluster.global_flags.read(address, lanes_.bytes, learnt_);
  if (!signals()) return;
  if (!passed_on_) passed_on_.emplace(warp_.clock.seen).join(cluster.id, warp_.clock.own);
  cluster.global_flags.write(address, lanes_.bytes, *passed_on_);
}

Undefined ThreadAccess::load(const Place& place, uint64_t address, int lane, void* to) {
  if (place.space == Space::kShared) {
    warp_.emit(MemoryRead{{Memory::kShared, lanes_.bytes}});
    begin_shared(place.shared, lane);
    return place.shared.cta->shared.load(place.shared.offset, to, lanes_.bytes, access_);
  }
  if (place.space == Space::kGlobal) {
    warp_.emit(MemoryRead{{Memory::kGlobal, lanes_.bytes, address}});
    begin_global(address, lane, nullptr);
  }
  std::memcpy(to, place.data, lanes_.bytes);
  return {};
}

void ThreadAccess::store(const Place& place, uint64_t address, int lane, const void* from, Undefined data) {
  if (place.space != Space::kLocal && std::memcmp(place.data, from, lanes_.bytes) == 0)
    lanes_.unchanged |= lane_bit(lane);
  if (place.space == Space::kShared) {
    warp_.emit(MemoryWrite{{Memory::kShared, lanes_.bytes}});
    begin_shared(place.shared, lane);
    return place.shared.cta->shared.store(place.shared.offset, from, lanes_.bytes, access_, data);
  }
  if (place.space == Space::kGlobal) {
    warp_.emit(MemoryWrite{{Memory::kGlobal, lanes_.bytes, address}});
    warp_.emit(GlobalStoring{address, lanes_.bytes, static_cast<const std::byte*>(from), lane});
    check_output(warp_.cluster, warp_.actor(), data, address);
    begin_global(address, lane, from);
  }
  std::memcpy(place.writable(), from, lanes_.bytes);
}

const Access& ThreadAccess::begin_update(const Place& place, uint64_t address, int lane) {
  const Memory memory = place.space == Space::kShared ? Memory::kShared : Memory::kGlobal;
  if (place.space != Space::kShared && place.space != Space::kGlobal) return access_;
  warp_.emit(MemoryRead{{memory, lanes_.bytes, address}});
  warp_.emit(MemoryWrite{{memory, lanes_.bytes, address}});
  if (memory == Memory::kShared) {
    begin_shared(place.shared, lane);
  } else {
    warp_.emit(GlobalStoring{address, lanes_.bytes, nullptr, lane});
    begin_global(address, lane, nullptr);
  }
  return access_;
}

void ThreadAccess::finish() {
  const bool is_strong = ordering_.is_strong();
  AccessLog& log = warp_.cluster.global_accesses;
  const bool reaches_global = log.is_open();
  ClockSnapshot narrower;
  if (reaches_global) narrower = is_strong ? warp_.snapshot() : warp_.clock_of_all_lanes();
  if (reaches_global && is_strong && reads()) warp_.observe(learnt_);
  if (ordering_.acquires) warp_.acquire(ordering_.scope);
  if (reaches_global)
    log.close({.actor = access_.actor,
               .epoch = access_.epoch,
               .via = ordering_.via,
               .scope = ordering_.scope,
               .is_write = lanes_.is_write,
               .is_wide = access_.is_wide && lanes_.is_write},
              warp_.snapshot(), std::move(narrower));
  if (access_.is_wide && (reaches_shared_ || (reaches_global && lanes_.is_write))) warp_.note_wide_access();
  warp_.lane_shadow.access(lanes_);
  if (lanes_.lanes != 0) warp_.emit(LanesAccessed{lanes_});
  if (!is_strong) return;
  if (signals()) warp_.lane_shadow.signal(warp_.active(), true);
  if (reads()) warp_.lane_shadow.wait(warp_.active(), true);
  if (lanes_.is_write) warp_.tick();
}

}  // namespace fmha::sim
