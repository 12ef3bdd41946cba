#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>

#include "sim/hazards/lane_shadow.hpp"

/// What an access costs the memories: wavefronts in shared memory, and sectors in global memory.
namespace fmha::sim {

inline constexpr uint32_t kSectorBytes = 32;
inline constexpr uint32_t kLineBytes = 128;

struct Wavefronts {
  int count = 0;
  int fewest = 0;  ///< that so many bytes could take
};

/// Shared memory serves 128 bytes at a time, to a group of lanes whose words all lie in different banks.
Wavefronts wavefronts_of(const LaneAccess& access);

/// The sectors of global memory that have been touched.
class SectorSet {
 public:
  /// `sectors` has a bit for each of the line's four. Returns the bytes that are new.
  uint32_t add(uint64_t line, uint8_t sectors);
  const std::unordered_map<uint64_t, uint8_t>& lines() const { return lines_; }

 private:
  std::unordered_map<uint64_t, uint8_t> lines_;
};

struct Traffic {
  uint32_t lines = 0;
  uint32_t bytes = 0;  ///< in whole sectors
  uint32_t new_bytes = 0;
};

/// Of one instruction. It sorts the addresses, each of which is that of up to a sector.
Traffic traffic_of(std::span<uint64_t> addresses, SectorSet& touched);

/// A store sends a mask, as large as a sector, with each line of which it fills some sector only in part. The addresses
/// are sorted.
uint32_t mask_bytes_of(std::span<const uint64_t> addresses, uint32_t lane_bytes);

}  // namespace fmha::sim
