// Comparison and selection.
#include <cmath>

#include "sim/isa/floating.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"

namespace fmha::sim {
namespace {

/// A comparison is the set of relations for which it holds.
enum Relation : uint32_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };

uint32_t take_relations(Decoder& decoder) {
  if (const auto index = decoder.take_one_of({"lo", "ls", "hi", "hs"}))
    return std::array<uint32_t, 4>{kLess, kLess | kEqual, kGreater, kGreater | kEqual}[*index];
  // In the order of their sets, from 1.
  return 1 + static_cast<uint32_t>(decoder.require_one_of(
                 {"lt", "eq", "le", "gt", "ne", "ge", "num", "nan", "ltu", "equ", "leu", "gtu", "neu", "geu"}));
}

template <class T>
Lanes<uint32_t> compare(const Lanes<T>& a, const Lanes<T>& b, uint32_t relations) {
  const auto holds = [relations](T x, T y) {
    const uint32_t ordered =
        (x < y ? uint32_t{kLess} : 0) | (x == y ? uint32_t{kEqual} : 0) | (x > y ? uint32_t{kGreater} : 0);
    return ((ordered == 0 ? uint32_t{kUnordered} : ordered) & relations) != 0;
  };
  return map_lanes<uint32_t>(holds, a, b);
}

/// `setp`, `set`: 0 or 1 in each lane, for the low or the high value of the operands.
struct Comparison {
  Type type;
  uint32_t relations = 0;
  bool ftz = false;
  Reg a;
  Reg b;
  Lanes<uint32_t> (*test)(const Comparison&, const Warp&, int half) = nullptr;
  uint32_t truth_table = 0;  ///< by twice the comparison plus `with`; 0 if there is no third operand
  Predicate with;

  Lanes<uint32_t> combined(const Warp& warp, const Lanes<uint32_t>& holds) const {
    if (truth_table == 0) return holds;
    const auto combine = [&](uint32_t x, uint32_t y) {
      return truth_table >> (2 * x + ((y & 1) ^ (with.negated ? 1 : 0))) & 1;
    };
    return map_lanes<uint32_t>(combine, holds, warp.read<uint32_t>(with.reg));
  }
};

template <class T>
Lanes<uint32_t> test_plain(const Comparison& op, const Warp& warp, int /*half*/) {
  return compare(warp.read<T>(op.a), warp.read<T>(op.b), op.relations);
}

Lanes<uint32_t> test_widened(const Comparison& op, const Warp& warp, int half) {
  const FloatFormat* format = op.type.format;
  const auto widen = [&](uint32_t bits) {
    if (format == nullptr) return flush_subnormal(std::bit_cast<float>(bits));
    const float value = format->decode(bits >> 16 * half & 0xffff);
    return op.ftz && std::abs(value) < format->smallest_normal() ? 0.0F : value;
  };
  return compare(map_lanes<float>(widen, warp.read<uint32_t>(op.a)), map_lanes<float>(widen, warp.read<uint32_t>(op.b)),
                 op.relations);
}

/// After the destination.
Comparison decode_comparison(Decoder& decoder, const Type& type) {
  Comparison op{type, take_relations(decoder), decoder.take("ftz"), decoder.source(type), decoder.source(type)};
  if (type.format != nullptr || (type == kF32 && op.ftz))
    op.test = test_widened;
  else if (type == kF32 || type == kF64)
    op.test = type == kF32 ? test_plain<float> : test_plain<double>;
  else
    with_integer(type, [&]<class T>(T) { op.test = test_plain<T>; });

  if (const auto logic = decoder.take_one_of({"and", "or", "xor"})) {
    op.truth_table = std::array<uint32_t, 3>{0b1000, 0b1110, 0b0110}[*logic];
    op.with = decoder.predicate();
  }
  return op;
}

void decode_setp(Decoder& decoder) {
  const auto results = decoder.destination_pair(kPred);
  const Comparison op = decode_comparison(decoder, decoder.take_type());
  decoder.emit([=](Warp& warp) {
    const Lanes<uint32_t> holds = op.test(op, warp, 0);
    const Lanes<uint32_t> first = op.combined(warp, holds);
    if (results.second) {
      const auto opposite = [](uint32_t bit) { return bit ^ 1; };
      warp.write(*results.second,
                 op.combined(warp, op.type.count == 2 ? op.test(op, warp, 1) : map_lanes<uint32_t>(opposite, holds)));
    }
    warp.write(results.first, first);
  });
}

void decode_set(Decoder& decoder) {
  const Type result_type = decoder.take_type();
  const Reg result = decoder.destination(kB32);
  const Comparison op = decode_comparison(decoder, decoder.take_type());
  uint32_t yes = result_type == kF32 ? std::bit_cast<uint32_t>(1.0F) : op.type.count == 2 ? 0xffff : ~0U;
  if (result_type.format != nullptr) yes = result_type.format->encode(1);
  decoder.emit([=](Warp& warp) {
    const Lanes<uint32_t> high = op.type.count == 2 ? op.combined(warp, op.test(op, warp, 1)) : Lanes<uint32_t>{};
    const auto pack = [&](uint32_t low_holds, uint32_t high_holds) { return low_holds * yes | high_holds * yes << 16; };
    warp.write(result, map_lanes<uint32_t>(pack, op.combined(warp, op.test(op, warp, 0)), high));
  });
}

void decode_selp(Decoder& decoder) {
  const Type type = decoder.take_type();
  const Reg result = decoder.destination(type);
  const Reg a = decoder.source(type);
  const Reg b = decoder.source(type);
  const Predicate picks_a = decoder.predicate();
  decoder.emit([=](Warp& warp) {
    const auto select = [flip = picks_a.negated ? 1U : 0U](uint32_t x, uint32_t y, uint32_t pick) {
      return (pick & 1) != flip ? x : y;
    };
    for (uint32_t word = 0; word < (result.wide ? 2 : 1); ++word)
      warp.write({result.slot + word},
                 map_lanes<uint32_t>(select, warp.read<uint32_t>({a.slot + word}), warp.read<uint32_t>({b.slot + word}),
                                     warp.read<uint32_t>(picks_a.reg)));
  });
  decoder.instruction.flow.rule = [=](const Warp& warp, size_t n) {
    const LaneMask lanes_of_a = warp.registers.lanes_where(picks_a);
    const auto taint_of = [&](Reg reg) { return warp.shadow.taint({reg.slot + static_cast<uint32_t>(n)}); };
    return (taint_of(a) & Taint::whole(lanes_of_a)) | (taint_of(b) & Taint::whole(~lanes_of_a)) |
           Taint::whole(warp.shadow.taint(picks_a.reg).any());
  };
}

void decode_testp(Decoder& decoder) {
  const size_t test = decoder.require_one_of({"finite", "infinite", "number", "notanumber", "normal", "subnormal"});
  const auto holds = [test](auto value) {
    const bool subnormal = std::fpclassify(value) == FP_SUBNORMAL;
    return std::array{std::isfinite(value),
                      std::isinf(value),
                      !std::isnan(value),
                      std::isnan(value),
                      std::isfinite(value) && !subnormal,
                      subnormal}[test];
  };
  if (decoder.require_one_of({"f32", "f64"}) == 0) return emit_lanewise<uint32_t, float>(decoder, holds);
  emit_lanewise<uint32_t, double>(decoder, holds);
}

constexpr auto kCompareForms = std::to_array<Form>({
    {"setp", decode_setp},
    {"set", decode_set},
    {"selp", decode_selp},
    {"testp", decode_testp},
});

}  // namespace

std::span<const Form> compare_forms() { return kCompareForms; }

}  // namespace fmha::sim
