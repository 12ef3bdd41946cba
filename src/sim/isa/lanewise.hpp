#pragma once

#include <array>
#include <cstdint>
#include <type_traits>
#include <utility>

#include "sim/decode/decoder.hpp"
#include "sim/machine/warp.hpp"

/// Instructions that apply one function to each lane.
namespace fmha::sim {

template <class T>
inline constexpr Type kTypeOf = std::is_same_v<T, float>    ? kF32
                                : std::is_same_v<T, double> ? kF64
                                : sizeof(T) == 8            ? kB64
                                                            : kB32;

template <class Result, class Function, class... Values>
Lanes<Result> map_lanes(const Function& function, const Lanes<Values>&... values) {
  Lanes<Result> result;
  for (int lane = 0; lane < kWarpSize; ++lane) result[lane] = static_cast<Result>(function(values[lane]...));
  return result;
}

/// Decodes `d, a, b, ...` as these types, and emits `d = function(a, b, ...)`.
template <class Result, class... Sources, class Function>
void emit_lanewise(Decoder& decoder, Function function) {
  const Reg result = decoder.destination(kTypeOf<Result>);
  const std::array sources{decoder.source(kTypeOf<Sources>)...};
  [&]<size_t... kIndex>(std::index_sequence<kIndex...>) {
    decoder.emit(
        [=](Warp& warp) { warp.write(result, map_lanes<Result>(function, warp.read<Sources>(sources[kIndex])...)); });
  }(std::index_sequence_for<Sources...>{});
}

/// Calls `body` with a zero of the C++ type for an integer type.
template <class Body>
void with_integer(const Type& type, const Body& body) {
  if (!type.is_float()) {
    if (type.bits == 16) return type.is_signed() ? body(int16_t{}) : body(uint16_t{});
    if (type.bits == 32) return type.is_signed() ? body(int32_t{}) : body(uint32_t{});
    if (type.bits == 64) return type.is_signed() ? body(int64_t{}) : body(uint64_t{});
  }
  throw Refusal("it is not modelled for .{}", type.name);
}

/// The same, for operations whose low bits depend on neither the sign nor the higher bits. What a slot holds above
/// the 16 bits of a narrow register is never looked at.
template <class Body>
void with_word(const Type& type, const Body& body) {
  if (type.is_float() || type.bits > 64) throw Refusal("it is not modelled for .{}", type.name);
  type.is_wide() ? body(uint64_t{}) : body(uint32_t{});
}

/// The low `type.bits` of `bits`, extended as the type's sign asks.
constexpr uint64_t extend(uint64_t bits, const Type& type) {
  const int unused = 64 - type.bits;
  return type.is_signed() ? static_cast<uint64_t>(static_cast<int64_t>(bits << unused) >> unused)
                          : bits << unused >> unused;
}

/// The rule of instructions that treat the halves of a slot apart: `or`, or arithmetic on `.f16x2`.
void keep_halves_apart(Decoder& decoder);

}  // namespace fmha::sim
