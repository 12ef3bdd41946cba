#include "sim/hazards/lane_shadow.hpp"

#include <string>

#include "sim/machine/cluster.hpp"
#include "sim/machine/lookahead.hpp"

namespace fmha::sim {
namespace {

// These limits can hide a race, but never make one up.
constexpr size_t kLaneChunks = 128;
constexpr size_t kMaxLaneReads = 12;
constexpr size_t kMaxLaneWrites = 4096;
constexpr size_t kMaxLaneEvents = 64;

std::string name_of_place(const Cluster& cluster, uint64_t address) {
  if (address < LaneAccess::kShared) return "global memory at " + cluster.grid.memory.name_of(address);
  return cluster.ctas.front().shared.name_of(address_map::offset_of(static_cast<uint32_t>(address)));
}

}  // namespace

void LaneShadow::meet(LaneMask lanes) {
  if ((warp_.paths.live() & ~lanes) == 0)
    clear();
  else
    note({Event::kMeet, false, lanes});
}

void LaneShadow::note(Event event) {
  if (is_empty()) return;
  events_.push_back(event);
  if (events_.size() > kMaxLaneEvents) clear();
}

void LaneShadow::clear() {
  if (is_empty()) return;
  events_.clear();
  reads_.clear();
  landed_.clear();
  writes_.clear();
  ++generation_;
  lowest_written_ = ~uint64_t{0};
  end_of_written_ = 0;
}

LaneShadow::Moment LaneShadow::now(const LaneAccess& access) const {
  return {access.pc, access.kind, warp_.paths.current().lanes, warp_.paths.merges(), events_.size()};
}

LaneMask LaneShadow::followers(LaneMask lanes, const Moment& moment, bool trusts_volatile) const {
  bool is_signalled = false;
  for (const Event& event : std::span(events_).subspan(moment.events)) {
    if (event.is_volatile && !trusts_volatile) continue;
    const bool takes_part = (event.lanes & lanes) != 0;
    if (event.kind == Event::kSignal)
      is_signalled |= takes_part;
    else if (event.kind == Event::kWait ? is_signalled : takes_part)
      lanes |= event.lanes;
  }
  return lanes;
}

LaneShadow::Chunk& LaneShadow::slot_for(uint64_t number) {
  return chunks_[(number ^ number / kLaneChunks ^ number / (kLaneChunks * kLaneChunks)) % kLaneChunks];
}

template <class Body>
void LaneShadow::for_each_written(const LaneAccess& access, int lane, const Body& body) {
  for (uint64_t at = access.addresses[lane]; at < access.addresses[lane] + access.bytes; at += kChunkBytes) {
    const Chunk& chunk = slot_for(at / kChunkBytes);
    if (chunk.number != at / kChunkBytes || chunk.generation != generation_) continue;
    const uint32_t first = at % kChunkBytes;
    for (uint32_t byte = first; byte < first + std::min(access.bytes, kChunkBytes); ++byte) {
      const bool is_like_last = byte > first && chunk.writers[byte] == chunk.writers[byte - 1] &&
                                chunk.moments[byte] == chunk.moments[byte - 1];
      if (chunk.writers[byte] != 0 && !is_like_last) body(chunk, byte);
    }
  }
}

void LaneShadow::land(const LaneAccess& copy) {
  if (landed_.size() < kMaxLaneReads) landed_.push_back({copy, {copy.pc, copy.kind, kAllLanes, 0, events_.size()}});
}

void LaneShadow::access(const LaneAccess& access) {
  if (access.lanes == 0 || !warp_.checks_hazards()) return;
  if (writes_.size() >= kMaxLaneWrites) clear();
  for (const Read& copy : landed_) record_write(copy.access, copy.moment);
  landed_.clear();

  const Moment moment = now(access);
  const bool is_matrix = access.kind == LaneAccess::Kind::kMatrix;
  const bool may_overlap = access.lowest < end_of_written_ && access.highest + access.bytes > lowest_written_;
  if (is_matrix && access.is_write) {  // all lanes come after it, so it only replaces what single lanes wrote
    if (may_overlap) record_write(access, moment);
    return;
  }
  if (may_overlap) check_against_writes(access, moment);
  if (access.is_write) {
    record_write(access, moment);
    check_earlier_reads(access, moment);
  } else if (!is_matrix) {
    if (reads_.size() == kMaxLaneReads) reads_.pop_front();
    reads_.push_back({access, moment});
  }
}

void LaneShadow::check_against_writes(const LaneAccess& access, const Moment& moment) {
  for (const int lane : EachLane(access.lanes & ~access.unchanged)) {
    const LaneMask lanes = access.kind == LaneAccess::Kind::kMatrix ? warp_.paths.live() : lane_bit(lane);
    for_each_written(access, lane, [&](const Chunk& chunk, uint32_t byte) {
      const Moment& written = writes_[chunk.moments[byte]];
      // Lanes that store one value stand for each other, but each atomic adds something of its own.
      const LaneMask writers = chunk.writers[byte] & (written.kind == LaneAccess::Kind::kAtomic ? ~lanes : kAllLanes);
      if (writers != 0 && (lanes & ~writers) != 0)
        check({written, writers, true}, {moment, lanes, access.is_write}, chunk.number * kChunkBytes + byte);
    });
  }
}

void LaneShadow::record_write(const LaneAccess& access, const Moment& moment) {
  chunks_.resize(kLaneChunks);
  const auto index = static_cast<uint16_t>(writes_.size());
  writes_.push_back(moment);
  lowest_written_ = std::min(lowest_written_, access.lowest);
  end_of_written_ = std::max(end_of_written_, access.highest + access.bytes);
  for (const int lane : EachLane(access.lanes)) {
    const LaneMask writers = access.kind == LaneAccess::Kind::kMatrix ? kAllLanes : lane_bit(lane);
    const bool joins = has_lane(access.unchanged, lane) || access.kind == LaneAccess::Kind::kAtomic;
    for (uint64_t at = access.addresses[lane]; at < access.addresses[lane] + access.bytes; at += kChunkBytes) {
      Chunk& chunk = slot_for(at / kChunkBytes);
      if (chunk.number != at / kChunkBytes || chunk.generation != generation_) chunk = {at / kChunkBytes, generation_};
      const uint32_t first = at % kChunkBytes;
      if (!joins && chunk.writers[first] != 0 && chunk.moments[first] == index && chunk.writers[first] != writers)
        check({moment, chunk.writers[first], true}, {moment, writers, true}, at);
      for (uint32_t byte = first; byte < first + std::min(access.bytes, kChunkBytes); ++byte) {
        const bool keeps = joins && chunk.writers[byte] != 0;
        chunk.writers[byte] = (keeps ? chunk.writers[byte] : 0) | writers;
        if (!keeps || access.kind == LaneAccess::Kind::kAtomic) chunk.moments[byte] = index;
      }
    }
  }
}

void LaneShadow::check_earlier_reads(const LaneAccess& write, const Moment& moment) {
  for (const Read& read : reads_) {
    if (read.access.lowest >= write.highest + write.bytes || read.access.highest + read.access.bytes <= write.lowest)
      continue;
    for (const int lane : EachLane(read.access.lanes)) {
      for_each_written(read.access, lane, [&](const Chunk& chunk, uint32_t byte) {
        const LaneMask writers = chunk.writers[byte] & ~write.unchanged;
        if (chunk.moments[byte] == writes_.size() - 1 && (writers & ~lane_bit(lane)) != 0)
          check({read.moment, lane_bit(lane), false}, {moment, writers, true}, chunk.number * kChunkBytes + byte);
      });
    }
  }
}

/// Lanes that run together keep the order of their instructions on every card so far, though nothing promises it.
/// Lanes on different sides of a branch do not.
void LaneShadow::check(const Side& earlier, const Side& later, uint64_t address) {
  using Kind = LaneAccess::Kind;
  const auto is_strong = [](const Side& side) {
    return side.moment.kind == Kind::kVolatile || side.moment.kind == Kind::kAtomic;
  };
  const bool both_strong = is_strong(earlier) && is_strong(later);
  const LaneMask unordered = later.lanes & ~followers(earlier.lanes, earlier.moment, !both_strong);
  if (unordered == 0) return;

  const bool are_apart = (earlier.moment.path & unordered) == 0 && earlier.moment.merges == later.moment.merges;
  const bool is_one_store = &earlier.moment == &later.moment;
  const Side& first = earlier.is_write ? later : earlier;  // the reader, if there is one
  const Side& second = earlier.is_write ? earlier : later;
  if (both_strong && (are_apart || first.is_write || is_polling(warp_.cluster.grid.program, first.moment.pc))) return;

  const Harm harm = both_strong ? Harm::kDoubtful : are_apart || is_one_store ? Harm::kReal : Harm::kTolerated;
  const auto actor_of = [&](const Side& side) { return Actor{side.moment.pc, warp_.cta.rank, warp_.index}; };
  const auto lane_of = [&](const Side& side) { return first_lane(&side == &later ? unordered : side.lanes); };
  warp_.cluster.log.report({HazardKind::kRace, harm}, actor_of(first), actor_of(second), [&] {
    const std::string place = name_of_place(warp_.cluster, address);
    if (is_one_store)
      return fmt::format("lanes {} and {} store different values to {}", lane_of(second), lane_of(first), place);
    return fmt::format("lane {} {} {}, which lane {} of the same warp writes, with no __syncwarp() between{}",
                       lane_of(first), first.is_write ? "writes" : "reads", place, lane_of(second),
                       are_apart ? ". They are on different sides of a branch" : "");
  });
}

}  // namespace fmha::sim
