// Shuffles, votes and reductions across a warp.
#include <algorithm>

#include "sim/isa/floating.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"

namespace fmha::sim {
namespace {

Reg decode_members(Decoder& decoder) {
  const Reg members = decoder.source(kB32);
  decoder.instruction.collective = Collective{members};
  return members;
}

/// The active lanes among those that `lane` names. Throws KernelFault if it leaves itself out.
LaneMask group_of(const Warp& warp, Reg members, int lane) {
  const LaneMask named = warp.registers.words(members)[lane];
  if (!has_lane(named, lane))
    throw KernelFault(HazardKind::kBarrierMisuse, "lane {} executes this, but is not in its member mask {:#010x}", lane,
                      named);
  return named & warp.active();
}

struct Shuffle {
  enum Mode : uint8_t { kUp, kDown, kButterfly, kIndex };

  Mode mode;
  std::pair<Reg, std::optional<Reg>> results;
  Reg value;
  Reg distance;
  Reg bounds;  ///< a segment mask above a clamp
  Reg members;

  /// Nothing if the lane is out of range, and so keeps its own value.
  std::optional<int> source_lane(const Warp& warp, int lane) const {
    const auto field = [&](Reg reg, int shift) {
      return static_cast<int>(warp.registers.words(reg)[lane] >> shift) & 31;
    };
    const int segment = field(bounds, 8);
    const int limit = (lane & segment) | (field(bounds, 0) & ~segment);
    const int step = field(distance, 0);
    const int source = std::array{lane - step, lane + step, lane ^ step, (lane & segment) | (step & ~segment)}[mode];
    return (mode == kUp ? source >= limit : source <= limit) ? std::optional(source) : std::nullopt;
  }
};

void execute(const Shuffle& op, Warp& warp) {
  Lanes<uint32_t> values{};
  LaneMask in_range = 0;
  for (const int lane : EachLane(warp.active())) {
    group_of(warp, op.members, lane);
    const std::optional<int> source = op.source_lane(warp, lane);
    values[lane] = warp.registers.words(op.value)[source.value_or(lane)];
    in_range |= source ? lane_bit(lane) : 0;
  }
  warp.write(op.results.first, values);
  if (op.results.second) warp.registers.write_predicate(*op.results.second, in_range, warp.active());
}

void decode_shfl(Decoder& decoder) {
  decoder.require("b32");
  const Shuffle op{static_cast<Shuffle::Mode>(decoder.require_one_of({"up", "down", "bfly", "idx"})),
                   decoder.destination_pair(kB32),
                   decoder.source(kB32),
                   decoder.source(kB32),
                   decoder.source(kB32),
                   decode_members(decoder)};
  decoder.emit_op(op);
  decoder.instruction.flow.rule = [op](const Warp& warp, size_t n) {
    // A lane that takes no part has no value to give.
    const Taint before = warp.shadow.taint(op.value) | Taint::whole(~warp.active());
    Taint after;
    for (const int lane : EachLane(n == 0 ? warp.active() : 0)) {
      const int source = op.source_lane(warp, lane).value_or(lane);
      after = after | Taint{(before.low >> source & 1) << lane, (before.high >> source & 1) << lane};
    }
    return after;
  };
}

/// `result(group, lane)` is each active lane's result.
template <class Function>
void emit_for_groups(Decoder& decoder, Reg destination, Function result) {
  const Reg members = decode_members(decoder);
  decoder.emit([=](Warp& warp) {
    Lanes<uint32_t> values{};
    for (const int lane : EachLane(warp.active())) values[lane] = result(warp, group_of(warp, members, lane), lane);
    warp.write(destination, values);
  });
}

void decode_vote(Decoder& decoder) {
  const size_t mode = decoder.require_one_of({"all", "any", "uni", "ballot"});
  const Reg result = decoder.destination(decoder.take_type().is_wide() ? kB64 : kB32);
  const Predicate vote = decoder.predicate();
  const Reg members = decode_members(decoder);
  decoder.emit([=](Warp& warp) {
    const LaneMask votes = warp.registers.lanes_where(vote);
    for (const int lane : EachLane(warp.active())) {
      const LaneMask group = group_of(warp, members, lane);
      const LaneMask yes = votes & group;
      warp.registers.set(result, lane,
                         std::array<uint32_t, 4>{yes == group, yes != 0, yes == group || yes == 0, yes}[mode]);
    }
  });
  // Padding rows vote on whether to skip a rescale, which changes nothing for the real ones.
  decoder.instruction.flow.rule = [](const Warp&, size_t) { return Taint{}; };
}

LaneMask lanes_equal_to(const Warp& warp, Reg value, LaneMask group, int lane) {
  LaneMask equal = 0;
  for (const int other : EachLane(group))
    equal |= warp.registers.get(value, other) == warp.registers.get(value, lane) ? lane_bit(other) : 0;
  return equal;
}

void decode_match_any(Decoder& decoder) {
  const Reg result = decoder.destination(kB32);
  const Reg value = decoder.source(decoder.take_type());
  emit_for_groups(decoder, result, [value](const Warp& warp, LaneMask group, int lane) {
    return lanes_equal_to(warp, value, group, lane);
  });
}

void decode_match_all(Decoder& decoder) {
  const auto results = decoder.destination_pair(kB32);
  const Reg value = decoder.source(decoder.take_type());
  const Reg members = decode_members(decoder);
  decoder.emit([=](Warp& warp) {
    Lanes<uint32_t> matches{};
    for (const int lane : EachLane(warp.active())) {
      const LaneMask group = group_of(warp, members, lane);
      matches[lane] = lanes_equal_to(warp, value, group, lane) == group ? group : 0;
    }
    warp.write(results.first, matches);
    if (results.second)
      warp.write(*results.second, map_lanes<uint32_t>([](LaneMask match) { return match != 0; }, matches));
  });
}

/// `combine` takes and gives the bits of a value.
template <class Combine>
void emit_reduction(Decoder& decoder, const Type& type, Combine combine) {
  const Reg result = decoder.destination(kB32);
  const Reg value = decoder.source(type);
  emit_for_groups(decoder, result, [=](const Warp& warp, LaneMask group, int lane) {
    const Lanes<uint32_t>& words = warp.registers.words(value);
    uint32_t total = words[lane];
    // A float meets itself too, which applies `.abs` in a group of one.
    for (const int other : EachLane(type.is_float() ? group : group & ~lane_bit(lane)))
      total = combine(total, words[other]);
    return total;
  });
  decoder.instruction.flow.rule = [value](const Warp& warp, size_t) {
    return Taint::whole((warp.shadow.taint(value).any() & warp.active()) != 0 ? kAllLanes : 0);
  };
}

void decode_redux(Decoder& decoder) {
  if (decoder.take("f32")) {
    decoder.require_feature(&ArchSpec::has_float_redux);
    return emit_reduction(decoder, kF32, FloatReduction::take(decoder));
  }
  const size_t operation = decoder.require_one_of({"add", "min", "max", "and", "or", "xor"});
  const bool is_signed = decoder.require_one_of({"s32", "u32", "b32"}) == 0;
  emit_reduction(decoder, kB32, [=](uint32_t a, uint32_t b) {
    const bool is_less = is_signed ? static_cast<int32_t>(a) < static_cast<int32_t>(b) : a < b;
    return std::array{a + b, is_less ? a : b, is_less ? b : a, a & b, a | b, a ^ b}[operation];
  });
}

void decode_elect(Decoder& decoder) {
  const auto results = decoder.destination_pair(kB32);
  if (!results.second) throw Refusal("it needs a predicate to write");
  const Reg members = decode_members(decoder);
  decoder.emit([=](Warp& warp) {
    for (const int lane : EachLane(warp.active())) {
      const int leader = first_lane(group_of(warp, members, lane));
      warp.registers.set(results.first, lane, leader);
      warp.registers.set(*results.second, lane, lane == leader ? 1 : 0);
    }
  });
}

void decode_activemask(Decoder& decoder) {
  decoder.require("b32");
  decoder.emit(
      [result = decoder.destination(kB32)](Warp& warp) { warp.registers.fill(result, warp.active(), warp.active()); });
}

constexpr auto kWarpCollectiveForms = std::to_array<Form>({
    {"shfl.sync", decode_shfl},
    {"vote.sync", decode_vote},
    {"match.any.sync", decode_match_any},
    {"match.all.sync", decode_match_all},
    {"redux.sync", decode_redux},
    {"elect.sync", decode_elect, &ArchSpec::has_sm90_ptx},
    {"activemask", decode_activemask},
});

}  // namespace

std::span<const Form> warp_collective_forms() { return kWarpCollectiveForms; }

}  // namespace fmha::sim
