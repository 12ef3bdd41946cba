#include "sim/timing/footprint.hpp"

#include <gtest/gtest.h>

#include <numeric>
#include <random>
#include <set>
#include <vector>

namespace fmha::sim {
namespace {

TEST(Footprint, WordsAStrideApartConflictAsOftenAsTheyShareABank) {
  for (uint32_t stride = 1; stride <= 64; ++stride) {
    LaneAccess access{.bytes = 4};
    for (int lane = 0; lane < kWarpSize; ++lane) access.add_shared(lane, 0, lane * stride * 4);
    const Wavefronts wavefronts = wavefronts_of(access);
    EXPECT_EQ(wavefronts.count, std::gcd(stride, 32U)) << stride;
    EXPECT_EQ(wavefronts.fewest, 1);
  }
}

TEST(Footprint, EachSectorIsNewOnce) {
  std::mt19937 random(1);
  SectorSet touched;
  std::set<uint64_t> all;
  for (int round = 0; round < 200; ++round) {
    std::vector<uint64_t> addresses(kWarpSize);
    std::set<uint64_t> sectors, lines;
    for (uint64_t& address : addresses) {
      address = random() % (1 << 16);
      sectors.insert(address / kSectorBytes);
      lines.insert(address / kLineBytes);
    }
    const size_t known = all.size();
    all.insert(sectors.begin(), sectors.end());
    const Traffic traffic = traffic_of(addresses, touched);
    EXPECT_EQ(traffic.lines, lines.size());
    EXPECT_EQ(traffic.bytes, sectors.size() * kSectorBytes);
    EXPECT_EQ(traffic.new_bytes, (all.size() - known) * kSectorBytes);
  }
}

}  // namespace
}  // namespace fmha::sim
