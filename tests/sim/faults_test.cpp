// Each mistake planted in the kernels under faults/ must get the right kind and lines, and no kernel without one may
// get a finding.
#include <gmock/gmock.h>

#include <algorithm>
#include <cstring>

#include "core/number_format.hpp"
#include "sim/bench.hpp"
#include "sim/planted.hpp"

namespace fmha {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr uint64_t kSchedules = 8;
constexpr int kColumns = 384;

int arch_of(const std::string& kernel) { return kernel == "blackwell" ? 100 : 90; }

float element(int row, int column) { return static_cast<float>((row * 7 + column * 3) % 5 - 2); }

/// bf16, for the pipeline; the other kernels read it as words.
std::vector<uint16_t> input_for(const std::string& kernel) {
  std::vector<uint16_t> input(kernel == "threads" ? 16384 : 128 * kColumns);
  for (int i = 0; i < std::ssize(input); ++i) input[i] = encode(element(i / kColumns, i % kColumns), DType::kBf16);
  return input;
}

/// A user's file does not go through the disk cache.
const CompiledKernel& compiled(const std::string& kernel, const std::string& fault) {
  static std::map<std::string, CompiledKernel> known;
  CompiledKernel& result = known[kernel + " " + fault];
  if (result.ptx.empty()) result = compile({path_of(kernel), kernel, {{"FAULT", fault}}}, arch_of(kernel));
  return result;
}

struct Trial {
  Trial(const std::string& kernel, const std::string& fault, uint64_t seed, bool strict = true)
      : bench({.arch = arch_of(kernel),
               .schedule_seed = seed,
               .step_limit = 1'000'000,
               .strict = strict && kernel != "threads"},
              std::as_bytes(std::span<const uint16_t>(input_for(kernel))), 8192) {
    const TensorMapShape shape{.sizes = {kColumns, 72},
                               .strides_bytes = {kColumns * 2},
                               .box = {64, 72},
                               .swizzle = TensorMapShape::Swizzle::k128B};
    const std::map<std::string, LaunchShape> shapes{
        {"pipeline", {.block = {160, 1, 1}}},
        {"blackwell", {.block = {160, 1, 1}}},
        {"threads", {.block = {128, 1, 1}, .shared_bytes = 1024}},
        {"cluster", {.grid = {2, 1, 1}, .block = {256, 1, 1}, .cluster = {2, 1, 1}}}};
    outcome =
        bench.run(compiled(kernel, fault), shapes.at(kernel), {Argument::of(bench.device->encode(shape, bench.in))});
  }

  SimBench bench;
  Outcome outcome;
};

struct Fault {
  std::string kernel;
  std::string name;
  std::string kind;
  std::string says;
  /// Some schedules meet another consequence of the mistake first, and end there.
  bool may_end_otherwise = false;
};

void PrintTo(const Fault& fault, std::ostream* stream) { *stream << fault.name; }

class PlantedFault : public ::testing::TestWithParam<Fault> {};

TEST_P(PlantedFault, GetsItsKindAndLines) {
  const Fault& fault = GetParam();
  const int site = marked_line(fault.kernel, "site", fault.name);
  const int other = marked_line(fault.kernel, "other", fault.name);
  const auto is_right = [&](const Finding& finding) {
    return finding.kind == fault.kind && finding.site.file == path_of(fault.kernel) && finding.site.line == site &&
           finding.site.block && finding.site.warp && finding.message.find(fault.says) != std::string::npos &&
           (other == 0 || (finding.other && finding.other->line == other));
  };

  uint64_t named = 0;
  for (uint64_t seed = 0; seed < kSchedules; ++seed) {
    const std::vector<Finding> findings = Trial(fault.kernel, fault.name, seed).outcome.findings;
    ASSERT_FALSE(findings.empty()) << "seed " << seed;
    EXPECT_EQ(findings.front().schedule_seed, seed);
    named += std::ranges::any_of(findings, is_right) ? 1 : 0;
    if (fault.may_end_otherwise) continue;
    EXPECT_EQ(findings.front().kind, fault.kind) << "seed " << seed;
    EXPECT_THAT(findings, Contains(::testing::Truly(is_right))) << "line " << site << ", seed " << seed;
  }
  EXPECT_GT(named, 0);
}

const std::vector<Fault> kFaults{
    {"pipeline", "producer_counted", "deadlock", "1 of 32 arrivals and 9216 of 9216 bytes"},
    {"pipeline", "warps_counted", "barrier-misuse", "32 arrivals at mbarrier"},
    {"pipeline", "too_many_bytes", "deadlock",
     "phase 0 (parity 0), which has seen 1 of 1 arrivals and 9216 of 10240 bytes"},
    {"pipeline", "too_few_bytes", "deadlock", "9216 of 8192 bytes"},
    {"pipeline", "producer_waits_first", "deadlock", "0 of 128 arrivals"},
    {"pipeline", "stale_phase", "race", "asynchronous write", true},
    {"pipeline", "early_release", "race", "asynchronous write"},
    {"pipeline", "no_full_wait", "race", "asynchronous write", true},
    {"pipeline", "one_warp_skips_wait", "race", "asynchronous write"},
    {"pipeline", "no_wgmma_wait", "race", "reads an accumulator register"},
    {"pipeline", "no_wgmma_fence", "race", "no wgmma.fence"},
    {"pipeline", "no_proxy_fence", "missing-proxy-fence", "fence.proxy.async"},
    {"pipeline", "no_epilogue_barrier", "race", "a store"},
    {"pipeline", "no_store_wait", "race", "exits while this store"},
    {"pipeline", "warp_missing", "deadlock", "128 of 160 threads; not there: warp 4 (exited)"},
    {"pipeline", "init_not_published", "barrier-misuse", "mbarrier.init"},
    {"pipeline", "stride_too_large", "bad-descriptor", "stride 16384"},
    {"pipeline", "blackwell_descriptor", "bad-descriptor", "0x400000000000"},
    {"pipeline", "wrong_rank", "bad-descriptor", "of 2 dimensions"},
    {"pipeline", "map_on_stack", "bad-descriptor", "__grid_constant__"},
    {"pipeline", "tile_misaligned", "misaligned", "128 bytes"},
    {"pipeline", "box_misaligned", "misaligned", "starts 6 bytes into a row"},
    {"pipeline", "accumulator_unset", "uninitialized", "accumulator"},
    {"threads", "lax_copy_wait", "race", "asynchronous write"},
    {"threads", "no_barrier_after_copy", "race", "asynchronous write"},
    {"threads", "no_barrier_before_copy", "race", "asynchronous write"},
    {"threads", "no_barrier", "race", "a store"},
    {"threads", "two_writers", "race", "this writes"},
    {"threads", "slot_unwritten", "uninitialized", "'out'+"},
    {"threads", "source_past_end", "out-of-bounds", "that buffer has 32768 bytes"},
    {"threads", "store_before_start", "out-of-bounds", "'out'-4"},
    {"threads", "shared_past_end", "out-of-bounds", "'slots'+1024"},
    {"threads", "shared_misaligned", "misaligned", "8 bytes"},
    {"threads", "half_a_warp", "deadlock", "lanes 0x0000ffff"},
    {"threads", "counts_disagree", "barrier-misuse", "barrier 1"},
    {"threads", "lane_not_in_mask", "barrier-misuse", "lane 16"},
    {"threads", "unknown_instruction", "unsupported-instruction", "vadd.u32.u32.u32"},
    {"threads", "trap", "trap", "trap"},
    {"threads", "endless_loop", "hang", "1000000 steps"},
    {"cluster", "registers_overdrawn", "deadlock", "80 more registers"},
    {"cluster", "init_not_shared", "barrier-misuse", "mbarrier.init"},
    {"cluster", "barrier_overwritten", "barrier-misuse", "overwritten"},
    {"cluster", "no_such_rank", "out-of-bounds", "the cluster has 2"},
    {"cluster", "peer_not_ready", "race", "asynchronous write"},
    {"cluster", "peer_exited", "race", "may have exited"},
    {"blackwell", "odd_allocation", "tmem-misuse", "48 columns"},
    {"blackwell", "allocation_too_small", "tmem-misuse", "is not allocated"},
    {"blackwell", "leak", "tmem-misuse", "still allocated"},
    {"blackwell", "wrong_quarter", "tmem-misuse", "lanes 0 to 31"},
    {"blackwell", "hopper_descriptor", "bad-descriptor", "bit 46"},
    {"blackwell", "illegal_shape", "bad-descriptor", "M = 144"},
    {"blackwell", "no_proxy_fence", "missing-proxy-fence", "'tile'"},
    {"blackwell", "first_step_adds", "uninitialized", "'out'"},
    {"blackwell", "no_scores_wait", "race", "tensor memory"},
    {"blackwell", "no_fence_after", "race", "fence::after_thread_sync"},
    {"blackwell", "no_fence_before", "race", "fence::before_thread_sync"},
    {"blackwell", "no_store_wait", "race", "tcgen05.wait"},
    {"blackwell", "overlapping_columns", "race", "tensor memory"},
    {"blackwell", "early_release", "race", "tensor memory", true},
};

INSTANTIATE_TEST_SUITE_P(All, PlantedFault, ::testing::ValuesIn(kFaults));

template <class T>
void expect_clean(const std::string& kernel, const std::vector<T>& expected) {
  for (uint64_t seed = 0; seed < 4 * kSchedules; ++seed) {
    const Trial trial(kernel, "none", seed);
    ASSERT_EQ(trial.outcome.status, Outcome::Status::kCompleted) << trial.outcome.reason;
    ASSERT_THAT(trial.outcome.findings, IsEmpty()) << "seed " << seed;
    ASSERT_EQ(trial.bench.output<T>(expected.size()), expected) << "seed " << seed;
  }
}

TEST(RepairedTwin, PipelineIsRightAndClean) {
  std::vector<float> expected(64 * 8, 1);
  for (int i = 0; i < std::ssize(expected); ++i)
    for (int k = 0; k < kColumns; ++k) expected[i] += element(i / 8, k) * element(64 + i % 8, k);
  expect_clean("pipeline", expected);
}

TEST(RepairedTwin, ThreadsAreRightAndClean) {
  std::vector<uint32_t> words(8192);
  std::memcpy(words.data(), input_for("threads").data(), words.size() * sizeof(uint32_t));
  std::vector<uint32_t> expected(128);
  for (int t = 0; t < 128; ++t)
    for (int tile = 0; tile < 4; ++tile) expected[t] += words[tile * 2048 + 127 - t];
  expect_clean("threads", expected);
}

TEST(RepairedTwin, ClusterIsRightAndClean) {
  std::vector<float> expected(512);
  for (int i = 0; i < 512; ++i) expected[i] = static_cast<float>(i % 256 + (i < 256 ? 0 : 1));
  expect_clean("cluster", expected);
}

TEST(RepairedTwin, BlackwellIsRightAndClean) {
  std::vector<float> expected(128 * 16);
  for (int i = 0; i < std::ssize(expected); ++i) {
    for (int key = 0; key < 16; ++key) {
      float score = 0;
      for (int k = 0; k < 64; ++k) score += element(i / 16, k) * element(key, k);
      expected[i] += score * element(key, i % 16);
    }
  }
  expect_clean("blackwell", expected);
}

TEST(Findings, LenientModeForgivesFencesButNoMissingBarrier) {
  for (const char* fault : {"no_fence_after", "no_fence_before", "no_store_wait"})
    EXPECT_THAT(Trial("blackwell", fault, 0, false).outcome.findings, IsEmpty()) << fault;
  EXPECT_FALSE(Trial("blackwell", "no_scores_wait", 0, false).outcome.findings.empty());
}

TEST(Findings, AnOddSeedShowsAnAssumedBaseOfTensorMemory) {
  EXPECT_THAT(Trial("blackwell", "base_assumed", 0).outcome.findings, IsEmpty());
  EXPECT_THAT(Trial("blackwell", "base_assumed", 1).outcome.reason, HasSubstr("column 0 is not allocated"));
}

TEST(Findings, ASeedReplaysThem) {
  for (uint64_t seed = 0; seed < kSchedules; ++seed)
    EXPECT_EQ(Trial("pipeline", "stale_phase", seed).outcome.findings,
              Trial("pipeline", "stale_phase", seed).outcome.findings);
}

TEST(Findings, ARaceIsFoundEvenWhereTheResultIsRight) {
  const Trial trial("pipeline", "early_release", 0);
  EXPECT_EQ(trial.bench.output<float>(512), Trial("pipeline", "none", 0).bench.output<float>(512));
  ASSERT_FALSE(trial.outcome.findings.empty());
  EXPECT_THAT(trial.outcome.findings.front().message, HasSubstr("inlined: pipeline.cu:"));
}

}  // namespace
}  // namespace fmha
