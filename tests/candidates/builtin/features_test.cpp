#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "candidates/builtin/family.hpp"
#include "sim/simulator.hpp"
#include "support/run_family.hpp"

namespace fmha {
namespace {

struct TunedKernel {
  std::string kernel;
  Tuning tuning;
};

/// A few small problems that each combine many features, so that few kernels have to be compiled.
struct Combination {
  std::string name;
  Problem problem;
  std::vector<TunedKernel> kernels;

  friend void PrintTo(const Combination& test, std::ostream* out) { *out << test.name; }
};

/// With an entry that has no queries, one that has no keys, and ends in and beside the edges of pages and KV tiles.
Problem ragged(Problem problem, int64_t most_queries) {
  set_lengths(problem, {most_queries, 0, 2, 1}, {263, 40, 0, 128});
  return problem;
}

/// With tiles that are hidden, wholly visible and partly so.
Problem with_pair_rules(Problem problem, Strides strides = Strides::kFused) {
  problem.window_right = 9;
  problem.chunk = problem.sk - 5;
  problem.strides = strides;
  problem.mask_expr = "key < 130 || key + head > sk - 40";
  problem.alibi = true;
  return problem;
}

constexpr Mask kCausal = Mask::kCausal;
constexpr DType kFp8 = DType::kFp8;

const std::vector<TunedKernel> kReadersOfPackedCaches{{"sm80-attention", {{"splits", 1}}},
                                                      {"sm90-decode", {{"splits", 3}}},
                                                      {"sm90-latent", {{"sms", 1}}},
                                                      {"sm100-latent", {{"sms", 2}}}};

// Few SMs make each persistent CTA take several tiles.
const std::vector<Combination> kCombinations{
    {"RaggedPagesBehindAWindow",
     ragged({.heads = 2, .mask = kCausal, .window = 37, .sinks = true, .page_size = 16}, 70),
     {{"sm90-prefill", {{"cluster", 2}, {"sms", 2}}},
      {"sm100-prefill", {{"sms", 2}}},
      {"sm100-decode", {{"splits", 2}}}}},
    {"RaggedFp8",
     ragged({.hd = 80, .hdv = 48, .dtype = kFp8, .mask = kCausal, .softcap = 30, .shared_kv = true}, 131),
     {{"sm80-attention"}, {"sm90-prefill", {{"splits", 2}, {"merge_launch", 1}}}, {"sm100-prefill", {{"sms", 1}}}}},
    {"Fp8InOddPages",
     {.heads = 4, .kv_heads = 2, .sq = 3, .sk = 150, .dtype = kFp8, .page_size = 3, .shared_kv = true},
     {{"sm90-prefill", {{"pack_v", 1}}}, {"sm100-decode"}, {"sm100-latent"}}},
    {"Fp8Transposed",
     {.sq = 5,
      .sk = 181,
      .dtype = kFp8,
      .mask = kCausal,
      .v_layout = VLayout::kTransposed,
      .window = 145,
      .softcap = 30,
      .sinks = true},
     {{"sm80-attention"}, {"sm90-decode"}, {"sm90-prefill"}, {"sm100-6warp"}, {"sm100-prefill"}, {"sm100-decode"}}},
    {"Fp8Cache",
     ragged({.heads = 8, .kv_heads = 2, .mask = kCausal, .window = 200, .page_size = 24, .fp8_cache = true}, 3),
     {{"sm80-attention"}, {"sm90-decode"}, {"sm90-prefill"}, {"sm100-decode"}, {"sm100-latent", {{"sms", 2}}}}},
    {"LatentLists",
     ragged({.heads = 5,
             .hd = 576,
             .hdv = 512,
             .mask = kCausal,
             .window = 20,
             .softcap = 30,
             .sinks = true,
             .page_size = 64,
             .shared_kv = true,
             .topk = 70},
            1),
     {{"sm80-attention"}, {"sm90-decode", {{"splits", 2}}}, {"sm90-latent"}, {"sm100-latent", {{"sms", 2}}}}},
    {"LatentInParts",
     {.heads = 34,
      .sq = 2,
      .sk = 140,
      .hd = 512,
      .hdv = 512,
      .mask = kCausal,
      .sinks = true,
      .fp8_cache = true,
      .shared_kv = true},
     {{"sm90-latent", {{"splits", 2}}}, {"sm100-latent", {{"splits", 2}}}}},
    {"LatentInPairs",
     {.heads = 70, .sq = 2, .sk = 140, .hd = 576, .hdv = 512, .mask = kCausal, .shared_kv = true},
     {{"sm100-latent", {{"sms", 2}}}}},
    {"DeepSeekV32",
     {.batch = 2,
      .heads = 3,
      .sq = 2,
      .sk = 150,
      .hd = 576,
      .hdv = 512,
      .mask = kCausal,
      .shared_kv = true,
      .packed_cache = CacheFormat::kDeepSeekV32},
     kReadersOfPackedCaches},
    {"DeepSeekV4",
     ragged({.heads = 3,
             .hd = 512,
             .hdv = 512,
             .mask = kCausal,
             .window = 20,
             .sinks = true,
             .page_size = 7,
             .shared_kv = true,
             .topk = 30,
             .packed_cache = CacheFormat::kDeepSeekV4,
             .extra_sk = 90,
             .extra_topk = 40,
             .extra_page_size = 16},
            1),
     kReadersOfPackedCaches},
    {"DeepSeekV41",
     {.heads = 3,
      .sq = 2,
      .sk = 90,
      .hd = 512,
      .hdv = 512,
      .page_size = 16,
      .shared_kv = true,
      .topk = 64,
      .packed_cache = CacheFormat::kDeepSeekV41,
      .extra_sk = 150,
      .extra_topk = 70,
      .extra_format = CacheFormat::kDeepSeekV41Fp4},
     kReadersOfPackedCaches},
    {"Nvfp4",
     ragged({.heads = 4,
             .kv_heads = 2,
             .hd = 192,
             .hdv = 128,
             .dtype = DType::kFp16,
             .mask = kCausal,
             .page_size = 12,
             .nvfp4_cache = true},
            3),
     {{"sm80-attention"}, {"sm90-decode"}, {"sm100-decode", {{"sms", 3}}}, {"sm100-latent", {{"sms", 2}}}}},
    {"WideWithItsOwnV",
     ragged({.heads = 6, .kv_heads = 2, .hd = 512, .hdv = 512, .mask = kCausal, .window = 150, .page_size = 24}, 30),
     {{"sm90-latent", {{"cluster", 2}, {"sms", 2}}}}},
    {"WideTopkWithItsOwnV",
     {.batch = 2, .heads = 3, .sq = 2, .sk = 150, .hd = 512, .hdv = 512, .topk = 70, .strides = Strides::kPadded},
     {{"sm90-latent", {{"splits", 2}, {"stages", 2}}}}},
    {"OddGroupInPagesOfOne",
     ragged({.heads = 7, .hd = 72, .hdv = 72, .mask = kCausal, .page_size = 1}, 20),
     {{"sm90-prefill", {{"pack", 7}, {"tile_m", 128}, {"splits", 5}, {"merge_launch", 0}}},
      {"sm90-prefill", {{"pack", 7}, {"tile_m", 128}, {"splits", 9}, {"merge_launch", 1}}}}},
    {"HeadsAsQueries", {.batch = 2, .heads = 71, .sk = 150, .mask = kCausal}, {{"sm90-prefill"}}},
    {"WideFp8InRuns",
     {.sq = 3, .sk = 1100, .hd = 64, .hdv = 208, .dtype = kFp8},
     {{"sm90-prefill", {{"run_blocks", 2}, {"splits", 1}}}}},
    {"Backward",
     ragged({.heads = 2,
             .hd = 72,
             .hdv = 40,
             .mask = kCausal,
             .window = 90,
             .softcap = 5,
             .sinks = true,
             .op = Op::kBackward,
             .deterministic = true},
            70),
     {{"sm80-backward"}, {"sm90-backward", {{"interleave", 2}, {"group_splits", 2}}}, {"sm100-backward"}}},
    {"Mxfp8",
     {.heads = 2,
      .sq = 130,
      .sk = 450,
      .hd = 160,
      .hdv = 144,
      .dtype = kFp8,
      .mask = kCausal,
      .window = 150,
      .softcap = 30,
      .sinks = true,
      .mxfp8 = true,
      .window_left = 140,
      .chunk = 400},
     {{"sm100-mxfp8"}}},
    {"SharedKvInABand",
     {.sq = 30,
      .sk = 150,
      .hd = 128,
      .shared_kv = true,
      .window_left = 135,
      .window_right = 3,
      .chunk = 140,
      .strides = Strides::kPadded},
     {{"sm100-6warp", {{"p_in_shared", 1}}}}},
    {"PairRules",
     with_pair_rules({.heads = 3, .sq = 20, .sk = 500, .score_expr = "score + min(key % 4, head)"}),
     {{"sm80-attention"},
      {"sm90-decode", {{"splits", 2}}},
      {"sm90-prefill"},
      {"sm100-prefill"},
      {"sm100-decode", {{"sms", 2}}}}},
    {"LatentPairRules",
     with_pair_rules({.heads = 3,
                      .sq = 20,
                      .sk = 500,
                      .hd = 320,
                      .hdv = 256,
                      .shared_kv = true,
                      .score_expr = "score + min(key % 4, head)"},
                     Strides::kDense),
     {{"sm90-latent", {{"sms", 2}}}, {"sm100-latent", {{"sms", 2}}}}},
    {"BackwardPairRules",
     with_pair_rules({.heads = 2, .sq = 70, .sk = 300, .op = Op::kBackward}),
     {{"sm80-backward"}, {"sm90-backward", {{"dq_pass", 1}}}, {"sm100-backward"}}},
};

class Combinations : public testing::TestWithParam<Combination> {};

TEST_P(Combinations, RunCleanOnTheSimulator) {
  for (const TunedKernel& tuned : GetParam().kernels) {
    SCOPED_TRACE(tuned.kernel);
    const Result result =
        run_family(tuned.kernel, tuned.tuning, GetParam().problem, {.inputs = {"gauss", "rising"}, .schedules = 2},
                   *make_simulator({.arch = find_family(tuned.kernel)->archs.front(), .strict = true}));
    ASSERT_EQ(result.status, Status::kPass) << result.reason;
    EXPECT_TRUE(!GetParam().problem.has_block_scales() || result.counters.at("spill_bytes") == 0);
  }
}

INSTANTIATE_TEST_SUITE_P(, Combinations, testing::ValuesIn(kCombinations), testing::PrintToStringParamName());

TEST(Support, EveryFeatureThatAKernelClaimsIsInACombination) {
  for (const Family& family : families()) {
    Features untried = family.support.takes - basic_features();
    for (const Combination& combination : kCombinations)
      if (std::ranges::count(combination.kernels, family.name, &TunedKernel::kernel) > 0)
        untried = untried - Features::of(combination.problem);
    EXPECT_THAT(untried.words(), testing::IsEmpty()) << family.name;
  }
}

Problem random_problem(std::mt19937& random) {
  const auto up_to = [&](int64_t max) { return 1 + static_cast<int64_t>(random() % max); };
  const auto one_in = [&](int count) { return up_to(count) == 1; };
  Problem problem{.batch = up_to(3), .kv_heads = up_to(2), .sq = up_to(1 << up_to(8)), .sk = up_to(1 << up_to(14))};
  problem.heads = problem.kv_heads * up_to(1 << up_to(7));
  problem.hd = 16 * up_to(36);
  problem.hdv = std::min<int64_t>(one_in(2) ? problem.hd : 16 * up_to(32), 512);
  problem.shared_kv = problem.hdv <= problem.hd && one_in(2);
  problem.dtype = one_in(4) ? kFp8 : DType::kBf16;
  problem.fp8_cache = problem.dtype != kFp8 && one_in(3);
  problem.mask = one_in(2) ? kCausal : Mask::kNone;
  if (problem.mask == kCausal && one_in(2)) problem.window = up_to(300);
  if (one_in(2)) problem.page_size = up_to(256);
  if (one_in(3)) problem.topk = up_to(2048);
  if (one_in(3)) set_lengths(problem, {problem.sq, up_to(9) - 1}, {up_to(999) - 1, problem.sk});
  return problem;
}

TEST(Support, AutoTakesAnyCombinationOnAnRtxCardAndOnBlackwellsOwnTensorCores) {
  const DeviceSpec rtx4090{.arch = 89, .sm_count = 128, .shared_bytes_per_block = 101376};
  const DeviceSpec b200{.arch = 100, .sm_count = 148, .shared_bytes_per_block = 232448};
  std::mt19937 random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const Problem problem = random_problem(random);
    const auto small = choose_family(problem, {}, rtx4090), blackwell = choose_family(problem, {}, b200);
    ASSERT_TRUE(small) << id_of(problem) << ": " << small.why().reason;
    ASSERT_TRUE(blackwell) << id_of(problem) << ": " << blackwell.why().reason;
    ASSERT_THAT(std::string((*blackwell)->name), testing::StartsWith("sm100")) << id_of(problem);
  }
}

}  // namespace
}  // namespace fmha
