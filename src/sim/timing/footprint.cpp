#include "sim/timing/footprint.hpp"

#include <algorithm>
#include <array>
#include <bit>

#include "core/math.hpp"

namespace fmha::sim {

Wavefronts wavefronts_of(const LaneAccess& access) {
  constexpr uint32_t kBankBytes = 4;
  // A lane's bytes are aligned to their size, so two lanes share either all their banks or none.
  const uint32_t unit_bytes = std::clamp(access.bytes, kBankBytes, kLineBytes);
  const int group = static_cast<int>(kLineBytes / unit_bytes);
  const bool broadcasts = access.kind != LaneAccess::Kind::kAtomic;
  int count = 0, groups = 0, units = 0;
  std::array<uint64_t, kWarpSize> seen;
  for (int first = 0; first < kWarpSize; first += group) {
    std::array<uint8_t, kWarpSize> in_bank{};
    const int units_before = units;
    for (int lane = first; lane < first + group; ++lane) {
      if (!has_lane(access.lanes, lane)) continue;
      const uint64_t unit = access.addresses[lane] / unit_bytes;
      uint8_t& ways = in_bank[unit % group];
      if (ways > 0 && broadcasts && std::find(&seen[units_before], &seen[0] + units, unit) != &seen[0] + units)
        continue;
      seen[units++] = unit;
      ++ways;
    }
    count += std::ranges::max(in_bank);
    groups += units > units_before ? 1 : 0;
  }
  // Two groups whose lanes read the same words in pairs go together.
  if (count == groups && 2 * units <= groups * group) count = groups = ceil_div(groups, 2);
  return {count, groups};
}

uint32_t SectorSet::add(uint64_t line, uint8_t sectors) {
  uint8_t& known = lines_[line];
  const auto fresh = static_cast<uint8_t>(sectors & ~known);
  known |= sectors;
  return std::popcount(fresh) * kSectorBytes;
}

Traffic traffic_of(std::span<uint64_t> addresses, SectorSet& touched) {
  if (!std::ranges::is_sorted(addresses)) std::ranges::sort(addresses);
  Traffic traffic;
  for (auto address = addresses.begin(); address != addresses.end();) {
    const uint64_t line = *address / kLineBytes;
    uint8_t sectors = 0;
    for (; address != addresses.end() && *address / kLineBytes == line; ++address)
      sectors |= 1U << *address % kLineBytes / kSectorBytes;
    ++traffic.lines;
    traffic.bytes += std::popcount(sectors) * kSectorBytes;
    traffic.new_bytes += touched.add(line, sectors);
  }
  return traffic;
}

uint32_t mask_bytes_of(std::span<const uint64_t> addresses, uint32_t lane_bytes) {
  uint32_t mask_bytes = 0;
  for (auto address = addresses.begin(); address != addresses.end();) {
    const uint64_t line = *address / kLineBytes;
    std::array<uint32_t, kLineBytes / kSectorBytes> filled{};
    for (; address != addresses.end() && *address / kLineBytes == line; ++address)
      if (address == addresses.begin() || *address != address[-1])
        filled[*address % kLineBytes / kSectorBytes] += lane_bytes;
    if (std::ranges::any_of(filled, [](uint32_t bytes) { return bytes % kSectorBytes != 0; }))
      mask_bytes += kSectorBytes;
  }
  return mask_bytes;
}

}  // namespace fmha::sim
