#include "sim/hazards/shadow_memory.hpp"

#include <algorithm>
#include <utility>

#include "core/math.hpp"

namespace fmha::sim {
namespace {

uint16_t byte_mask(uint32_t offset, uint32_t bytes) {
  return static_cast<uint16_t>(((1U << bytes) - 1) << offset % ShadowMemory::kChunkBytes);
}

bool both_strong(Route a, Route b) { return a == Route::kStrong && b == Route::kStrong; }
bool is_async(Route route) { return route == Route::kAsyncCopy || route == Route::kAsyncProxy; }

/// A wait for a copy is all that it takes, so the commonest case needs no look at fences.
bool may_need_fences(Route earlier, const Access& later) {
  return !is_async(earlier) || later.after_for_all_lanes != nullptr;
}

}  // namespace

void WritesSeen::add(Epoch epoch, bool needs_proxy_fence) {
  for (Write& write : writes_) {
    if (write.epoch.agent != epoch.agent) continue;
    write.epoch.count = std::max(write.epoch.count, epoch.count);
    return;
  }
  writes_.push_back({epoch, needs_proxy_fence});
}

bool WritesSeen::are_all_before(const VectorClock& clock) const {
  return std::ranges::all_of(writes_, [&](const Write& write) {
    return write.needs_proxy_fence ? clock.covers(write.epoch, Order::kSharedProxy) : clock.covers(write.epoch);
  });
}

/// For an access that did come after the earlier one, but perhaps not by the memory model. Shared memory has no cache,
/// so a card gets these right, unless the signal can overtake a store to another CTA.
void ShadowMemory::check_fences(const Record& earlier, uint32_t offset, const Access& access, bool is_write) {
  if (earlier.agent == access.epoch.agent) return;
  const auto report = [&](Harm harm, std::string_view why) {
    report_race(earlier, offset, access, is_write, harm, why);
  };
  if (access.after_for_all_lanes != nullptr && !access.after_for_all_lanes->covers(earlier.epoch()))
    return report(Harm::kTolerated, "only some lanes of a warp wait, and no __syncwarp() follows");
  if (earlier.route != Route::kPlain) return;
  if (earlier.is_wide && !access.after->covers(earlier.epoch(), Order::kAllLanes))
    return report(Harm::kTolerated, "only some lanes of a warp signal, and no __syncwarp() comes first");

  const bool is_same_cta = earlier.actor.cta_rank == access.actor.cta_rank;
  if ((is_same_cta && earlier.actor.warp == access.actor.warp) || (earlier.is_write && is_async(access.route))) return;
  if (!access.after->covers(earlier.epoch(), Order::kCta))
    report(earlier.is_write && earlier.is_remote ? Harm::kReal : Harm::kTolerated,
           "the signal or the wait is volatile or relaxed, and has no fence");
  else if (!is_same_cta && earlier.is_write && !access.after->covers(earlier.epoch(), Order::kCluster))
    report(Harm::kTolerated, "the signal releases only at .cta scope, where the other block needs .cluster");
}

ShadowMemory::ShadowMemory(uint32_t bytes, HazardLog& log, Namer namer, std::pmr::memory_resource* arena)
    : chunks_(arena), log_(log), namer_(std::move(namer)) {
  const uint32_t count = ceil_div(bytes, kChunkBytes);
  chunks_.reserve(count);
  for (uint32_t i = 0; i < count; ++i) chunks_.push_back({std::pmr::vector<Record>(arena)});
}

Undefined ShadowMemory::read(uint32_t offset, uint32_t bytes, const Access& access) {
  if (chunks_.empty()) return {};
  Chunk& chunk = chunks_[offset / kChunkBytes];
  const uint16_t mask = byte_mask(offset, bytes);

  uint16_t unrecorded = mask;
  Record* spare = nullptr;
  for (Record& record : chunk.records) {
    if (record.is_write) {
      if ((record.bytes & mask) != 0) check_read(record, offset, access);
    } else if (record.agent == access.epoch.agent && record.route == access.route) {
      if (record.count < access.epoch.count) {
        record.bytes &= ~mask;
      } else {
        if (record.count == access.epoch.count && record.actor.pc == access.actor.pc) record.bytes |= mask;
        unrecorded &= ~record.bytes;
      }
    }
    if (record.bytes == 0) spare = &record;
  }
  if (unrecorded != 0) {
    const Record record{access.epoch.count, access.epoch.agent, unrecorded, access.actor, access.route, false,
                        access.is_wide,     access.is_remote};
    (spare != nullptr ? *spare : chunk.records.emplace_back()) = record;
  }

  const uint32_t undefined = chunk.undefined & mask;
  return {undefined >> offset % kChunkBytes, (chunk.never_written & mask) != 0 ? access.actor.pc : chunk.origin_pc};
}

void ShadowMemory::write(uint32_t offset, uint32_t bytes, const Access& access, Undefined data, bool changes_value) {
  if (chunks_.empty()) return;
  Chunk& chunk = chunks_[offset / kChunkBytes];
  const uint16_t mask = byte_mask(offset, bytes);

  Record own{access.epoch.count, access.epoch.agent, mask, access.actor, access.route, true,
             access.is_wide,     access.is_remote};
  for (Record& record : chunk.records) {
    const bool same_store =
        record.is_write && record.agent == own.agent && record.count == own.count && record.actor.pc == own.actor.pc;
    if ((record.bytes & mask) != 0 && !access.after->covers(record.epoch())) {
      if (both_strong(record.route, access.route)) {
        if (record.agent != own.agent) continue;  // stays, as a later plain access must come after both
      } else if (changes_value || !record.is_write) {
        report_race(record, offset, access, true);
      }
    } else if ((record.bytes & mask) != 0 && may_need_fences(record.route, access) &&
               (changes_value || !record.is_write)) {
      check_fences(record, offset, access, true);
    }
    if (same_store) own.bytes |= record.bytes;
    record.bytes &= ~own.bytes;
  }
  std::erase_if(chunk.records, [](const Record& record) { return record.bytes == 0; });
  chunk.records.push_back(own);

  chunk.never_written &= ~mask;
  chunk.undefined = (chunk.undefined & ~mask) | (data.bytes << offset % kChunkBytes & mask);
  if (data.bytes != 0) chunk.origin_pc = data.origin_pc;
}

inline void ShadowMemory::check_read(const Record& write, uint32_t offset, const Access& access) {
  const bool needs_proxy_fence = access.route == Route::kAsyncProxy && !is_async(write.route);
  if (access.writes_seen != nullptr) access.writes_seen->add(write.epoch(), needs_proxy_fence);
  if (!access.after->covers(write.epoch())) [[unlikely]] {
    if (!both_strong(write.route, access.route)) report_race(write, offset, access, false);
  } else if (needs_proxy_fence && !access.after->covers(write.epoch(), Order::kSharedProxy)) [[unlikely]] {
    log_.report(HazardKind::kMissingProxyFence, access.actor, write.actor, [&] {
      return fmt::format(
          "this reads {} through the async proxy, with no fence.proxy.async since a thread stored there. "
          "Put the fence after the store, before the writer signals",
          namer_(offset));
    });
  } else if (may_need_fences(write.route, access)) {
    check_fences(write, offset, access, false);
  }
}

/// The reader is named first, so that a race reads the same whichever side a schedule ran first.
void ShadowMemory::report_race(const Record& earlier, uint32_t offset, const Access& access, bool is_write, Harm harm,
                               std::string_view why) {
  const bool swap = is_write && !earlier.is_write;
  const Route other_route = swap ? access.route : earlier.route;
  log_.report({HazardKind::kRace, harm}, swap ? earlier.actor : access.actor, swap ? access.actor : earlier.actor, [&] {
    const char* verb = is_write && earlier.is_write ? "writes" : "reads";
    const char* other = is_async(other_route) ? "an asynchronous write" : "a store";
    return why.empty()
               ? fmt::format("this {} {}, and no wait or barrier orders it with {} there", verb, namer_(offset), other)
               : fmt::format("this {} {}, and is not ordered with {} there: {}", verb, namer_(offset), other, why);
  });
}

}  // namespace fmha::sim
