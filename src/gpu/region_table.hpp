#pragma once

#include <compare>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "device/region.hpp"

namespace fmha {

class Device;

/// What a region held, in brief.
struct RegionDigest {
  uint32_t hash = 0;
  uint32_t poisoned_words = 0;  ///< of four bytes, each of them kPoison

  auto operator<=>(const RegionDigest&) const = default;
};

/// Regions that the card itself fills and reads, all in one launch and in the order of its stream. Bytes outside whole,
/// aligned words are left out.
class RegionTable {
 public:
  virtual ~RegionTable() = default;

  /// Gives each word one of those in `source`, drawn at random.
  virtual void fill_from(Region source, uint32_t seed) = 0;
  /// Does not wait, so it sees the regions as they are the moment that the work before it has ended.
  virtual void enqueue_digests() = 0;
  /// Waits for them.
  virtual std::vector<RegionDigest> digests() = 0;
};

std::unique_ptr<RegionTable> make_region_table(Device& device, std::span<const Region> regions);

}  // namespace fmha
