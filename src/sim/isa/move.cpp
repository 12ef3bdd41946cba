// Moves, and arithmetic on addresses.
#include "sim/isa/move.hpp"

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"
#include "sim/machine/addressing.hpp"

namespace fmha::sim {
namespace {

using Kind = ptx::Operand::Kind;

Type part_type(const Type& whole, size_t parts) {
  if ((parts != 2 && parts != 4) || whole.bits > 64 || whole.bits < static_cast<int>(8 * parts))
    throw Refusal("a .{} cannot have {} parts", whole.name, parts);
  return {"bits", Type::Kind::kBits, whole.bits / static_cast<int>(parts)};
}

/// `mov.b32 d, {a, b}`
void decode_pack(Decoder& decoder, const Type& type, Reg whole) {
  const size_t count = decoder.peek().items.size();
  const Type part = part_type(type, count);
  const std::vector<Reg> parts = decoder.sources(part, count);
  if (part.bits == 32) return emit_copy(decoder);
  decoder.emit([=](Warp& warp) {
    Lanes<uint64_t> packed{};
    for (size_t i = 0; i < count; ++i)
      for (int lane = 0; lane < kWarpSize; ++lane)
        packed[lane] |= extend(warp.registers.words(parts[i])[lane], part) << i * part.bits;
    if (whole.wide) return warp.write(whole, packed);
    warp.write(whole, map_lanes<uint32_t>(std::identity{}, packed));
  });
  decoder.instruction.flow.rule = [=](const Warp& warp, size_t n) {
    Taint taint;
    for (size_t i = 0; i < count; ++i)
      if (const size_t half = i * part.bits / 16; half / 2 == n)
        (half % 2 == 0 ? taint.low : taint.high) |= warp.shadow.taint(parts[i]).low;
    return taint;
  };
}

/// `mov.b32 {a, b}, d`
void decode_unpack(Decoder& decoder, const Type& type) {
  const size_t count = decoder.peek().items.size();
  const Type part = part_type(type, count);
  const std::vector<Reg> parts = decoder.destinations(part, count);
  const Reg whole = decoder.source(type);
  if (part.bits == 32) return emit_copy(decoder);
  if (decoder.instruction.flow.destinations.size() != count) throw Refusal("its operands differ in width");
  const auto word_of = [=](size_t i) { return Reg{whole.slot + static_cast<uint32_t>(i * part.bits / 32)}; };
  decoder.emit([=](Warp& warp) {
    for (size_t i = 0; i < count; ++i) {
      const auto field = [&](uint32_t word) { return extend(word >> i * part.bits % 32, part); };
      warp.write(parts[i], map_lanes<uint32_t>(field, warp.read<uint32_t>(word_of(i))));
    }
  });
  decoder.instruction.flow.rule = [=](const Warp& warp, size_t n) {
    const Taint taint = warp.shadow.taint(word_of(n));
    return Taint::whole(n * part.bits % 32 < 16 ? taint.low : taint.high);
  };
}

bool is_timer(const ptx::Operand& operand) {
  return operand.name.starts_with("%clock") || operand.name.starts_with("%globaltimer");
}
bool has_parts(const ptx::Operand& operand) { return operand.kind == Kind::kVector && operand.items.size() > 1; }

/// Either side may be a `.b128` register, or a pair of `.b64` ones.
void decode_mov128(Decoder& decoder) {
  has_parts(decoder.peek()) ? decoder.destinations(kB64, 2) : decoder.destinations(kB128, 1);
  has_parts(decoder.peek()) ? decoder.sources(kB64, 2) : decoder.sources(kB128, 1);
  emit_copy(decoder);
}

void decode_mov(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (type == kB128) return decode_mov128(decoder);
  if (has_parts(decoder.peek())) return decode_unpack(decoder, type);
  const Reg result = decoder.destination(type);
  if (has_parts(decoder.peek())) return decode_pack(decoder, type, result);
  if (is_timer(decoder.peek())) {
    const int shift = decoder.take_operand().name.ends_with("_hi") ? 32 : 0;
    return decoder.emit([=](Warp& warp) { warp.registers.fill(result, warp.clock.time >> shift, warp.active()); });
  }
  decoder.source(type);
  emit_copy(decoder);
}

void decode_cvta(Decoder& decoder) {
  using namespace address_map;
  const bool from_generic = decoder.take("to");
  const Space space = decoder.take_space();
  decoder.require("u64");
  if (space == Space::kParam && !from_generic)
    return emit_lanewise<uint64_t, uint64_t>(decoder, [](uint64_t address) { return widen_param_address(address); });
  const bool is_shared = space == Space::kShared || space == Space::kSharedCluster;
  const uint64_t base = is_shared ? kSharedBase : space == Space::kLocal ? kLocalBase : 0;
  emit_lanewise<uint64_t, uint64_t>(decoder,
                                    [=](uint64_t address) { return from_generic ? address - base : address | base; });
}

void decode_isspacep(Decoder& decoder) {
  using namespace address_map;
  const Space space = decoder.take_space();
  const Reg result = decoder.destination(kPred);
  const Reg pointer = decoder.source(kB64);
  decoder.emit([=](Warp& warp) {
    const auto is_inside = [&](uint64_t address) {
      const uint64_t region = region_of(address);
      switch (space) {
        case Space::kShared: return region == kSharedRegion && rank_of(static_cast<uint32_t>(address)) == warp.cta.rank;
        case Space::kSharedCluster: return region == kSharedRegion;
        case Space::kLocal: return region == kLocalRegion;
        case Space::kParam: return region == kParamRegion;
        case Space::kGlobal: return region >= kParamRegion;
        default: return false;
      }
    };
    warp.write(result, map_lanes<uint32_t>(is_inside, warp.read<uint64_t>(pointer)));
  });
}

void decode_mapa(Decoder& decoder) {
  using namespace address_map;
  decoder.take_space();
  with_word(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<T, T, uint32_t>(decoder, [](uint64_t address, uint32_t rank) {
      return address >> 32 << 32 | shared_address(rank, offset_of(static_cast<uint32_t>(address)));
    });
  });
}

void decode_getctarank(Decoder& decoder) {
  using namespace address_map;
  decoder.take_space();
  with_word(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<uint32_t, T>(decoder, [](T address) { return rank_of(static_cast<uint32_t>(address)); });
  });
}

/// There is no cache to have a policy.
void decode_createpolicy(Decoder& decoder) {
  const Reg policy = decoder.destination(kB64);
  decoder.emit_nothing();
  decoder.emit([=](Warp& warp) { warp.registers.fill(policy, 0, warp.active()); });
}

constexpr auto kMoveForms = std::to_array<Form>({
    {"mov", decode_mov},
    {"cvta", decode_cvta},
    {"isspacep", decode_isspacep},
    {"mapa", decode_mapa, &ArchSpec::has_clusters},
    {"getctarank", decode_getctarank, &ArchSpec::has_clusters},
    {"createpolicy", decode_createpolicy},
});

}  // namespace

std::span<const Form> move_forms() { return kMoveForms; }

void emit_copy(Decoder& decoder) {
  DataFlow& flow = decoder.instruction.flow;
  if (flow.sources.size() != flow.destinations.size()) throw Refusal("its operands differ in width");
  flow.is_copy = true;
  decoder.emit([](Warp& warp) {
    const DataFlow& slots = warp.instruction().flow;
    for (size_t i = 0; i < slots.sources.size(); ++i)
      warp.write({slots.destinations[i]}, warp.registers.words({slots.sources[i]}));
  });
}

}  // namespace fmha::sim
