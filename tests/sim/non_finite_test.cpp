#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "sim/bench.hpp"

namespace fmha {
namespace {

/// A kernel whose `x` is `first` in thread 5 of the last block and 1 elsewhere, and which stores floats to `y`.
/// Its `body` starts on line 3.
struct FloatRun {
  FloatRun(const std::string& body, float first, uint32_t blocks = 1)
      : bench({}, std::as_bytes(std::span<const float>(std::array{first, 1.0F}))) {
    findings = bench
                   .run_cuda(
                       "const int t = threadIdx.x; float* y = (float*)out + 64 * blockIdx.x; "
                       "const float x = ((const float*)in)[t != 5 || blockIdx.x + 1 != gridDim.x];\n" +
                           body,
                       {.grid = {blocks, 1, 1}, .block = {64, 1, 1}})
                   .findings;
  }

  SimBench bench;
  std::vector<Finding> findings;
};

void expect_birth(const FloatRun& run, int made_at, int stored_at, const std::string& says) {
  ASSERT_THAT(run.findings, ::testing::SizeIs(1));
  const Finding& finding = run.findings.front();
  EXPECT_EQ(finding.kind, "non-finite");
  EXPECT_FALSE(finding.is_error());
  EXPECT_EQ(finding.site.line, made_at);
  EXPECT_EQ(finding.other.value_or(Site{}).line, stored_at);
  EXPECT_THAT(finding.message, ::testing::HasSubstr(says));
}

TEST(NonFinite, AnOverflowIsFollowedThroughSharedMemoryAndAShuffle) {
  const std::string body = R"(__shared__ float staged[64];
    float e; asm("ex2.approx.f32 %0, %1;" : "=f"(e) : "f"(x));
    staged[t] = e * 3;
    __syncthreads();
    const float other = __shfl_xor_sync(~0u, staged[63 - t], 1);
    y[t] = other + 2;)";
  expect_birth(FloatRun(body, 200), 4, 8, "makes an infinity in lane 5, as ex2 of 200");
  EXPECT_THAT(FloatRun(body, 100).findings, ::testing::IsEmpty());
}

TEST(NonFinite, ANanNamesTheInfinityThatItCameFrom) {
  const std::string body = R"(const float large = __fmul_rn(x, x);
    const float difference = large - __shfl_sync(~0u, large, 5);
    y[t] = difference * 2;)";
  expect_birth(FloatRun(body, 1e30F), 3, 5, "Then the sub at k.cu:4 makes a NaN");
  EXPECT_THAT(FloatRun(body, 1e10F).findings, ::testing::IsEmpty());
}

TEST(NonFinite, OneThatIsDiscardedIsNotBlamed) {
  const std::string body = R"(const float early = __frcp_rn(x);
    const float kept = x == 0 ? 7 : early;
    const float late = __fsqrt_rn(kept - (t == 5 ? LIMIT : 0));
    y[t] = late;)";
  EXPECT_THAT(FloatRun("constexpr float LIMIT = 6; " + body, 0).findings, ::testing::IsEmpty());
  expect_birth(FloatRun("constexpr float LIMIT = 8; " + body, 0), 5, 6, "as sqrt of -1");
}

TEST(NonFinite, AConversionOverflows) {
  const auto body = [](const std::string& mode) {
    return "asm(\"cvt.rn" + mode + ".f16x2.f32 %0, %1, %1;\" : \"=r\"(out[t]) : \"f\"(x));";
  };
  expect_birth(FloatRun(body(""), 70000), 3, 3, ".satfinite");
  EXPECT_THAT(FloatRun(body(".satfinite"), 70000).findings, ::testing::IsEmpty());
}

TEST(NonFinite, OneFromAnInputNamesTheLoadAndTheBuffer) {
  expect_birth(FloatRun("y[t] = x * 2;", std::numeric_limits<float>::quiet_NaN()), 2, 3, "loads a NaN from 'in'");
}

TEST(NonFinite, TheLogOfAnEmptySumAndALiteralAreMeant) {
  const FloatRun log("y[t] = __log2f(x);", 0);
  EXPECT_TRUE(std::isinf(log.bench.output<float>(64)[5]));
  EXPECT_THAT(log.findings, ::testing::IsEmpty());
  const FloatRun literal("y[t] = x == 0 ? __int_as_float(0x7f800000) : __log2f(x);", 0);
  EXPECT_TRUE(std::isinf(literal.bench.output<float>(64)[5]));
  EXPECT_THAT(literal.findings, ::testing::IsEmpty());
}

TEST(NonFinite, TheReplayStartsFromTheOldMemoryAndLeavesTheNew) {
  for (const std::string update : {"y[t] += r;", "atomicAdd(y + t, r);"}) {
    const FloatRun run("const float r = __frcp_rn(x);\n" + update, 0, 4);
    expect_birth(run, 3, 4, "as rcp of 0");
    EXPECT_EQ(run.findings.at(0).site.block.value_or(Dim3{})[0], 3);
    std::vector<float> expected(256, 1);
    expected[3 * 64 + 5] = std::numeric_limits<float>::infinity();
    EXPECT_EQ(run.bench.output<float>(256), expected) << update;
  }
}

}  // namespace
}  // namespace fmha
