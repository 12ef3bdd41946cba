#include "gpu/region_table.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <ranges>

#include "device/buffer.hpp"
#include "sim/simulator.hpp"

namespace fmha {
namespace {

TEST(RegionTable, FillsAndDigestsEachRegionAndNothingElse) {
  const auto device = make_simulator({.arch = 90});
  std::vector<uint32_t> words(6000, UINT32_MAX);
  const std::vector<uint32_t> choices{3, 5, 7};
  DeviceBuffer memory(*device, "memory", 4 * std::ssize(words)), source(*device, "source", 12);
  memory.fill(kPoison);
  source.upload(std::as_bytes(std::span(choices)));
  const auto table = make_region_table(
      *device, std::array{Region{memory.address() + 2, 4 * 700}, Region{memory.address() + 4000, 4 * 4999}});
  const auto digests = [&] {
    table->enqueue_digests();
    return table->digests();
  };
  const std::vector<RegionDigest> poisoned = digests();
  EXPECT_EQ(poisoned[0].poisoned_words, 699);
  EXPECT_EQ(poisoned[1].poisoned_words, 4999);

  table->fill_from({source.address(), source.bytes()}, 1);
  const std::vector<RegionDigest> filled = digests();
  EXPECT_EQ(filled[0].poisoned_words + filled[1].poisoned_words, 0);
  EXPECT_EQ(digests(), filled);
  memory.download(std::as_writable_bytes(std::span(words)));
  EXPECT_EQ(std::ranges::count(words, UINT32_MAX), 6000 - 699 - 4999);
  for (const uint32_t choice : choices) EXPECT_NEAR(std::ranges::count(words, choice), 1900, 150);

  std::swap(words[1000],
            *std::ranges::find_if(words | std::views::drop(1001), [&](uint32_t w) { return w != words[1000]; }));
  memory.upload(std::as_bytes(std::span(words)));
  EXPECT_EQ(digests()[0], filled[0]);
  EXPECT_NE(digests()[1], filled[1]);
  EXPECT_EQ(device->finish().status, Outcome::Status::kCompleted);
}

}  // namespace
}  // namespace fmha
