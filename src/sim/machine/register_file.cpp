#include "sim/machine/register_file.hpp"

namespace fmha::sim {
namespace {

/// A table in place of a shift by the lane, which plain SSE cannot vectorise.
constexpr Lanes<LaneMask> kLaneBits = [] {
  Lanes<LaneMask> bits{};
  for (int lane = 0; lane < kWarpSize; ++lane) bits[lane] = lane_bit(lane);
  return bits;
}();

}  // namespace

LaneMask RegisterFile::lanes_where(Predicate predicate) const {
  const Lanes<uint32_t>& values = words(predicate.reg);
  LaneMask mask = 0;
  for (int lane = 0; lane < kWarpSize; ++lane) mask |= -(values[lane] & 1) & kLaneBits[lane];
  return predicate.negated ? ~mask : mask;
}

void RegisterFile::write_predicate(Reg reg, LaneMask value, LaneMask lanes) {
  Lanes<uint32_t> values;
  for (int lane = 0; lane < kWarpSize; ++lane) values[lane] = (value & kLaneBits[lane]) != 0 ? 1 : 0;
  write_words(reg, values, lanes);
}

void RegisterFile::fill(Reg reg, uint64_t value, LaneMask lanes) {
  Lanes<uint32_t> values;
  values.fill(static_cast<uint32_t>(value));
  write_words(reg, values, lanes);
  if (reg.wide) fill(reg.high(), value >> 32, lanes);
}

void RegisterFile::write_some(Reg reg, const Lanes<uint32_t>& values, LaneMask lanes) {
  for (const int lane : EachLane(lanes)) words(reg)[lane] = values[lane];
}

}  // namespace fmha::sim
