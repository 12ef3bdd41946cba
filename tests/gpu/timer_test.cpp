#include "gpu/timer.hpp"

#include <gtest/gtest.h>

#include <array>

#include "gpu/graph.hpp"

namespace fmha {
namespace {

const DeviceSpec kCard{.l2_bytes = 50 << 20};

TEST(InputSets, OtherSetsFillTheL2TwiceBetweenUses) {
  for (const int64_t bytes : {1 << 20, 3'000'001, 50 << 20, 300 << 20})
    EXPECT_GE((input_sets_for(bytes, {}, kCard) - 1) * bytes, 2 * kCard.l2_bytes) << bytes;
}

TEST(InputSets, AreCappedForTinyCasesAndSingleForWarmOrHugeOnes) {
  EXPECT_EQ(input_sets_for(100, {}, kCard), 512);
  EXPECT_EQ(input_sets_for(100, {.cache = CacheMode::kWarm}, kCard), 1);
  EXPECT_EQ(input_sets_for(int64_t{2} << 30, {}, kCard), 1);
}

TEST(Graph, CallsRunInTurnOnlyIfEachBranchOfOneWaitsForEachOfTheLast) {
  const std::vector<int64_t> call_of{0, 0, 0, 2, 2};  // call 0 forks from node 0; call 1 is empty
  std::vector<GraphEdge> edges{{0, 1}, {0, 2}, {1, 3}, {1, 4}, {2, 3}, {2, 4}};
  EXPECT_TRUE(runs_calls_in_turn(call_of, edges));
  edges.back() = {0, 4};
  EXPECT_FALSE(runs_calls_in_turn(call_of, edges));
  edges.back() = {3, 4};
  EXPECT_TRUE(runs_calls_in_turn(call_of, edges));
}

constexpr const char* kSpinPtx = R"(
.version 7.0
.target sm_75
.address_size 64
.entry spin(.param .u64 clocks) {
  .reg .u64 now, end;
  .reg .pred waiting;
  ld.param.u64 end, [clocks];
  mov.u64 now, %clock64;
  add.u64 end, end, now;
again:
  mov.u64 now, %clock64;
  setp.lt.u64 waiting, now, end;
  @waiting bra again;
})";

TEST(Timer, TellsAKernelFromOneThatTakesTwiceAsLong) {
  const GpuList list = list_gpus();
  if (list.gpus.empty()) GTEST_SKIP() << "needs a GPU: " << list.why_none;
  const auto gpu = open_gpu(0);
  const KernelHandle spin = gpu->load({.entry = "spin", .ptx = kSpinPtx});
  const auto spin_for = [&](uint64_t clocks) {
    return PlainCalls([&, clocks](int64_t) { gpu->enqueue(spin, {}, std::array{Argument::of(clocks).bytes}); });
  };
  PlainCalls once = spin_for(200'000), twice = spin_for(400'000);

  const auto timings = time_calls(*gpu, std::array<TimedCalls*, 2>{&once, &twice}, 4, 100, {}, [](size_t) {});
  EXPECT_NEAR(timings[1].median_us / timings[0].median_us, 2, 0.05);
  EXPECT_EQ(timings[0].samples_us.size(), timings[1].samples_us.size());
  EXPECT_TRUE(timings[0].l2_evicted);
  EXPECT_LE(timings[0].calls_per_sample, 4) << "four small sets stay cold for one rotation only";
}

}  // namespace
}  // namespace fmha
