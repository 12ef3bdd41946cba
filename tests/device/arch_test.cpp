#include "device/arch.hpp"

#include <gmock/gmock.h>

#include "core/error.hpp"

namespace fmha {
namespace {

TEST(ArchSpec, NewerDoesNotMeanMore) {
  EXPECT_FALSE(arch_spec(89).has_clusters);
  EXPECT_TRUE(arch_spec(90).has_wgmma);
  EXPECT_FALSE(arch_spec(100).has_wgmma);
  EXPECT_TRUE(arch_spec(103).has_tensor_memory);
  EXPECT_FALSE(arch_spec(120).has_tensor_memory);
}

TEST(ArchSpec, AnUnlistedOneFollowsTheRowBeforeItButHasNoSimulator) {
  EXPECT_EQ(arch_spec(75).target(), "75");
  EXPECT_EQ(arch_spec(130).target(), "130a");
  EXPECT_TRUE(arch_spec(101).has_tensor_memory);
  EXPECT_THAT([] { simulated_card(101); },
              testing::ThrowsMessage<InputError>(testing::HasSubstr("sim:sm80, sim:sm90, sim:sm100")));
}

}  // namespace
}  // namespace fmha
