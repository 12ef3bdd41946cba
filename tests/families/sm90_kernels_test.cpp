#include "cuda/gpu.hpp"
#include "families/kernel_cases.hpp"
#include "sim/simulator.hpp"

namespace fmha {
namespace {

constexpr DType kFp16 = DType::kFp16;
constexpr VLayout kTransposed = VLayout::kTransposed;

// Few SMs make each block take several tiles. Lengths lie on, beside and far from the edges of tiles.
const std::vector<std::pair<int64_t, int64_t>> kPrefillLengths{{1, 1}, {257, 129}, {130, 391}};
const std::vector<std::pair<int64_t, int64_t>> kDecodeLengths{{1, 1}, {3, 2}, {2, 577}};

const std::vector<KernelCase> kCases{
    {"PrefillTwoConsumers",
     "sm90-prefill",
     {{"tile_m", 128}, {"splits", 1}, {"sms", 2}},
     {.batch = 2, .hd = 128, .hdv = 128},
     kPrefillLengths},
    {"PrefillFourConsumersPacked",
     "sm90-prefill",
     {{"tile_m", 256}, {"splits", 1}, {"sms", 2}},
     {.heads = 4, .kv_heads = 2, .dtype = kFp16},
     kPrefillLengths},
    {"PrefillWideTransposed",
     "sm90-prefill",
     {{"tile_m", 128}, {"splits", 1}, {"sms", 1}},
     {.hd = 256, .hdv = 256, .v_layout = kTransposed},
     kPrefillLengths},
    {"PrefillClusterWithCuts",
     "sm90-prefill",
     {{"tile_m", 192}, {"cluster", 2}, {"splits", 3}, {"sms", 4}, {"poly_eighths", 3}},
     {.heads = 3, .hd = 72, .hdv = 40},
     kPrefillLengths},
    {"PrefillOneConsumerFromRegisters",
     "sm90-prefill",
     {{"tile_m", 64}, {"tile_n", 48}, {"q_steps", 4}, {"staged_panels", 0}, {"splits", 2}, {"sms", 4}},
     {.dtype = kFp16},
     kPrefillLengths},
    {"DecodeUnsplit",
     "sm90-decode",
     {{"tile_m", 8}, {"splits", 1}, {"key_warps", 4}, {"stages", 3}},
     {.batch = 2, .heads = 6, .kv_heads = 2, .hd = 128, .hdv = 128},
     kDecodeLengths},
    {"DecodeCluster",
     "sm90-decode",
     {{"tile_m", 4}, {"splits", 5}, {"key_warps", 2}, {"stages", 2}},
     {.hd = 256, .hdv = 256, .dtype = kFp16, .v_layout = kTransposed},
     kDecodeLengths},
    {"DecodeClustersThroughMemory",
     "sm90-decode",
     {{"tile_m", 32}, {"splits", 36}, {"cluster", 2}, {"key_warps", 1}, {"stages", 2}},
     {.heads = 13, .hd = 72, .hdv = 40},
     kDecodeLengths},
};

class Sm90Kernels : public testing::TestWithParam<KernelCase> {};

TEST_P(Sm90Kernels, RunCleanOnTheSimulator) {
  expect_passes(GetParam(), {.schedules = 3}, *make_simulator({.arch = 90}));
}

TEST_P(Sm90Kernels, PassOnTheCard) {
  const GpuList list = list_gpus();
  if (list.gpus.empty() || list.gpus[0].arch != 90) GTEST_SKIP() << "needs an sm_90 GPU; " << list.why_none;
  expect_passes(GetParam(), {}, *open_gpu(0));
}

INSTANTIATE_TEST_SUITE_P(, Sm90Kernels, testing::ValuesIn(kCases), testing::PrintToStringParamName());

}  // namespace
}  // namespace fmha
