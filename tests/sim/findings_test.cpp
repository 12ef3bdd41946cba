// How findings are weighed, ordered and grouped.
#include <gmock/gmock.h>

#include "core/error.hpp"
#include "sim/bench.hpp"
#include "sim/ptx/names.hpp"

namespace fmha {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

constexpr uint64_t kSeeds = 6;

/// On one line, so that a body starts on line 2.
const std::string kMbarrierMacros =
    R"(__device__ unsigned at(void* p) { return __cvta_generic_to_shared(p); } )"
    R"(__device__ void init(void* b, int n) { asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(at(b)), "r"(n) : "memory"); } )"
    R"(__device__ void arrive(void* b) { asm volatile("mbarrier.arrive.shared.b64 _, [%0];" ::"r"(at(b)) : "memory"); } )"
    R"(__device__ void wait(void* b, int parity) { asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], %1; @!p bra L; }" ::"r"(at(b)), "r"(parity) : "memory"); } )";

/// Warp 4 fills a slot four times, and warps 0 to 3 read it and meet. The roles are successive `if`s, as in the DSL.
Outcome run_ring(SimOptions options, int consumers, int team) {
  const std::string body = fmt::format(R"(__shared__ unsigned long long full, empty; __shared__ unsigned slot;
    if (threadIdx.x == 0) init(&full, 1);
    if (threadIdx.x == 0) init(&empty, {});
    __syncthreads();
    if (threadIdx.x == 128) for (int i = 0; i < 4; ++i) {{
      wait(&empty, ~i & 1);
      slot = i;
      arrive(&full);
    }}
    asm volatile("" ::: "memory");
    if (*(volatile const unsigned*)in + threadIdx.x < 128) for (int i = 0; i < 4; ++i) {{
      wait(&full, i & 1);
      out[threadIdx.x] += slot;
      asm volatile("bar.sync 1, {};" ::: "memory");
      arrive(&empty);
    }})",
                                       consumers, team);
  const std::array<std::byte, 4> zero{};
  return SimBench(options, zero).run_cuda(body, {.block = {160, 1, 1}}, kMbarrierMacros);
}

constexpr int kInitLine = 4;
constexpr int kTeamLine = 15;
constexpr int kArriveLine = 16;

TEST(Causes, ARightRingHasNone) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed)
    EXPECT_THAT(run_ring({.schedule_seed = seed, .strict = true}, 128, 128).findings, IsEmpty());
}

TEST(Causes, AWarpTooManyInABarrierIsTheOneFinding) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const std::vector<Finding> findings = run_ring({.schedule_seed = seed}, 128, 160).findings;
    ASSERT_THAT(findings, SizeIs(1));
    EXPECT_EQ(findings[0].site.line, kTeamLine);
    EXPECT_THAT(findings[0].message, HasSubstr("Only 128 threads are on their way"));
    ASSERT_THAT(findings[0].related, SizeIs(1));
    EXPECT_THAT(findings[0].related[0].message, HasSubstr("(init at k.cu:4)"));
  }
}

TEST(Causes, TooSmallACountComesFirstWithItsInit) {
  for (const int consumers : {4, 32, 64, 96}) {
    for (uint64_t seed = 0; seed < kSeeds; ++seed) {
      const std::vector<Finding> findings = run_ring({.schedule_seed = seed}, consumers, 128).findings;
      ASSERT_FALSE(findings.empty());
      EXPECT_EQ(findings[0].kind, "barrier-misuse") << consumers << ", seed " << seed;
      EXPECT_EQ(findings[0].site.line, kArriveLine) << consumers << ", seed " << seed;
      EXPECT_EQ(findings[0].other.value_or(Site{}).line, kInitLine);
    }
  }
}

TEST(Causes, TooLargeACountIsNotBlamedOnABarrier) {
  const std::vector<Finding> findings = run_ring({}, 160, 128).findings;
  ASSERT_THAT(findings, SizeIs(1));
  EXPECT_THAT(findings[0].message, HasSubstr("128 of 160 arrivals"));
}

TEST(Causes, ASyncthreadsThatWaitsForAStuckWarpIsOnlyAnEffect) {
  const std::array<std::byte, 4> zero{};
  const std::vector<Finding> findings = SimBench({}, zero)
                                            .run_cuda(R"(__shared__ unsigned long long b;
    if (threadIdx.x == 0) init(&b, 1); __syncthreads();
    if (threadIdx.x < 32) { wait(&b, 0); if (*(volatile const unsigned*)in) return; }
    __syncthreads(); out[0] = 1;)",
                                                      {.block = {64, 1, 1}}, kMbarrierMacros)
                                            .findings;
  ASSERT_THAT(findings, SizeIs(1));
  EXPECT_THAT(findings[0].message, HasSubstr("on mbarrier"));
}

/// One missing barrier, on the far side of which lie two reads. A later mistake has nothing to do with it.
Outcome run_two_races(const std::string& allowed) {
  return SimBench({.allowed = parse_allow_rules(allowed)})
      .run_cuda(R"(__shared__ unsigned a[64], b[64];
    a[threadIdx.x] = threadIdx.x; asm volatile("" ::: "memory");
    out[threadIdx.x] = a[threadIdx.x ^ 32];
    out[64 + threadIdx.x] = a[threadIdx.x ^ 33];
    __syncthreads();
    b[threadIdx.x % 32] = threadIdx.x; __syncthreads();
    out[128 + threadIdx.x] = b[0];)",
                {.block = {64, 1, 1}});
}

TEST(Causes, RacesWithOneStoreAreOneFinding) {
  const std::vector<Finding> findings = run_two_races("").findings;
  ASSERT_THAT(findings, SizeIs(2));
  EXPECT_THAT(findings[0].related, SizeIs(1));
  EXPECT_GT(findings[0].count, 1);
  EXPECT_EQ(findings[1].site.line, 7);
}

TEST(Allow, TakesOnlyWhatItNames) {
  EXPECT_EQ(first_error(run_two_races("race@k.cu:7").findings)->other->line, 3);
  EXPECT_EQ(first_error(run_two_races("race@k.cu:7,race@k.cu:4").findings)->site.line, 5);
  for (const char* other : {"race@.cu", "race@other.cu", "race@k.cu:70", "barrier-misuse"})
    EXPECT_FALSE(run_two_races(other).findings.back().allowed) << other;
  for (const char* all : {"race,uninitialized", "race@k.cu,uninitialized", "race@k.cu:3,race@./k.cu:7,uninitialized"}) {
    const std::vector<Finding> findings = run_two_races(all).findings;
    EXPECT_FALSE(has_error(findings)) << all;
    EXPECT_TRUE(findings.at(1).allowed);
  }
}

TEST(Allow, RulesSurviveTheirText) {
  const std::vector<AllowRule> rules{{"race"}, {"race", "a b/c@d.py"}, {"tmem-misuse", "/k.cu", 12}};
  EXPECT_EQ(parse_allow_rules(text_of(rules)), rules);
  for (const char* bad : {"race@", "@k.cu", "race@k.cu:", "race@k.cu:0", "race@k.cu:1x", "race@:3", "race,"})
    EXPECT_THROW(parse_allow_rules(bad), InputError) << bad;
}

/// What ships is a warning that names it, and an error under `strict`.
void expect_tolerated(const std::string& body, const LaunchShape& shape, const std::string& says, int arch = 90) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const Outcome lenient = SimBench({.arch = arch, .schedule_seed = seed}).run_cuda(body, shape, kMbarrierMacros);
    EXPECT_EQ(lenient.status, Outcome::Status::kCompleted) << lenient.reason;
    ASSERT_THAT(lenient.findings, SizeIs(1));
    EXPECT_FALSE(lenient.findings[0].is_error());
    EXPECT_THAT(lenient.findings[0].message, HasSubstr(says));
  }
  EXPECT_TRUE(has_error(SimBench({.arch = arch, .strict = true}).run_cuda(body, shape, kMbarrierMacros).findings));
}

const LaunchShape kPairOfCtas{.grid = {2, 1, 1}, .block = {64, 1, 1}, .cluster = {2, 1, 1}};

TEST(Lenient, TakesTwoClusterArrivalsBeforeTheirWaits) {
  expect_tolerated(
      R"(asm volatile("barrier.cluster.arrive; barrier.cluster.arrive; barrier.cluster.wait; barrier.cluster.wait;");)",
      kPairOfCtas, "a second barrier.cluster.arrive");
}

TEST(Lenient, TakesPhasesThatNobodyWaitsFor) {
  expect_tolerated(R"(__shared__ unsigned long long b;
    init(&b, 1); arrive(&b); arrive(&b); arrive(&b); wait(&b, 0);)",
                   {}, "completed phases 0 to 2");
}

TEST(Lenient, TakesALastArrivalOnAPeerThatMayHaveExited) {
  expect_tolerated(R"(__shared__ unsigned long long b;
    if (threadIdx.x == 0) init(&b, 1);
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x + blockIdx.x == 0) asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(at(&b) | 1 << 24));)",
                   kPairOfCtas, "arrives on an mbarrier of cluster rank 1");
}

TEST(Lenient, TakesTheQuarterOfTensorMemoryFromTheWarp) {
  const std::string body = R"(__shared__ unsigned base; unsigned value;
    if (threadIdx.x < 32) asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(at(&base)) : "memory");
    __syncthreads();
    asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(base + (threadIdx.x / 32 << 21)), "r"(threadIdx.x));
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x1.b32 {%0}, [%1];" : "=r"(value) : "r"(base));
    if (value != threadIdx.x) __trap();
    asm volatile("tcgen05.st.sync.aligned.32x32b.x1.b32 [%0], {%1};" ::"r"(base + 1), "r"(value));
    __syncthreads();
    if (threadIdx.x < 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(base));)";
  expect_tolerated(body, {.block = {128, 1, 1}}, "reaches only its own quarter", 100);
}

TEST(Lenient, TakesTheAddressOfTensorMemoryThroughARelaxedClusterBarrier) {
  expect_tolerated(R"(__shared__ unsigned base;
    if (threadIdx.x < 32) asm volatile("tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], 32;" ::"r"(at(&base)) : "memory");
    asm volatile("barrier.cluster.arrive.relaxed; barrier.cluster.wait;" ::: "memory");
    if (threadIdx.x >= 32) asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, 32;" ::"r"(base));)",
                   kPairOfCtas, "relaxed", 100);
}

TEST(Names, OfTheCuteDslAreShort) {
  using sim::ptx::source_name;
  EXPECT_EQ(
      source_name(
          "kernel_cutlass_kernel_flash_attncuteflash_fwd_sm100FlashAttentionForwardSm100_object_at__tensor0000o1_0"),
      "FlashAttentionForwardSm100");
  EXPECT_EQ(source_name("kernel_cutlass_add_one_tensorptrf32gmemo1024_tensorptrf32gmemo1024_0"), "add_one");
  EXPECT_EQ(source_name("kernel_cutlass_add_one_ArraydtypeInt32address_spacegmemshape2_0"), "add_one");
  EXPECT_EQ(source_name("my_prefix_kernel_cutlass_six_warps_Tiled_MMA_Thr_Layout_VMNK_1111_0"), "six_warps");
  EXPECT_EQ(source_name("kernel_cutlass_" + std::string(180, 'x')).size(), 48);
  EXPECT_EQ(source_name("kernel_cutlass_"), "kernel_cutlass_");
}

}  // namespace
}  // namespace fmha
