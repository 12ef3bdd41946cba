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

TEST(Footprint, AStoreSendsAMaskWithEachLineThatHasAPartlyWrittenSector) {
  const auto masks = [](uint32_t lane_bytes, int lanes_in_row, uint64_t lane_stride) {
    std::vector<uint64_t> addresses(kWarpSize);
    for (int lane = 0; lane < kWarpSize; ++lane)
      addresses[lane] = uint64_t{4096} * (lane / lanes_in_row) + lane % lanes_in_row * lane_stride;
    return mask_bytes_of(addresses, lane_bytes) / kSectorBytes;
  };
  EXPECT_EQ(masks(4, 32, 4), 0U);
  EXPECT_EQ(masks(4, 8, 4), 0U);
  EXPECT_EQ(masks(4, 4, 4), 8U);
  EXPECT_EQ(masks(16, 8, 32), 8U);
  EXPECT_EQ(masks(4, 32, 0), 1U);
}

}  // namespace
}  // namespace fmha::sim
