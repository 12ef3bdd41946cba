#include "candidates/builtin/family.hpp"

#include <gmock/gmock.h>

#include <cstdlib>
#include <random>
#include <set>

#include "core/math.hpp"
#include "core/parallel.hpp"
#include "device/compile/compiler.hpp"
#include "device/compile/ptxas_report.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;

bool is_long_tier() { return std::getenv("FMHA_SLOW_TESTS") != nullptr; }

const DeviceSpec kH100{.id = "cuda:0", .arch = 90, .sm_count = 132, .shared_bytes_per_block = 232448};

std::string refusal(std::string_view family, const Problem& problem, const Tuning& tuning,
                    const DeviceSpec& device = kH100) {
  const auto plan = make_plan(*find_family(family), problem, tuning, device);
  return plan ? "" : plan.why().reason;
}

TEST(Families, AutoTakesDecodeForFewRowsAndPrefillForMany) {
  EXPECT_EQ((*choose_family({.heads = 32, .kv_heads = 8, .sk = 4096}, {}, kH100))->name, "sm90-decode");
  EXPECT_EQ((*choose_family({.sq = 4096, .sk = 4096}, {}, kH100))->name, "sm90-prefill");
  EXPECT_EQ((*choose_family({.batch = 70000}, {}, kH100))->name, "sm90-prefill") << "decode's grid cannot hold it";
}

TEST(Families, AutoTakesWgmmaWhereMmaSyncWouldFallBehind) {
  const auto name_for = [](const Problem& problem) { return (*choose_family(problem, {}, kH100))->name; };
  EXPECT_EQ(name_for({.batch = 32, .heads = 64, .sk = 4096}), "sm90-prefill");
  EXPECT_EQ(name_for({.batch = 32, .heads = 32, .sk = 4096}), "sm90-decode");
  EXPECT_EQ(name_for({.batch = 32, .heads = 32, .sk = 4096, .hd = 256, .hdv = 256}), "sm90-prefill");
  EXPECT_EQ(name_for({.batch = 32, .heads = 64, .sk = 4096, .page_size = 4}), "sm90-decode");
  EXPECT_EQ(name_for({.sq = 4096, .sk = 4096, .hd = 512, .hdv = 512}), "sm90-latent");
}

TEST(Families, AutoTakesDecodeForAGroupThatPrefillCannotPack) {
  const DeviceSpec b200{.id = "cuda:0", .arch = 100, .sm_count = 148, .shared_bytes_per_block = 232448};
  const auto name_for = [](const DeviceSpec& device, int64_t heads, int64_t sq) {
    return (*choose_family({.batch = 100, .heads = heads, .sq = sq, .sk = 4096}, {}, device))->name;
  };
  EXPECT_EQ(name_for(kH100, 71, 1), "sm90-prefill");  // with its heads as queries
  EXPECT_EQ(name_for(kH100, 71, 2), "sm90-decode");
  EXPECT_EQ(name_for(kH100, 71, 64), "sm90-prefill");
  EXPECT_EQ(name_for(kH100, 128, 1), "sm90-prefill");
  EXPECT_EQ(name_for(b200, 128, 1), "sm100-decode");
  EXPECT_EQ(name_for(b200, 7, 10), "sm100-decode");
  EXPECT_EQ(name_for(b200, 8, 16), "sm100-prefill");
  EXPECT_EQ(name_for(b200, 7, 64), "sm100-prefill");
  EXPECT_EQ(name_for(b200, 1, 64), "sm100-decode");
  EXPECT_EQ((*choose_family({.sq = 64, .sk = 4096, .alibi = true}, {}, b200))->name, "sm100-decode");
}

TEST(Families, NoCtaOfAShortDecodeMergesMoreThanAFewBatches) {
  std::mt19937 random(1);
  const auto pick = [&](int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random); };
  for (int i = 0; i < 200; ++i) {
    const Problem problem{.batch = pick(1, 4), .heads = pick(1, 64), .sk = pick(1, 20000), .hd = 128, .hdv = 128};
    const Tuning tuning = make_plan(*find_family("sm90-decode"), problem, {}, kH100)->tuning;
    const int64_t cluster = tuning.at("cluster"), rows = std::min(tuning.at("tile_m"), problem.heads);
    const int64_t merged_bytes = tuning.at("splits") / cluster * rows * problem.hdv * 4 / cluster;
    EXPECT_LE(merged_bytes, 256 << 10) << problem.batch << " x " << problem.heads << " heads x " << problem.sk;
  }
}

TEST(Families, FewQueriesPackAGroupThatIsNoPowerOfTwo) {
  const auto pack_for = [](int64_t sq) {
    const Problem problem{.batch = 16, .heads = 28, .kv_heads = 4, .sq = sq, .sk = 4096};
    return make_plan(*find_family("sm90-prefill"), problem, {}, kH100)->tuning.at("pack");
  };
  EXPECT_EQ(pack_for(8), 7);
  EXPECT_EQ(pack_for(4096), 1);
  const Problem chunk{.heads = 24, .kv_heads = 8, .sq = 281, .sk = 14069, .mask = Mask::kCausal};
  EXPECT_EQ(make_plan(*find_family("sm90-prefill"), chunk, {}, kH100)->tuning.at("pack"), 3);
}

TEST(Families, AutoGivesOnlyTheReasonsOfKernelsThatRunOnTheDevice) {
  EXPECT_EQ(choose_family({.hd = 12}, {}, kH100).why().reason,
            "the built-in kernels take bf16 head dims that are multiples of 8, not 12");
  EXPECT_EQ(choose_family({}, {}, {.id = "cuda:0", .arch = 75}).why().reason,
            "no built-in kernel runs on cuda:0, which is sm_75");
}

TEST(Families, AScaleThatWouldGiveNanIsRefused) { EXPECT_FALSE(choose_family({.scale = 1e10}, {}, kH100)); }

using testing::ElementsAre;

Plan automatic_plan(const Problem& problem, const DeviceSpec& device = kH100) {
  return *make_plan(**choose_family(problem, {}, device), problem, {}, device);
}

std::vector<std::string> launches_of(const Problem& problem) {
  std::vector<std::string> entries;
  const Plan plan = automatic_plan(problem);
  for (const Launch& launch : plan.launches) entries.push_back(launch.kernel.entry);
  return entries;
}

TEST(Families, AutoAddsALaunchOnlyWhereItIsQuickerThanTheKernelItself) {
  EXPECT_THAT(launches_of({.heads = 256, .kv_heads = 256, .sq = 1024, .sk = 1024, .dtype = DType::kFp8}),
              ElementsAre("sm90_prefill"));
  EXPECT_THAT(launches_of({.heads = 16, .sq = 8192, .sk = 8192, .dtype = DType::kFp8}),
              ElementsAre("pack_values", "sm90_prefill"));
  EXPECT_THAT(launches_of({.batch = 4, .heads = 64, .sk = 4286, .hd = 256, .hdv = 256}),
              ElementsAre("sm90_prefill", "sm90_prefill_merge"));
  Problem backward{.heads = 10, .kv_heads = 10, .sq = 1226, .sk = 1226, .op = Op::kBackward};
  EXPECT_THAT(launches_of(backward), ElementsAre("backward_prepare", "sm90_backward", "sm90_backward_finish_dq"));
  backward.deterministic = true;
  EXPECT_THAT(launches_of(backward), ElementsAre("backward_prepare", "sm90_backward"));
}

TEST(Families, TheMergeLaunchCannotCrowdOntoAFewSms) {
  std::mt19937 random(1);
  const auto draw = [&](int64_t least, int64_t most) { return std::uniform_int_distribution(least, most)(random); };
  for (int i = 0; i < 100; ++i) {
    const int64_t hd = 32 * draw(1, 8), splits = draw(2, 32);
    const Problem problem{.batch = draw(1, 4), .heads = 8, .sq = draw(1, 64), .sk = 8192, .hd = hd, .hdv = hd};
    const Plan plan =
        *make_plan(*find_family("sm90-prefill"), problem, {{"splits", splits}, {"merge_launch", 1}}, kH100);
    const LaunchShape merge = plan.launches.at(1).shape;
    const int64_t ctas = int64_t{merge.grid[0]} * merge.grid[1] * merge.grid[2];
    const int64_t resident = (kH100.shared_bytes_per_block + 1024) / (merge.shared_bytes + 1024);
    EXPECT_GE(resident, 1);
    EXPECT_LE(resident, 1.25 * ceil_div(ctas, kH100.sm_count)) << i;
  }
}

TEST(Families, RowsThatBeginInsideASectorAreMulticast) {
  const auto cluster_for = [](int64_t hd) {
    return automatic_plan({.batch = 8, .heads = 16, .kv_heads = 16, .sq = 729, .sk = 729, .hd = hd, .hdv = hd})
        .tuning.at("cluster");
  };
  EXPECT_EQ(cluster_for(72), 2);
  EXPECT_EQ(cluster_for(80), 1);
}

TEST(Families, OnlyKeysThatOneTileReadsAreEvictedFirst) {
  const auto streams = [](int64_t sq) {
    const Problem problem{.batch = 4, .heads = 28, .kv_heads = 4, .sq = sq, .sk = 16384, .hd = 128, .hdv = 128};
    return automatic_plan(problem).launches.front().kernel.defines.at("FMHA_STREAMS");
  };
  EXPECT_EQ(streams(16), "1");
  EXPECT_EQ(streams(1024), "0");
}

TEST(Families, TheReportedTuningOfHeadsAsQueriesGivesTheSamePlan) {
  const Problem problem{.batch = 16, .heads = 71, .sk = 8192};
  const Plan plan = automatic_plan(problem);
  const auto again = make_plan(*find_family("sm90-prefill"), problem, plan.tuning, kH100);
  EXPECT_EQ(again->launches.front().arguments.front().bytes, plan.launches.front().arguments.front().bytes);
}

TEST(Families, ALongCausalBackwardPassSharesOutAGroup) {
  const auto group_splits = [](int64_t heads, int64_t length, Mask mask) {
    return automatic_plan({.heads = heads,
                           .kv_heads = 8,
                           .sq = length,
                           .sk = length,
                           .hd = 128,
                           .hdv = 128,
                           .mask = mask,
                           .op = Op::kBackward})
        .tuning.at("group_splits");
  };
  EXPECT_EQ(group_splits(32, 4096, Mask::kCausal), 2);
  EXPECT_EQ(group_splits(64, 4096, Mask::kCausal), 4);
  EXPECT_EQ(group_splits(24, 4096, Mask::kCausal), 1);
  EXPECT_EQ(group_splits(32, 512, Mask::kCausal), 1);
  EXPECT_EQ(group_splits(32, 4096, Mask::kNone), 1);
}

TEST(Families, AutoCopiesTinyPagesAndAnFp8CacheOnlyWhereEachKeyIsReadOften) {
  EXPECT_THAT(launches_of({.heads = 32, .sq = 4096, .sk = 4096, .page_size = 16}), ElementsAre("sm90_prefill"));
  EXPECT_THAT(launches_of({.heads = 32, .sq = 4096, .sk = 4096, .page_size = 1}),
              ElementsAre("copy_kv", "sm90_prefill"));
  EXPECT_THAT(launches_of({.heads = 32, .sq = 4096, .sk = 4096, .fp8_cache = true}),
              ElementsAre("copy_kv", "sm90_prefill"));
  EXPECT_THAT(launches_of({.sq = 80, .sk = 4096, .page_size = 1}), ElementsAre("attention"));
}

TEST(Families, AutoFindsAKernelOnACardWithLittleSharedMemory) {
  const DeviceSpec rtx4090{.id = "cuda:0", .arch = 89, .sm_count = 128, .shared_bytes_per_block = 101376};
  for (const int64_t hd : {64, 128, 256})
    for (const int64_t sq : {1, 16, 4096}) {
      const auto family =
          choose_family({.heads = 32, .kv_heads = 8, .sq = sq, .sk = 4096, .hd = hd, .hdv = hd}, {}, rtx4090);
      ASSERT_TRUE(family) << family.why().reason;
      EXPECT_EQ((*family)->name, "sm80-attention");
    }
}

TEST(Families, DecodeKeepsAboutSevenMebibytesInFlightWhateverTheBatch) {
  for (int64_t batch = 9; batch <= 66; ++batch) {
    const Problem problem{.batch = batch, .heads = 32, .kv_heads = 8, .sk = 4096, .hd = 128, .hdv = 128};
    const Tuning tuning = make_plan(*find_family("sm90-decode"), problem, {}, kH100)->tuning;
    const int64_t ctas = batch * problem.kv_heads * tuning.at("splits");
    const int64_t bytes = ctas * (tuning.at("stages") - 1) * tuning.at("tile_n") * 2 * (problem.hd + problem.hdv);
    EXPECT_GT(bytes, 5 << 20) << batch;
    EXPECT_LT(bytes, 10 << 20) << batch;
  }
}

TEST(Families, ShortKeysInPagesGetTwoCtasOnEachSm) {
  const auto splits_of = [](int64_t hd, int64_t page_size) {
    const Problem problem{
        .batch = 16, .heads = 32, .kv_heads = 8, .sk = 8192, .hd = hd, .hdv = hd, .page_size = page_size};
    return make_plan(*find_family("sm90-decode"), problem, {}, kH100)->tuning.at("splits");
  };
  EXPECT_EQ(splits_of(64, 16), 2);
  EXPECT_EQ(splits_of(64, 0), 1);
  EXPECT_EQ(splits_of(128, 16), 1);
}

TEST(Families, ShortWindowsTakeShortSteps) {
  for (const int64_t hd : {64, 128}) {
    const Problem problem{.batch = 8,
                          .heads = 16,
                          .kv_heads = 16,
                          .sq = 8192,
                          .sk = 8192,
                          .hd = hd,
                          .hdv = hd,
                          .mask = Mask::kCausal,
                          .window = 256};
    EXPECT_EQ(make_plan(*find_family("sm90-prefill"), problem, {}, kH100)->tuning.at("tile_n"), 64) << hd;
  }
}

// The simulator sums in fp32, so no run on it can show this.
TEST(Families, LongFp8RowsLeaveTheShortAccumulatorAboutEveryThousandKeys) {
  for (const int64_t hd : {64, 128, 256}) {
    const Problem problem{.heads = 16, .sq = 4096, .sk = 32768, .hd = hd, .hdv = hd, .dtype = DType::kFp8};
    const Tuning tuning = make_plan(*find_family("sm90-prefill"), problem, {}, kH100)->tuning;
    EXPECT_THAT(tuning.at("run_blocks") * tuning.at("tile_n"), testing::AllOf(testing::Ge(1024), testing::Lt(1152)));
  }
}

TEST(Families, RefusalsNameTheCause) {
  EXPECT_THAT(refusal("sm90-prefill", {.hd = 100}, {}), HasSubstr("multiples of 8, not 100"));
  EXPECT_THAT(refusal("sm90-decode", {.hd = 72, .fp8_cache = true}, {}), HasSubstr("multiples of 16, not 72"));
  EXPECT_THAT(refusal("sm90-prefill", {.hd = 512}, {}), HasSubstr("up to 256/256, not 512/64"));
  EXPECT_THAT(refusal("sm90-prefill", {.topk = 8}, {}), HasSubstr("sm90-prefill does not take top-k indices"));
  EXPECT_THAT(refusal("sm90-prefill", {}, {}, {.id = "cuda:1", .arch = 80}), HasSubstr("cuda:1 is sm_80"));
  EXPECT_THAT(refusal("sm90-prefill", {}, {{"key_warps", 2}}), HasSubstr("no tuning 'key_warps'"));
  EXPECT_THAT(refusal("sm90-prefill", {}, {{"tile_n", 100}}), HasSubstr("in steps of 16, not 100"));
  EXPECT_THAT(refusal("sm90-prefill", {.hd = 256, .hdv = 256}, {{"tile_n", 128}}), HasSubstr("registers"));
  EXPECT_THAT(refusal("sm90-prefill", {.hd = 128}, {{"tile_n", 128}, {"stages", 8}}), HasSubstr("shared memory"));
  EXPECT_THAT(refusal("sm90-decode", {}, {{"splits", 3}, {"cluster", 2}}), HasSubstr("multiple of cluster"));
  EXPECT_THAT(refusal("sm90-decode", {.batch = 65536}, {}), HasSubstr("at most 65535"));
  EXPECT_THAT(refusal("sm90-prefill", {.batch = 65536, .dtype = DType::kFp8}, {{"pack_v", 1}}),
              HasSubstr("at most 65535"));
  const Problem long_mla{.heads = 128, .sq = 65536, .sk = 65536, .hd = 576, .hdv = 512, .shared_kv = true};
  EXPECT_THAT(refusal("sm90-latent", long_mla, {{"splits", 1024}}), HasSubstr("GiB of partial results"));
}

TEST(Families, PlanEveryProblemAndTheReportedTuningGivesTheSamePlan) {
  std::mt19937 random(1);
  const auto up_to = [&](int64_t max) { return 1 + static_cast<int64_t>(random() % max); };
  for (int trial = 0; trial < 3000; ++trial) {
    const int64_t kv_heads = up_to(9);
    const Problem problem{.batch = up_to(1 << trial % 8),
                          .heads = kv_heads * up_to(17),
                          .kv_heads = kv_heads,
                          .sq = up_to(1 << up_to(14)),
                          .sk = up_to(1 << up_to(18)),
                          .hd = 8 * up_to(32),
                          .hdv = 8 * up_to(32),
                          .mask = Mask(up_to(3) - 1),
                          .v_layout = VLayout(trial % 2)};
    for (const char* name : {"sm90-prefill", "sm90-decode", "sm80-attention"}) {
      const auto plan = make_plan(*find_family(name), problem, {}, kH100);
      ASSERT_TRUE(plan) << name << " on " << id_of(problem) << ": " << plan.why().reason;
      const auto again = make_plan(*find_family(name), problem, plan->tuning, kH100);
      ASSERT_TRUE(again) << name << " on " << id_of(problem) << ": " << again.why().reason;
      ASSERT_EQ(again->launches[0].kernel, plan->launches[0].kernel);
      ASSERT_EQ(again->launches[0].shape.grid, plan->launches[0].shape.grid);
    }
  }
}

/// The kernels for each head dim, type and V layout, over problems from one row to long prefill. With no family, they
/// are those of `auto`.
std::vector<KernelSource> variants_on(const DeviceSpec& device, bool every_type_and_layout,
                                      const Family* family = nullptr) {
  std::set<KernelSource> sources;
  for (Problem problem : {Problem{.sk = 512},
                          {.batch = 16, .heads = 32, .kv_heads = 8, .sk = 4096},
                          {.batch = 16, .heads = 16, .kv_heads = 16, .sq = 1024, .sk = 1024},
                          {.batch = 4, .heads = 16, .kv_heads = 16, .sq = 4096, .sk = 4096}})
    for (const int64_t hd : {64, 128, 256})
      for (const DType dtype : {DType::kBf16, DType::kFp16})
        for (const VLayout v_layout : {VLayout::kRow, VLayout::kTransposed}) {
          if (!every_type_and_layout && (dtype == DType::kBf16) != (v_layout == VLayout::kRow)) continue;
          problem.hd = problem.hdv = hd;
          problem.dtype = dtype;
          problem.v_layout = v_layout;
          const Family& chosen = family != nullptr ? *family : **choose_family(problem, {}, device);
          sources.insert(make_plan(chosen, problem, {}, device)->launches[0].kernel);
        }
  return {sources.begin(), sources.end()};
}

/// What `auto` takes for MLA, for head dim 512 with top-k, and for fp8.
std::vector<KernelSource> model_variants_on(const DeviceSpec& device) {
  std::set<KernelSource> sources;
  for (const Problem& problem :
       {Problem{.heads = 128, .sk = 4096, .hd = 576, .hdv = 512, .page_size = 64, .fp8_cache = true, .shared_kv = true},
        {.heads = 64,
         .sk = 4096,
         .hd = 512,
         .hdv = 512,
         .mask = Mask::kCausal,
         .window = 128,
         .sinks = true,
         .shared_kv = true,
         .topk = 512},
        {.heads = 4, .sk = 4096, .hd = 128, .hdv = 128, .page_size = 16, .fp8_cache = true},
        {.sq = 4096, .sk = 4096, .hd = 128, .hdv = 128, .dtype = DType::kFp8}})
    for (const Plan plan = automatic_plan(problem, device); const Launch& launch : plan.launches)
      sources.insert(launch.kernel);
  return {sources.begin(), sources.end()};
}

void expect_clean(const std::vector<KernelSource>& sources, int arch) {
  parallel_for(std::ssize(sources), [&](int64_t i) {
    const CompiledKernel kernel = compile(sources[i], arch);
    SCOPED_TRACE(sources[i].path + " " + testing::PrintToString(sources[i].defines));
    EXPECT_EQ(kernel.counters.at("spill_bytes"), 0);
    EXPECT_EQ(kernel.counters.at("stack_bytes"), 0);
    EXPECT_THAT(performance_warnings(kernel.log), testing::IsEmpty());
  });
}

TEST(NoSpillAndNoSerialisedMma, Sm90) {
  expect_clean(variants_on(kH100, is_long_tier()), 90);
  expect_clean(model_variants_on(kH100), 90);
}

TEST(NoSpillAndNoSerialisedMma, Sm90BeyondTheUsualHeadDimsAndRows) {
  std::vector<KernelSource> sources;
  for (const Problem& problem :
       {Problem{.heads = 8, .sq = 4096, .sk = 4096, .hd = 512, .hdv = 512},
        {.heads = 32, .sq = 4096, .sk = 4096, .hd = 96, .hdv = 96, .fp8_cache = true},
        {.heads = 16, .sq = 4900, .sk = 4900, .hd = 80, .hdv = 80},
        {.heads = 16, .sq = 8192, .sk = 8192, .hd = 256, .hdv = 256, .dtype = DType::kFp8},
        {.heads = 16, .sq = 8192, .sk = 8192, .hd = 192, .hdv = 192, .dtype = DType::kFp8},
        {.heads = 256, .kv_heads = 256, .sq = 512, .sk = 512, .hd = 192, .hdv = 192, .dtype = DType::kFp8},
        {.heads = 256, .kv_heads = 256, .sq = 512, .sk = 512, .hd = 256, .hdv = 256, .dtype = DType::kFp8},
        {.heads = 16, .sq = 8192, .sk = 8192, .dtype = DType::kFp8},
        {.heads = 8, .kv_heads = 2, .sq = 103, .sk = 19857, .hd = 256, .hdv = 256, .mask = Mask::kCausal},
        {.heads = 24, .kv_heads = 8, .sq = 64, .sk = 12627, .hd = 256, .hdv = 256, .mask = Mask::kCausal},
        {.heads = 256, .kv_heads = 256, .sq = 1024, .sk = 1024, .hd = 128, .hdv = 128, .dtype = DType::kFp8},
        {.heads = 24, .kv_heads = 24, .sq = 2000, .sk = 2000, .hd = 96, .hdv = 96, .op = Op::kBackward},
        {.batch = 16, .heads = 7, .sq = 8, .sk = 8192, .hd = 128, .hdv = 128}})
    for (const Plan plan = automatic_plan(problem); const Launch& launch : plan.launches)
      sources.push_back(launch.kernel);
  expect_clean(sources, 90);
}

TEST(NoSpillAndNoSerialisedMma, Sm80) {
  expect_clean(variants_on({.arch = 80, .sm_count = 108, .shared_bytes_per_block = 166912}, false), 80);
}

TEST(NoSpillAndNoSerialisedMma, Sm110) {
  if (nvrtc_version().starts_with("12.")) GTEST_SKIP() << "sm_110 needs NVRTC 13";
  const DeviceSpec thor{.arch = 110, .sm_count = 20, .shared_bytes_per_block = 232448};
  const Problem problem{.heads = 4, .sk = 512};
  const auto family = choose_family(problem, {}, thor);
  ASSERT_TRUE(family) << family.why().reason;
  expect_clean({make_plan(**family, problem, {}, thor)->launches[0].kernel}, thor.arch);
}

TEST(NoSpillAndNoSerialisedMma, Sm100AndSm103) {
  for (const int arch : {100, 103}) {
    if (arch == 103 && !is_long_tier()) return;
    if (arch == 103 && nvrtc_version() == "12.8") GTEST_SKIP() << "sm_103a needs NVRTC 12.9";
    const DeviceSpec device{.arch = arch, .sm_count = 148, .shared_bytes_per_block = 232448};
    expect_clean(variants_on(device, false), arch);
    expect_clean(variants_on(device, false, find_family("sm100-6warp")), arch);
    expect_clean(model_variants_on(device), arch);
  }
}

}  // namespace
}  // namespace fmha
