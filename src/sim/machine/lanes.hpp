#pragma once

#include <array>
#include <bit>
#include <cstdint>

namespace fmha::sim {

inline constexpr int kWarpSize = 32;

/// A bit for each thread of a warp.
using LaneMask = uint32_t;
inline constexpr LaneMask kAllLanes = ~LaneMask{0};

/// A value for each thread of a warp.
template <class T>
using Lanes = std::array<T, kWarpSize>;

constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr bool has_lane(LaneMask mask, int lane) { return (mask >> lane & 1) != 0; }
constexpr int first_lane(LaneMask mask) { return std::countr_zero(mask); }

/// The set bits of a mask, lowest first: `for (const int lane : EachLane(mask))`.
class EachLane {
 public:
  explicit constexpr EachLane(LaneMask mask) : mask_(mask) {}

  constexpr EachLane begin() const { return *this; }
  static constexpr EachLane end() { return EachLane(0); }
  constexpr int operator*() const { return first_lane(mask_); }
  constexpr void operator++() { mask_ &= mask_ - 1; }
  constexpr bool operator==(const EachLane&) const = default;

 private:
  LaneMask mask_;
};

/// An operand that is a register or a constant. It takes one 32-bit slot, or two if wide: the low word, then the high.
struct Reg {
  uint32_t slot = 0;
  bool wide = false;

  constexpr Reg low() const { return {slot}; }
  constexpr Reg high() const { return {slot + 1}; }
};

/// A predicate operand, which may be written `!p`.
struct Predicate {
  Reg reg;
  bool negated = false;
};

}  // namespace fmha::sim
