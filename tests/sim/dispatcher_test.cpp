// How the CTAs of one launch share the card.
#include <gmock/gmock.h>

#include "sim/bench.hpp"

namespace fmha {
namespace {

constexpr uint32_t kSms = 132;
/// So much shared memory leaves room for one CTA on each SM.
constexpr LaunchShape kPersistent{.grid = {kSms, 1, 1}, .shared_bytes = 120 << 10};

constexpr const char* kWork = R"(__device__ __noinline__ unsigned work(unsigned x, int rounds) {
  _Pragma("unroll 1") for (int i = 0; i < rounds; ++i) x = x * x + i;
  return x; })";

/// Each CTA draws tiles from out[0], and counts them in out[1 + its index].
std::string drawing(int tiles, const std::string& rounds) {
  return fmt::format(
      "for (unsigned tile; (tile = atomicAdd(out, 1)) < {};) {{ ++out[1 + blockIdx.x]; out[200 + blockIdx.x] += "
      "work(tile, {}); }}",
      tiles, rounds);
}

std::vector<uint32_t> tiles_drawn(const SimBench& bench) {
  const std::vector<uint32_t> words = bench.output(1 + kSms);
  return {words.begin() + 1, words.end()};
}

TEST(Dispatcher, NoResultDependsOnTheNumberOfThreads) {
  const std::vector<std::string> bodies{
      drawing(500, "tile * 37 % 900"),
      "out[1 + blockIdx.x] = work(1, blockIdx.x * 37 % 900); atomicAdd((float*)out, 1.f / (1 + blockIdx.x));",
      "out[200 + blockIdx.x] = work(1, blockIdx.x * 37 % 900); while (atomicCAS(out, 0, 1) != 0) {} "
      "out[1] = *(volatile unsigned*)(out + 1) * 31 + blockIdx.x; __threadfence(); atomicExch(out, 0);",
  };
  for (const std::string& body : bodies) {
    const auto run = [&](int threads) {
      SimBench bench({.threads = threads});
      const Outcome outcome = bench.run_cuda(body, kPersistent, kWork);
      EXPECT_EQ(outcome.reason, "");
      return std::pair(outcome.counters, bench.output(1024));
    };
    const auto alone = run(1);
    for (const int threads : {2, 3, 8, 64}) EXPECT_EQ(run(threads), alone) << body;
  }
}

TEST(Dispatcher, TheSameFaultIsReportedOnAnyNumberOfThreads) {
  const auto run = [](int threads) {
    const Outcome outcome = SimBench({.threads = threads})
                                .run_cuda(
                                    "const unsigned ticket = atomicAdd(out, 1); out[1 + blockIdx.x] = work(ticket, "
                                    "2000 - 9 * ticket); if (ticket % 50 == 49) __trap();",
                                    kPersistent, kWork);
    return std::pair(outcome.findings.at(0).site.block, outcome.counters);
  };
  for (const int threads : {2, 8, 64}) EXPECT_EQ(run(threads), run(1));
}

TEST(Dispatcher, PersistentCtasDrawEqualShares) {
  for (const char* rounds : {"0", "600"}) {
    SimBench bench;
    bench.run_cuda(drawing(5 * kSms, rounds), kPersistent, kWork);
    EXPECT_THAT(tiles_drawn(bench), testing::Each(5)) << rounds;
  }
}

TEST(Dispatcher, ASlowCtaDrawsFewerTiles) {
  SimBench bench;
  bench.run_cuda(drawing(6 * kSms, "blockIdx.x < 2 ? 40000 : 1000"), kPersistent, kWork);
  const std::vector<uint32_t> drawn = tiles_drawn(bench);
  EXPECT_THAT(std::span(drawn).first(2), testing::Each(1));
  EXPECT_THAT(std::span(drawn).subspan(2), testing::Each(testing::AnyOf(6, 7)));
}

TEST(Dispatcher, ACtaMayWaitForALaterOneOnlyIfBothFitTheCard) {
  const auto status_with = [](uint32_t ctas) {
    LaunchShape shape = kPersistent;
    shape.grid[0] = ctas;
    return SimBench({.step_limit = 100'000})
        .run_cuda("atomicAdd(out, 1); while (*(volatile unsigned*)out < gridDim.x) {}", shape)
        .status;
  };
  EXPECT_EQ(status_with(kSms), Outcome::Status::kCompleted);
  EXPECT_EQ(status_with(kSms + 1), Outcome::Status::kHang);
}

TEST(Dispatcher, ACtaThatMakesProgressIsNotHungNorIsOneThatWaitsForIt) {
  const auto status_of = [](const std::string& place) {
    return SimBench({.step_limit = 5000})
        .run_cuda(fmt::format(R"(volatile unsigned* flags = out;
            if (blockIdx.x == 0) while (flags[0] + flags[1] == 0) {{}}
            else {{ _Pragma("unroll 1") for (int i = 0; i < 200; ++i) flags[{}] = work(i, 50); flags[0] = 1; }})",
                              place),
                  {.grid = {2, 1, 1}}, kWork)
        .status;
  };
  EXPECT_EQ(status_of("2 + i"), Outcome::Status::kCompleted);
  EXPECT_EQ(status_of("2 + i % 2"), Outcome::Status::kHang);
}

TEST(Dispatcher, CtasThatAllLoopShareOneStepLimit) {
  constexpr int64_t kLimit = 50'000;
  SimBench bench({.step_limit = kLimit});
  EXPECT_EQ(bench.run_cuda("for (;;) atomicAdd(out, 1);", kPersistent).status, Outcome::Status::kHang);
  EXPECT_LT(bench.output(1)[0], 3 * kLimit);
}

TEST(Dispatcher, ProgressEndsAtAllCtas) {
  SimProgress last;
  SimBench({.progress = [&](const SimProgress& now) {
    last = now;
  }}).run_cuda("atomicAdd(out, 1);", {.grid = {50, 4, 1}, .cluster = {2, 1, 1}});
  EXPECT_EQ(last.ctas, 200);
  EXPECT_EQ(last.finished_ctas, 200);
}

}  // namespace
}  // namespace fmha
