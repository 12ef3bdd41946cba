#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <unordered_set>

namespace fmha::sim {

/// Where a cluster begins to read a buffer. It goes by the lowest warp that does, since the warps' order is random.
struct Opening {
  size_t warp = ~size_t{0};
  uint64_t address = 0;

  void add(size_t reading_warp, uint64_t read_address) {
    if (reading_warp < warp) *this = {reading_warp, read_address};
  }
};

/// How neighbouring clusters read each buffer. Those that begin alike, and go on to the same data, are taken to stay in
/// step.
class FirstReads {
 public:
  void add(uint64_t buffer, int64_t size_bytes, const Opening& opening) {
    Readers& readers = buffers_[buffer];
    readers.openings.insert(opening.address);
    readers.end = buffer + size_bytes;
    ++readers.count;
  }

  /// For each line or box that a cluster has touched.
  void add_place(uint64_t address) {
    const auto after = buffers_.upper_bound(address);
    if (after == buffers_.begin()) return;
    Readers& readers = std::prev(after)->second;
    if (address >= readers.end) return;
    readers.places.insert(address);
    ++readers.visits;
  }

  double distinct_share(uint64_t buffer) const {
    const auto found = buffers_.find(buffer);
    if (found == buffers_.end()) return 1;
    const Readers& readers = found->second;
    return std::max(static_cast<double>(readers.openings.size()) / readers.count,
                    static_cast<double>(readers.places.size()) / std::max(1, readers.visits));
  }

 private:
  struct Readers {
    std::set<uint64_t> openings;
    int count = 0;
    std::unordered_set<uint64_t> places;
    int visits = 0;
    uint64_t end = 0;
  };

  std::map<uint64_t, Readers> buffers_;
};

}  // namespace fmha::sim
