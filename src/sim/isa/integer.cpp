// Integer arithmetic. Opcodes that floats share are passed on to them.
#include <algorithm>
#include <limits>

#include "sim/isa/floating.hpp"
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/lanewise.hpp"

namespace fmha::sim {
namespace {

__extension__ using Int128 = __int128;
__extension__ using Uint128 = unsigned __int128;

/// Twice as wide as T, with its sign.
template <class T>
using Wider = std::conditional_t<
    std::is_signed_v<T>,
    std::conditional_t<sizeof(T) == 2, int32_t, std::conditional_t<sizeof(T) == 4, int64_t, Int128>>,
    std::conditional_t<sizeof(T) == 2, uint32_t, std::conditional_t<sizeof(T) == 4, uint64_t, Uint128>>>;

template <class T>
Wider<T> full_product(T a, T b) {
  return static_cast<Wider<T>>(a) * static_cast<Wider<T>>(b);
}

template <class T>
uint64_t high_product(T a, T b) {
  return static_cast<uint64_t>(full_product(a, b) >> (8 * sizeof(T)));
}

/// `add.cc`, `subc`, `madc` and their kin, a lane at a time.
void decode_with_carry(Decoder& decoder, Arithmetic operation, const Type& type, bool carry_in, bool carry_out) {
  if (type.is_float() || (type.bits != 32 && type.bits != 64)) throw Refusal("it is not modelled for .{}", type.name);
  const bool is_mad = operation == Arithmetic::kMad;
  const bool high = is_mad && decoder.require_one_of({"lo", "hi"}) == 1;
  const Reg result = decoder.destination(type);
  const Reg a = decoder.source(type);
  const Reg b = is_mad ? decoder.source(type) : decoder.frame.storage.constant(1, type.is_wide());
  const Reg c = decoder.source(type);
  const Reg carry = decoder.frame.storage.carry();
  decoder.emit([=](Warp& warp) {
    const auto widened = [&](Reg reg, int lane) {
      const uint64_t bits = extend(warp.registers.get(reg, lane), type);
      return type.is_signed() ? static_cast<Uint128>(static_cast<int64_t>(bits)) : Uint128{bits};
    };
    for (const int lane : EachLane(warp.active())) {
      const Uint128 term =
          widened(a, lane) * widened(b, lane) >> (high ? type.bits : 0) & ((Uint128{1} << type.bits) - 1);
      const Uint128 other = Uint128{warp.registers.get(c, lane)} + (carry_in ? warp.registers.get(carry, lane) : 0);
      const Uint128 sum = operation == Arithmetic::kSub ? term - other : term + other;
      warp.registers.set(result, lane, static_cast<uint64_t>(sum));
      if (carry_out) warp.registers.set(carry, lane, static_cast<uint64_t>(sum >> type.bits) & 1);
    }
  });
}

template <Arithmetic kOperation>
void decode_carry_in(Decoder& decoder) {
  const Type type = decoder.take_type();
  decode_with_carry(decoder, kOperation, type, true, decoder.take("cc"));
}

void decode_sum(Decoder& decoder, Arithmetic operation, const Type& type) {
  const bool subtract = operation == Arithmetic::kSub;
  if (type.name == "s32" && decoder.take("sat"))
    return emit_lanewise<int32_t, int32_t, int32_t>(decoder, [subtract](int64_t a, int64_t b) {
      using Limits = std::numeric_limits<int32_t>;
      return std::clamp<int64_t>(subtract ? a - b : a + b, Limits::min(), Limits::max());
    });
  with_word(type, [&]<class T>(T) {
    if (subtract) return emit_lanewise<T, T, T>(decoder, [](T a, T b) { return a - b; });
    emit_lanewise<T, T, T>(decoder, [](T a, T b) { return a + b; });
  });
}

void decode_product(Decoder& decoder, const Type& type, bool adds) {
  const size_t part = decoder.require_one_of({"lo", "hi", "wide"});
  if (part == 0)
    return with_word(type, [&]<class T>(T) {
      if (adds) return emit_lanewise<T, T, T, T>(decoder, [](T a, T b, T c) { return a * b + c; });
      emit_lanewise<T, T, T>(decoder, [](T a, T b) { return a * b; });
    });
  with_integer(type, [&]<class T>(T) {
    if (part == 1 && adds)
      return emit_lanewise<T, T, T, T>(decoder, [](T a, T b, T c) { return high_product(a, b) + c; });
    if (part == 1) return emit_lanewise<T, T, T>(decoder, [](T a, T b) { return high_product(a, b); });
    if constexpr (sizeof(T) < 8) {
      using Sum = std::make_unsigned_t<Wider<T>>;
      if (adds) return emit_lanewise<Sum, T, T, Sum>(decoder, [](T a, T b, Sum c) { return full_product(a, b) + c; });
      return emit_lanewise<Sum, T, T>(decoder, [](T a, T b) { return full_product(a, b); });
    }
    throw Refusal("there is no .wide product of .{}", type.name);
  });
}

/// Division by zero gives all ones, as on an H100.
void decode_division(Decoder& decoder, const Type& type, bool remainder) {
  with_integer(type, [&]<class T>(T) {
    emit_lanewise<T, T, T>(decoder, [remainder](T a, T b) -> uint64_t {
      if (b == 0) return ~uint64_t{0};
      if (std::is_signed_v<T> && b == T(-1)) return remainder ? 0 : -static_cast<uint64_t>(a);
      return remainder ? a % b : a / b;
    });
  });
}

void decode_extreme(Decoder& decoder, const Type& type, bool is_max) {
  const bool relu = decoder.take("relu");
  with_integer(type, [&]<class T>(T) {
    const T floor = relu ? 0 : std::numeric_limits<T>::min();
    emit_lanewise<T, T, T>(decoder, [=](T a, T b) { return std::max(floor, (a < b) == is_max ? b : a); });
  });
}

void decode_abs(Decoder& decoder, const Type& type) {
  with_integer(type, [&]<class T>(T) {
    emit_lanewise<T, T>(decoder, [](T a) { return a > 0 ? static_cast<uint64_t>(a) : -static_cast<uint64_t>(a); });
  });
}

template <Arithmetic kOperation>
void decode_arithmetic(Decoder& decoder) {
  using enum Arithmetic;
  const Type type = decoder.take_type();
  if (type.is_float()) return decode_float_arithmetic(decoder, kOperation, type);
  if ((kOperation == kAdd || kOperation == kSub || kOperation == kMad) && decoder.take("cc"))
    return decode_with_carry(decoder, kOperation, type, false, true);
  if constexpr (kOperation == kAdd || kOperation == kSub) decode_sum(decoder, kOperation, type);
  if constexpr (kOperation == kMul || kOperation == kMad) decode_product(decoder, type, kOperation == kMad);
  if constexpr (kOperation == kMin || kOperation == kMax) decode_extreme(decoder, type, kOperation == kMax);
  if constexpr (kOperation == kDiv) decode_division(decoder, type, false);
  if constexpr (kOperation == kAbs) decode_abs(decoder, type);
  if constexpr (kOperation == kNeg)
    with_word(type, [&]<class T>(T) { emit_lanewise<T, T>(decoder, [](T a) { return -a; }); });
}

void decode_mul24(Decoder& decoder) {
  const int shift = decoder.require_one_of({"lo", "hi"}) == 1 ? 16 : 0;
  Type operand = decoder.take_type();
  operand.bits = 24;
  emit_lanewise<uint32_t, uint32_t, uint32_t>(
      decoder, [=](uint32_t a, uint32_t b) { return extend(a, operand) * extend(b, operand) >> shift; });
}

void decode_sad(Decoder& decoder) {
  with_integer(decoder.take_type(), [&]<class T>(T) {
    emit_lanewise<T, T, T, T>(decoder,
                              [](T a, T b, T c) { return static_cast<uint64_t>(std::max(a, b)) - std::min(a, b) + c; });
  });
}

void decode_dp4a(Decoder& decoder) {
  Type byte_a = decoder.take_type();
  Type byte_b = decoder.take_type();
  byte_a.bits = byte_b.bits = 8;
  emit_lanewise<uint32_t, uint32_t, uint32_t, uint32_t>(decoder, [=](uint32_t a, uint32_t b, uint64_t sum) {
    for (int shift = 0; shift < 32; shift += 8) sum += extend(a >> shift, byte_a) * extend(b >> shift, byte_b);
    return sum;
  });
}

constexpr auto kIntegerForms = std::to_array<Form>({
    {"add", decode_arithmetic<Arithmetic::kAdd>},
    {"sub", decode_arithmetic<Arithmetic::kSub>},
    {"mul", decode_arithmetic<Arithmetic::kMul>},
    {"mad", decode_arithmetic<Arithmetic::kMad>},
    {"div", decode_arithmetic<Arithmetic::kDiv>},
    {"min", decode_arithmetic<Arithmetic::kMin>},
    {"max", decode_arithmetic<Arithmetic::kMax>},
    {"abs", decode_arithmetic<Arithmetic::kAbs>},
    {"neg", decode_arithmetic<Arithmetic::kNeg>},
    {"rem", [](Decoder& d) { decode_division(d, d.take_type(), true); }},
    {"addc", decode_carry_in<Arithmetic::kAdd>},
    {"subc", decode_carry_in<Arithmetic::kSub>},
    {"madc", decode_carry_in<Arithmetic::kMad>},
    {"mul24", decode_mul24},
    {"sad", decode_sad},
    {"dp4a", decode_dp4a},
});

}  // namespace

std::span<const Form> integer_forms() { return kIntegerForms; }

}  // namespace fmha::sim
