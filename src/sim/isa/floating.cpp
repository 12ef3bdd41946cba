// Floating-point arithmetic. Each operation is written once: `.f32` runs it as a vector loop, and the other types run
// it on doubles, a lane at a time.
#include "sim/isa/floating.hpp"

#include <algorithm>
#include <cfenv>
#include <cmath>
#include <limits>

#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"
#include "sim/numerics/exp2.hpp"
#include "sim/numerics/vector_code.hpp"

namespace fmha::sim {
namespace {

struct FloatOp {
  Type type;
  bool ftz = false;
  bool sat = false;
  bool relu = false;
  Reg result;
  std::array<Reg, 3> sources;  ///< the last repeats where there are fewer
};

using OnDoubles = double (*)(double, double, double);

uint32_t result_bits(float value) { return value != value ? kCanonicalNan : std::bit_cast<uint32_t>(value); }

FloatOp decode_float_operands(Decoder& decoder, const Type& type, size_t arity) {
  if (!type.is_float() || (type.format != nullptr && type.bits / type.count != 16))
    throw Refusal("it is not modelled for .{}", type.name);
  if (type.name == "f32x2") decoder.require_feature(&ArchSpec::has_sm100_ptx);
  FloatOp op{type, decoder.take("ftz"), decoder.take("sat"), type.format != nullptr && decoder.take("relu"),
             decoder.destination(type)};
  for (size_t i = 0; i < op.sources.size(); ++i) op.sources[i] = i < arity ? decoder.source(type) : op.sources[i - 1];
  if (type.count == 2) keep_halves_apart(decoder);
  return op;
}

template <class Function>
void execute_f32(const FloatOp& op, const Function& function, Warp& warp, uint32_t word) {
  const auto operand = [&](size_t i) {
    const Lanes<float> values = warp.read<float>({op.sources[i].slot + word});
    return op.ftz ? map_lanes<float>(flush_subnormal, values) : values;
  };
  Lanes<float> result = map_lanes<float>(function, operand(0), operand(1), operand(2));
  if (op.ftz) result = map_lanes<float>(flush_subnormal, result);
  if (op.sat) result = map_lanes<float>(saturate<float>, result);
  warp.write({op.result.slot + word}, map_lanes<uint32_t>([](float value) { return result_bits(value); }, result));
}

void execute_f64(const FloatOp& op, OnDoubles function, Warp& warp) {
  const auto& [a, b, c] = op.sources;
  warp.write(op.result, map_lanes<double>(function, warp.read<double>(a), warp.read<double>(b), warp.read<double>(c)));
}

uint32_t half_result(const FloatOp& op, OnDoubles function, const std::array<uint32_t, 3>& operands) {
  const FloatFormat& format = *op.type.format;
  const auto flushed = [&](uint32_t bits) {
    const bool subnormal = (bits & 0x7fff) >> format.mantissa_bits == 0;
    return static_cast<uint16_t>(op.ftz && subnormal ? bits & 0x8000 : bits);
  };
  const auto value = [&](size_t i) {
    return &format == &kHalf ? half_to_float(flushed(operands[i])) : bfloat_to_float(flushed(operands[i]));
  };
  double result = function(value(0), value(1), value(2));
  if (op.sat) result = saturate(result);
  if (op.relu && result <= 0) result = 0;
  return flushed(format.encode(result));
}

void execute_half(const FloatOp& op, OnDoubles function, Warp& warp) {
  const auto both_halves = [&](uint32_t a, uint32_t b, uint32_t c) {
    const uint32_t high = op.type.count == 2 ? half_result(op, function, {a >> 16, b >> 16, c >> 16}) : 0;
    return half_result(op, function, {a, b, c}) | high << 16;
  };
  const auto& [a, b, c] = op.sources;
  warp.write(op.result,
             map_lanes<uint32_t>(both_halves, warp.read<uint32_t>(a), warp.read<uint32_t>(b), warp.read<uint32_t>(c)));
}

void emit_on_doubles(Decoder& decoder, const FloatOp& op, OnDoubles function) {
  const auto execute = op.type == kF64 ? execute_f64 : execute_half;
  decoder.emit([=](Warp& warp) { execute(op, function, warp); });
}

/// `add`, `sub` and `fma` on `.f32.f16` or `.f32.bf16`: every operand but the last has 16 bits, and all three are an
/// fma. False for other types.
bool decode_mixed_precision(Decoder& decoder, Arithmetic operation, const Type& type) {
  const std::optional<size_t> narrow = type == kF32 ? decoder.take_one_of({"f16", "bf16"}) : std::nullopt;
  if (!narrow) return false;
  decoder.require_feature(&ArchSpec::has_sm100_ptx);
  const Rounding rounding = decoder.take_rounding().value_or(Rounding::kNearestEven);
  const bool sat = decoder.take("sat");
  const Reg result = decoder.destination(kF32);
  const Reg a = decoder.source(kB16);
  const Reg b = operation == Arithmetic::kMad ? decoder.source(kB16) : a;
  const Reg c = decoder.source(kF32);
  const auto one_lane = [=, widen = narrow == 0 ? half_to_float : bfloat_to_float](uint16_t x, uint16_t y, float z) {
    const float sum =
        std::fma(widen(x), operation == Arithmetic::kMad ? widen(y) : 1.0F, operation == Arithmetic::kSub ? -z : z);
    return result_bits(sat ? saturate(sum) : sum);
  };
  decoder.emit([=](Warp& warp) {
    warp.write(result,
               map_lanes<uint32_t>(one_lane, warp.read<uint16_t>(a), warp.read<uint16_t>(b), warp.read<float>(c)));
  });
  decoder.instruction.flow.rule = [=](const Warp& warp, size_t) {
    return Taint::whole(warp.shadow.taint(a).low | warp.shadow.taint(b).low | warp.shadow.taint(c).any());
  };
  run_with_rounding(decoder, rounding);
  return true;
}

/// `function(a, b, c)` takes floats and doubles, and ignores the operands that the instruction lacks.
template <class Function>
void emit_float(Decoder& decoder, const Type& type, size_t arity, Function function) {
  const Rounding rounding =
      type.format == nullptr ? decoder.take_rounding().value_or(Rounding::kNearestEven) : Rounding::kNearestEven;
  decoder.ignore({"rn", "approx", "full"});
  const FloatOp op = decode_float_operands(decoder, type, arity);
  if (type == kF64 || type.format != nullptr) {
    emit_on_doubles(decoder, op, function);
  } else {
    decoder.emit([=](Warp& warp) {
      run_vectorised([&] {
        for (int word = 0; word < op.type.count; ++word) execute_f32(op, function, warp, word);
      });
    });
  }
  run_with_rounding(decoder, rounding);
}

/// A NaN loses to a number, and -0 is below +0.
template <bool kIsMax, class T>
T extreme(T a, T b) {
  using Bits = std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>;
  const auto bits_a = std::bit_cast<Bits>(a);
  const auto bits_b = std::bit_cast<Bits>(b);
  const T tie = std::bit_cast<T>(kIsMax ? bits_a & bits_b : bits_a | bits_b);
  const T winner = ((kIsMax ? a > b : a < b) || std::isnan(b)) ? a : b;
  return a == b ? tie : winner;
}

template <bool kIsMax>
void decode_float_extreme(Decoder& decoder, const Type& type) {
  const size_t arity = decoder.operands_left() > 3 ? 3 : 2;
  if (arity == 3) decoder.require_feature(&ArchSpec::has_sm100_ptx);
  if (decoder.take("NaN"))
    return emit_float(decoder, type, arity, [](auto a, auto b, auto c) {
      return std::isnan(a) || std::isnan(b) || std::isnan(c) ? a + b + c : extreme<kIsMax>(extreme<kIsMax>(a, b), c);
    });
  emit_float(decoder, type, arity, [](auto a, auto b, auto c) { return extreme<kIsMax>(extreme<kIsMax>(a, b), c); });
}

/// For 16-bit operands, whose product is exact. A sum that is not gets an odd last bit, so that it never looks like a
/// tie to the rounding that follows.
double fma_rounded_to_odd(double a, double b, double c) {
  const double product = a * b;
  const double sum = product + c;
  const double error = std::abs(product) >= std::abs(c) ? c - (sum - product) : product - (sum - c);
  if (!std::isfinite(sum) || error == 0 || std::bit_cast<uint64_t>(sum) % 2 != 0) return sum;
  return std::nextafter(sum, error * std::numeric_limits<double>::infinity());
}

void decode_fma(Decoder& decoder, const Type& type) {
  if (decode_mixed_precision(decoder, Arithmetic::kMad, type)) return;
  if (type.format != nullptr && decoder.take("rn"))
    return emit_on_doubles(decoder, decode_float_operands(decoder, type, 3), fma_rounded_to_odd);
  emit_float(decoder, type, 3, [](auto a, auto b, auto c) { return std::fma(a, b, c); });
}

/// `div.approx` multiplies by the reciprocal, which is flushed to zero for a divisor above 2^126.
void decode_div(Decoder& decoder, const Type& type) {
  if (type == kF32 && decoder.take("approx"))
    return emit_float(decoder, type, 2, [](auto a, auto b, auto) {
      return std::abs(b) > 0x1p126F ? a * std::copysign(decltype(b){0}, b) : a / b;
    });
  emit_float(decoder, type, 2, [](auto a, auto b, auto) { return a / b; });
}

void decode_ex2(Decoder& decoder) {
  const Type type = decoder.take_type();
  emit_float(decoder, type, 1,
             [](auto a, auto, auto) -> decltype(a) { return approximate_exp2(static_cast<float>(a)); });
  decoder.wrap([count = type.count](const Operation& inner, Warp& warp) {
    warp.emit(Ex2Computed{count * std::popcount(warp.active())});
    return inner.execute(warp);
  });
}

/// Functions that are too rare to be worth a vector loop.
template <double (*kFunction)(double)>
void decode_function(Decoder& decoder) {
  const Type type = decoder.take_type();
  decoder.require("approx");
  const FloatOp op = decode_float_operands(decoder, type, 1);
  if (type != kF32) return emit_on_doubles(decoder, op, [](double a, double, double) { return kFunction(a); });
  decoder.emit([op](Warp& warp) { execute_f32(op, [](float a, float, float) { return kFunction(a); }, warp, 0); });
}

double reciprocal_root(double value) { return 1 / std::sqrt(value); }

void decode_copysign(Decoder& decoder) {
  const auto copy_sign = [](auto sign, auto magnitude) { return std::copysign(magnitude, sign); };
  if (decoder.require_one_of({"f32", "f64"}) == 0) return emit_lanewise<float, float, float>(decoder, copy_sign);
  emit_lanewise<double, double, double>(decoder, copy_sign);
}

constexpr auto kFloatForms = std::to_array<Form>({
    {"fma", [](Decoder& d) { decode_fma(d, d.take_type()); }},
    {"rcp", [](Decoder& d) { emit_float(d, d.take_type(), 1, [](auto a, auto, auto) { return 1 / a; }); }},
    {"sqrt", [](Decoder& d) { emit_float(d, d.take_type(), 1, [](auto a, auto, auto) { return std::sqrt(a); }); }},
    {"ex2", decode_ex2},
    {"rsqrt", decode_function<reciprocal_root>},
    {"lg2", decode_function<::log2>},
    {"sin", decode_function<::sin>},
    {"cos", decode_function<::cos>},
    {"tanh", decode_function<::tanh>},
    {"copysign", decode_copysign},
});

}  // namespace

std::span<const Form> float_forms() { return kFloatForms; }

void decode_float_arithmetic(Decoder& decoder, Arithmetic operation, const Type& type) {
  if ((operation == Arithmetic::kAdd || operation == Arithmetic::kSub) &&
      decode_mixed_precision(decoder, operation, type))
    return;
  switch (operation) {
    case Arithmetic::kAdd: return emit_float(decoder, type, 2, [](auto a, auto b, auto) { return a + b; });
    case Arithmetic::kSub: return emit_float(decoder, type, 2, [](auto a, auto b, auto) { return a - b; });
    case Arithmetic::kMul: return emit_float(decoder, type, 2, [](auto a, auto b, auto) { return a * b; });
    case Arithmetic::kDiv: return decode_div(decoder, type);
    case Arithmetic::kAbs: return emit_float(decoder, type, 1, [](auto a, auto, auto) { return std::abs(a); });
    case Arithmetic::kNeg: return emit_float(decoder, type, 1, [](auto a, auto, auto) { return -a; });
    case Arithmetic::kMad: return decode_fma(decoder, type);
    case Arithmetic::kMin: return decode_float_extreme<false>(decoder, type);
    case Arithmetic::kMax: return decode_float_extreme<true>(decoder, type);
  }
}

void require_format(const Decoder& decoder, const Type& type) {
  // fp8 came with sm_89, whose PTX runs on the simulator of sm_90.
  if (type.format == &kE4m3 || type.format == &kE5m2) decoder.require_feature(&ArchSpec::has_sm90_ptx);
  if (type.format != nullptr && (!type.format->has_nan || type.format == &kUe8m0))
    decoder.require_feature(&ArchSpec::has_sm100_ptx);
}

FloatReduction FloatReduction::take(Decoder& decoder) {
  return {decoder.require_one_of({"min", "max"}) == 1, decoder.take("abs"), decoder.take("NaN")};
}

uint32_t FloatReduction::operator()(uint32_t left, uint32_t right) const {
  const auto value = [&](uint32_t bits) { return std::bit_cast<float>(takes_magnitudes ? bits & 0x7fff'ffff : bits); };
  const float a = value(left);
  const float b = value(right);
  if (keeps_nan && (std::isnan(a) || std::isnan(b))) return kCanonicalNan;
  return result_bits(is_max ? extreme<true>(a, b) : extreme<false>(a, b));
}

void run_with_rounding(Decoder& decoder, Rounding rounding) {
  if (rounding == Rounding::kNearestEven) return;
  if (rounding == Rounding::kNearestAway) throw Refusal("its .rna is not modelled");
  const int mode = rounding == Rounding::kTowardZero ? FE_TOWARDZERO
                   : rounding == Rounding::kDown     ? FE_DOWNWARD
                                                     : FE_UPWARD;
  // The virtual call keeps the compiler from moving arithmetic across the changes of mode.
  decoder.wrap([mode](const Operation& inner, Warp& warp) {
    std::fesetround(mode);
    const Step step = inner.execute(warp);
    std::fesetround(FE_TONEAREST);
    return step;
  });
}

}  // namespace fmha::sim
