#pragma once

#include "ptx/math.cuh"
#include "ptx/memory.cuh"

// What the host builds a compiled expression from (src/expression/formula.cpp). The host has proved that it has a value
// for each pair that counts. A kernel evaluates it for others too, and both sides of each choice, so nothing here
// faults.

#ifndef FMHA_WIDE_FORMULAS
#define FMHA_WIDE_FORMULAS 0
#endif

namespace fmha::formula {

#if FMHA_WIDE_FORMULAS
using Whole = i64;
#else
using Whole = i32;
#endif
constexpr int kWholeBits = 8 * sizeof(Whole);

constexpr Whole whole(i64 value) { return Whole(value); }
constexpr float real(double value) { return float(value); }
constexpr Whole to_whole(float value) { return Whole(value); }
constexpr float to_real(Whole value) { return float(value); }

// clang-format off
template <class T> constexpr T choose(Whole condition, T yes, T no) { return condition != 0 ? yes : no; }
template <class T> constexpr T plus(T a, T b) { return a + b; }
template <class T> constexpr T minus(T a, T b) { return a - b; }
template <class T> constexpr T times(T a, T b) { return a * b; }
template <class T> constexpr T minimum(T a, T b) { return b < a ? b : a; }
template <class T> constexpr T maximum(T a, T b) { return b > a ? b : a; }
template <class T> constexpr T magnitude(T a) { return a < 0 ? -a : a; }
template <class T> constexpr Whole equal(T a, T b) { return a == b; }
template <class T> constexpr Whole unequal(T a, T b) { return a != b; }
template <class T> constexpr Whole below(T a, T b) { return a < b; }
template <class T> constexpr Whole at_most(T a, T b) { return a <= b; }
template <class T> constexpr Whole above(T a, T b) { return a > b; }
template <class T> constexpr Whole at_least(T a, T b) { return a >= b; }
// clang-format on

constexpr Whole quotient(Whole a, Whole b) { return a / (b == 0 ? 1 : b); }
constexpr Whole modulo(Whole a, Whole b) { return a % (b == 0 ? 1 : b); }
constexpr Whole quotient_up(Whole a, Whole b) { return quotient(a, b) + (modulo(a, b) > 0); }
constexpr Whole rounded_up(Whole a, Whole b) { return quotient_up(a, b) * b; }
constexpr Whole bit_and(Whole a, Whole b) { return a & b; }
constexpr Whole bit_or(Whole a, Whole b) { return a | b; }
constexpr Whole shift_count(Whole count) { return minimum<Whole>(maximum<Whole>(count, 0), kWholeBits - 1); }
constexpr Whole shift_left(Whole a, Whole b) { return a << shift_count(b); }
constexpr Whole shift_right(Whole a, Whole b) { return a >> shift_count(b); }
FMHA_DEVICE Whole next_power(Whole a) { return a <= 1 ? 1 : shift_left(1, 64 - __clzll(a - 1)); }

FMHA_DEVICE Whole look_up(u64 look_ups, i64 first, i64 size, Whole index) {
  const Whole inside = minimum<Whole>(maximum<Whole>(index, 0), size - 1);
  return i32(load_constant_word(look_ups + (first + inside) * sizeof(i32)));
}

FMHA_DEVICE float ratio(float a, float b) { return a * rcp(b); }
FMHA_DEVICE float square_root(float a) { return sqrtf(a); }
FMHA_DEVICE float log_2(float a) { return lg2(a); }
FMHA_DEVICE float exp_2(float a) { return ex2(a); }
FMHA_DEVICE float power(float a, float b) { return powf(a, b); }
FMHA_DEVICE float tanh_of(float a) { return tanhf(a); }

}  // namespace fmha::formula
