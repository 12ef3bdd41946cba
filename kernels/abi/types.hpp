#pragma once

// Everything under abi/ is compiled for both the host and the device, so it includes no standard header.

namespace fmha::abi {

using i32 = int;
using u32 = unsigned;
using i64 = long long;
using u64 = unsigned long long;

constexpr int kWarpThreads = 32;
constexpr int kWarpgroupWarps = 4;
constexpr int kWarpgroupThreads = kWarpgroupWarps * kWarpThreads;
constexpr int kMbarrierBytes = 8;

enum class Element : int { kBf16, kFp16, kE4m3 };
constexpr int bytes_of(Element element) { return element == Element::kE4m3 ? 1 : 2; }
constexpr int kElementBytes = 2;  ///< of the 16-bit types

// Released names, which reach other people's kernels through ptx/. abi/arithmetic.hpp has the usual ones.
constexpr int least(int a, int b) { return a < b ? a : b; }
constexpr int greatest(int a, int b) { return a > b ? a : b; }
constexpr int divide_up(int value, int divisor) { return (value + divisor - 1) / divisor; }

constexpr int align_up(int value, int multiple) { return divide_up(value, multiple) * multiple; }

/// What each thread of a CTA that has an SM to itself starts with. `setmaxnreg` can only share out their sum.
constexpr int registers_at_launch(int threads) {
  constexpr int kRegistersPerSm = 65536, kGranule = 8;
  return kRegistersPerSm / threads / kGranule * kGranule;
}

/// Division by a number that the host knows, as a multiplication and a shift. Exact for dividends in [0, 2^31).
struct Divisor {
  i32 value;
  u32 multiplier;
  u32 shift;

  static constexpr Divisor of(i32 value) {
    u32 shift = 31;
    while ((u64{1} << (shift - 31)) < static_cast<u64>(value)) ++shift;
    return {value, static_cast<u32>(((u64{1} << shift) + value - 1) / value), shift};
  }
  constexpr i32 quotient(i32 dividend) const {
    return static_cast<i32>(u64{static_cast<u32>(dividend)} * multiplier >> shift);
  }
  constexpr i32 remainder(i32 dividend) const { return dividend - quotient(dividend) * value; }
};

struct alignas(64) TensorMap {
  u64 opaque[16];
};

/// Where the barriers of a ring lie: `stages` that say "full", then as many that say "empty".
constexpr int ring_barrier_bytes(int stages) { return 2 * stages * kMbarrierBytes; }

}  // namespace fmha::abi
