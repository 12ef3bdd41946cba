// `cvt`. One general routine covers every pair of types, and the conversions of a kernel's main loop get vector code.
#include <algorithm>
#include <cmath>

#include "sim/isa/floating.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"
#include "sim/numerics/vector_code.hpp"

namespace fmha::sim {
namespace {

/// Holds every 64-bit integer and every double.
using Exact = long double;

constexpr int kSingleMantissaBits = 23;

struct Convert {
  Type to;
  Type from;
  Rounding rounding = Rounding::kNearestEven;
  std::optional<Rounding> to_integer;  ///< `.rni`, `.rzi`, ...
  bool ftz = false;
  bool sat = false;
  bool relu = false;
  bool satfinite = false;
  Reg result;
  std::vector<Reg> sources;        ///< where several `.f32` are packed, the first goes to the highest bits
  std::optional<Reg> random_bits;  ///< of `.rs`

  Reg high() const { return sources.front(); }
  Reg low() const { return sources.back(); }
  bool is_plain() const {
    return rounding == Rounding::kNearestEven && !to_integer && !ftz && !sat && !relu && !satfinite && !random_bits;
  }
};

Exact value_of(const Convert& op, uint64_t bits) {
  if (op.from.format != nullptr) return op.from.format->decode(static_cast<uint32_t>(bits));
  if (op.from == kF64) return std::bit_cast<double>(bits);
  if (op.from == kF32) {
    const auto value = std::bit_cast<float>(static_cast<uint32_t>(bits));
    return op.ftz ? flush_subnormal(value) : value;
  }
  bits = extend(bits, op.from);
  return op.from.is_signed() ? static_cast<Exact>(static_cast<int64_t>(bits)) : static_cast<Exact>(bits);
}

uint64_t saturated_integer(const Convert& op, Exact value) {
  const uint64_t top_bit = uint64_t{1} << (op.to.bits - 1);
  if (std::isnan(value)) return op.from == kF64 || op.to.is_wide() ? extend(top_bit, op.to) : 0;
  const auto half_range = static_cast<Exact>(top_bit);
  if (op.to.is_signed()) return static_cast<int64_t>(std::clamp(value, -half_range, half_range - 1));
  return static_cast<uint64_t>(std::clamp(value, Exact{0}, 2 * half_range - 1));
}

uint32_t reversed_half(uint32_t bits) {
  uint32_t reversed = 0;
  for (int i = 0; i < 16; ++i) reversed |= (bits >> i & 1) << (15 - i);
  return reversed;
}

/// What `.rs` adds to the element `index` places from the lowest, in units of the result's last place.
double random_fraction(const Convert& op, uint32_t random, int index) {
  if (op.to.count == 2) {
    const int width = kSingleMantissaBits - op.to.format->mantissa_bits;
    return std::ldexp(random >> 16 * index & ((1U << width) - 1), -width);
  }
  // Two neighbours share 16 bits, which the higher one reads backwards. The 4-bit type takes a byte from each half.
  const int pair = index / 2;
  const uint32_t shared = op.to.format == &kE2m1 ? (random >> 8 * pair & 0xff) | (random >> (8 + 8 * pair) & 0xff00)
                                                 : random >> 16 * pair & 0xffff;
  return std::ldexp(index % 2 == 0 ? shared : reversed_half(shared), -16);
}

uint64_t convert_one(const Convert& op, uint64_t bits, std::optional<double> random_fraction) {
  Exact value = value_of(op, bits);
  if (op.to_integer) value = round_to_integer(static_cast<double>(value), *op.to_integer);
  if (!op.to.is_float()) return saturated_integer(op, value);

  if (op.sat) value = saturate(value);
  if (op.relu && value <= 0) value = 0;
  if (random_fraction) value = op.to.format->round_stochastically(static_cast<double>(value), *random_fraction);
  if (op.to.format != nullptr) return op.to.format->encode(static_cast<double>(value), op.rounding, op.satfinite);
  if (op.to == kF64) return std::bit_cast<uint64_t>(static_cast<double>(value));
  const auto single = static_cast<float>(value);
  return std::isnan(single) && op.from != kF64 ? kCanonicalNan
                                               : std::bit_cast<uint32_t>(op.ftz ? flush_subnormal(single) : single);
}

void execute(const Convert& op, Warp& warp) {
  for (const int lane : EachLane(warp.active())) {
    uint64_t result = 0;
    for (int i = 0; i < op.to.count; ++i) {
      const uint64_t bits = op.from.count == 1 ? warp.registers.get(op.sources[op.to.count - 1 - i], lane)
                                               : warp.registers.get(op.low(), lane) >> i * op.from.bits / op.from.count;
      std::optional<double> fraction;
      if (op.random_bits) fraction = random_fraction(op, warp.registers.words(*op.random_bits)[lane], i);
      result |= convert_one(op, bits, fraction) << i * op.to.bits / op.to.count;
    }
    warp.registers.set(op.result, lane, result);
  }
}

template <class Function>
void emit_vector(Decoder& decoder, const Convert& op, Function function) {
  decoder.emit([result = op.result, high = op.high(), low = op.low(), function](Warp& warp) {
    run_vectorised([&] {
      warp.write(result, map_lanes<uint32_t>(function, warp.read<uint32_t>(high), warp.read<uint32_t>(low)));
    });
  });
}

template <uint32_t (*kNarrow)(float), float (*kWiden)(uint16_t), const FloatFormat* kFormat>
bool emit_vector_for(Decoder& decoder, const Convert& op) {
  if (op.result.wide) return false;
  if (op.from == kF32 && op.to.format == kFormat) {
    emit_vector(decoder, op, [high_mask = op.to.count == 2 ? ~0U : 0U](uint32_t high, uint32_t low) {
      return (kNarrow(std::bit_cast<float>(high)) << 16 & high_mask) | kNarrow(std::bit_cast<float>(low));
    });
  } else if (op.from.format == kFormat && op.to == kF32) {
    emit_vector(decoder, op, [](uint32_t, uint32_t bits) {
      const float value = kWiden(static_cast<uint16_t>(bits));
      return kFormat == &kHalf && value != value ? kCanonicalNan : std::bit_cast<uint32_t>(value);
    });
  }
  return decoder.instruction.operation != nullptr;
}

void emit_between_integers(Decoder& decoder, const Convert& op) {
  decoder.emit([op](Warp& warp) {
    const Lanes<uint32_t> low = warp.read<uint32_t>(op.low());
    const Lanes<uint32_t> high = warp.read<uint32_t>(op.low().wide ? op.low().high() : op.low());
    const auto resize = [&](uint64_t h, uint32_t l) { return extend(extend(h << 32 | l, op.from), op.to); };
    if (op.result.wide) return warp.write(op.result, map_lanes<uint64_t>(resize, high, low));
    warp.write(op.result, map_lanes<uint32_t>(resize, high, low));
  });
}

void set_taint_rule(DataFlow& flow, const Convert& op) {
  if (op.sources.size() == 2 && op.to.bits == 32 && !op.random_bits)
    flow.rule = [op](const Warp& warp, size_t) {
      return Taint{warp.shadow.taint(op.low()).any(), warp.shadow.taint(op.high()).any()};
    };
  else if (op.sources.size() == 1 && (op.from.bits <= 16 || (!op.from.is_float() && op.to.bits <= 16)))
    flow.rule = [op](const Warp& warp, size_t) { return Taint::whole(warp.shadow.taint(op.low().low()).low); };
}

void require_types(const Decoder& decoder, const Convert& op, bool is_stochastic) {
  for (const Type& type : {op.to, op.from}) {
    if (type.bits < 8 || type.bits > 64 || type.name == "f32x2") throw Refusal("it is not modelled for .{}", type.name);
    require_format(decoder, type);
  }
  if (is_stochastic) decoder.require_feature(&ArchSpec::has_stochastic_rounding);
  if (op.from.count > 1 && op.from.count != op.to.count) throw Refusal("its types differ in how many values they hold");
  if (is_stochastic ? op.from != kF32 || op.to.count == 1 : op.to.count == 4)
    throw Refusal("its .rs and its types do not go together");
}

Convert decode_operands(Decoder& decoder) {
  Convert op{decoder.take_type(), decoder.take_type(), decoder.take_rounding().value_or(Rounding::kNearestEven)};
  const bool is_stochastic = decoder.take("rs");
  require_types(decoder, op, is_stochastic);
  if (const auto mode = decoder.take_one_of({"rni", "rzi", "rmi", "rpi"})) op.to_integer = static_cast<Rounding>(*mode);
  op.ftz = decoder.take("ftz");
  op.sat = decoder.take("sat");
  op.relu = decoder.take("relu");
  op.satfinite = decoder.take("satfinite");
  op.result = decoder.loose_destination(decoder.take_operand(), op.to);
  if (op.to.count == 4) {
    op.sources = decoder.sources(op.from, 4);
  } else {
    for (int i = 0; i < op.to.count / op.from.count; ++i)
      op.sources.push_back(decoder.loose_source(decoder.take_operand(), op.from));
  }
  if (is_stochastic) op.random_bits = decoder.source(kB32);
  return op;
}

void decode_cvt(Decoder& decoder) {
  const Convert op = decode_operands(decoder);
  set_taint_rule(decoder.instruction.flow, op);
  if (op.is_plain()) {
    if (!op.from.is_float() && !op.to.is_float()) return emit_between_integers(decoder, op);
    if (emit_vector_for<float_to_bfloat, bfloat_to_float, &kBfloat>(decoder, op)) return;
    if (emit_vector_for<float_to_half, half_to_float, &kHalf>(decoder, op)) return;
  }
  decoder.emit_op(op);
  if (op.to == kF32 || op.to == kF64) run_with_rounding(decoder, op.rounding);
}

constexpr auto kConvertForms = std::to_array<Form>({{"cvt", decode_cvt}});

}  // namespace

std::span<const Form> convert_forms() { return kConvertForms; }

}  // namespace fmha::sim
