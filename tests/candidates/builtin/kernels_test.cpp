#include <gtest/gtest.h>

#include "gpu/gpu.hpp"
#include "sim/simulator.hpp"
#include "support/run_family.hpp"

namespace fmha {
namespace {

/// A kernel and a tuning, and the problems that reach the code which that tuning turns on.
struct KernelCase {
  std::string name;
  std::string kernel;
  Tuning tuning;
  Problem problem;  ///< its lengths and mask are replaced by each of `lengths`, under each mask
  std::vector<std::pair<int64_t, int64_t>> lengths;  ///< sq and sk

  /// From the kernel's name.
  int arch() const { return std::stoi(kernel.substr(2)); }

  friend void PrintTo(const KernelCase& test, std::ostream* out) { *out << test.name; }
};

void expect_passes(const KernelCase& test, const RunOptions& options, Device& device) {
  Problem problem = test.problem;
  for (const auto& [sq, sk] : test.lengths)
    for (const Mask mask : {Mask::kNone, Mask::kCausal, Mask::kCausalTopLeft}) {
      problem.sq = sq;
      problem.sk = sk;
      problem.mask = mask;
      const Result result = run_family(test.kernel, test.tuning, problem, options, device);
      ASSERT_EQ(result.status, Status::kPass) << id_of(problem) << ": " << result.reason;
    }
}

constexpr DType kFp16 = DType::kFp16;
constexpr VLayout kTransposed = VLayout::kTransposed;

// Few SMs make each CTA take several tiles. Lengths lie on, beside and far from the edges of tiles.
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
    {"PrefillClusterWithSplits",
     "sm90-prefill",
     {{"tile_m", 192}, {"cluster", 2}, {"splits", 3}, {"sms", 4}, {"poly_eighths", 3}},
     {.heads = 3, .hd = 72, .hdv = 40},
     kPrefillLengths},
    {"PrefillOneConsumerFromRegisters",
     "sm90-prefill",
     {{"tile_m", 64}, {"tile_n", 48}, {"q_steps", 4}, {"staged_panels", 0}, {"splits", 2}, {"sms", 4}},
     {.dtype = kFp16},
     kPrefillLengths},
    {"PrefillFp8InRuns",
     "sm90-prefill",
     {{"tile_m", 192}, {"tile_n", 32}, {"run_blocks", 3}, {"splits", 2}, {"sms", 2}},
     {.dtype = DType::kFp8},
     {{130, 1100}}},
    {"LatentClusterOverPages",
     "sm90-latent",
     {{"cluster", 2}, {"sms", 2}},
     {.heads = 50, .hd = 320, .hdv = 256, .dtype = kFp16, .page_size = 24, .shared_kv = true},
     {{1, 1}, {4, 263}}},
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
    {"MmaSyncTwoRowTiles",
     "sm80-attention",
     {{"tile_m", 128}, {"tile_n", 32}, {"key_warps", 1}, {"splits", 1}, {"stages", 3}},
     {.heads = 3, .hd = 128, .hdv = 128},
     kPrefillLengths},
    {"SixWarp", "sm100-6warp", {}, {.batch = 2, .hd = 128, .hdv = 128}, kPrefillLengths},
    {"SixWarpSharedP",
     "sm100-6warp",
     {{"p_in_shared", 1}},
     {.hd = 256, .hdv = 256, .dtype = kFp16, .v_layout = kTransposed},
     kPrefillLengths},
    {"BlackwellPrefillTwoSubtiles",
     "sm100-prefill",
     {{"sms", 2}},
     {.heads = 4, .kv_heads = 2, .hd = 72, .hdv = 40},
     kPrefillLengths},
    {"BlackwellPrefillOneSubtile",
     "sm100-prefill",
     {{"sms", 1}},
     {.hd = 256, .hdv = 256, .dtype = kFp16, .v_layout = kTransposed},
     kPrefillLengths},
    {"BlackwellDecodeInStretches",
     "sm100-decode",
     {{"sms", 3}},
     {.heads = 8, .kv_heads = 2, .hd = 128, .hdv = 128, .nvfp4_cache = true},
     kDecodeLengths},
    {"BlackwellDecodeOfTwoHeads",
     "sm100-decode",
     {{"sms", 3}, {"tile_heads", 2}},
     {.heads = 12, .kv_heads = 4, .fp8_cache = true},
     kDecodeLengths},
    {"BlackwellDecode",
     "sm100-decode",
     {{"tile_m", 64}, {"splits", 4}, {"cluster", 2}},
     {.heads = 21, .hd = 128, .hdv = 128},
     kDecodeLengths},
};

class Kernels : public testing::TestWithParam<KernelCase> {};

TEST_P(Kernels, RunCleanOnTheSimulator) {
  expect_passes(GetParam(), {.schedules = 3}, *make_simulator({.arch = GetParam().arch(), .strict = true}));
}

TEST_P(Kernels, PassOnTheCard) {
  const GpuList indices = list_gpus();
  if (indices.gpus.empty() || indices.gpus[0].arch != GetParam().arch())
    GTEST_SKIP() << "needs an sm_" << GetParam().arch() << " GPU; " << indices.why_none;
  expect_passes(GetParam(), {}, *open_gpu(0));
}

INSTANTIATE_TEST_SUITE_P(, Kernels, testing::ValuesIn(kCases), testing::PrintToStringParamName());

}  // namespace
}  // namespace fmha
