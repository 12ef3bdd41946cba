#include "run/attention/rotation.hpp"

#include <gtest/gtest.h>

#include "sim/simulator.hpp"

namespace fmha {
namespace {

TEST(InputSets, ASharedVFollowsEachCopyOfK) {
  const auto device = make_simulator({.arch = 90});
  const DeviceTensors tensors(*device, {.sk = 5, .shared_kv = true}, 1);
  const InputSets sets(*device, tensors, 2);
  EXPECT_NE(sets.bindings(0).at("k"), sets.bindings(1).at("k"));
  for (const int64_t set : {0, 1}) EXPECT_EQ(sets.bindings(set).at("v"), sets.bindings(set).at("k"));
}

}  // namespace
}  // namespace fmha
