// Every tuning for which release 0.1.0 had room must still get a plan. The sizes here
// are those of that release's kernels.

#include <gtest/gtest.h>

#include "candidates/builtin/family.hpp"
#include "core/math.hpp"
#include "sim/simulator.hpp"

namespace fmha {
namespace {

int64_t released_panels_bytes(int64_t rows, int64_t row_bytes) { return rows * round_up(row_bytes, 128); }

int64_t released_latent_bytes(const Problem& problem, int64_t stages) {
  const int64_t k = released_panels_bytes(64, 2 * problem.hd);
  const int64_t v = problem.shared_kv ? 0 : released_panels_bytes(64, 2 * problem.hdv);
  return k + stages * (k + v + 32) + 8744;
}

/// With P in tensor memory, which took less.
int64_t released_decode_bytes(const Problem& problem, int64_t stages, int64_t tile_m, int64_t cluster) {
  const int64_t bytes = element_bytes(problem.dtype);
  const int64_t k = released_panels_bytes(128, bytes * problem.hd);
  const int64_t v = problem.v_layout == VLayout::kTransposed
                        ? released_panels_bytes(round_up(problem.hdv, 64), bytes * 128)
                        : released_panels_bytes(128, bytes * problem.hdv);
  const int64_t inbox = cluster > 1 ? round_up(tile_m * problem.hdv / 4, cluster) * 20 : 0;
  return k + stages * (k + v + 32) + 56 + inbox;
}

/// In each type and layout of the cache.
std::vector<Problem> released_problems(int64_t max_hd, int64_t max_hdv) {
  std::vector<Problem> problems;
  for (int64_t hd = 16; hd <= max_hd; hd += 16)
    for (int64_t hdv = 16; hdv <= max_hdv; hdv += 16)
      for (const DType dtype : {DType::kBf16, DType::kFp8}) {
        Problem problem{.heads = 128, .sk = 512, .hd = hd, .hdv = hdv, .dtype = dtype};
        problems.push_back(problem);
        problem.fp8_cache = dtype != DType::kFp8;
        if (problem.fp8_cache) problems.push_back(problem);
      }
  return problems;
}

class ReleasedTunings : public testing::Test {
 protected:
  void expect_plan(std::string_view kernel, const Problem& problem, const Tuning& tuning, int64_t released_bytes) {
    if (released_bytes > device_.shared_bytes_per_block) return;
    const OrUnsupported<Plan> plan = make_plan(*find_family(kernel), problem, tuning, device_);
    ASSERT_TRUE(plan) << id_of(problem) << ' ' << testing::PrintToString(tuning) << ": " << plan.why().reason;
    EXPECT_LE(plan->tuning.at("stages"), tuning.at("stages"));
  }

  DeviceSpec device_ = make_simulator({.arch = 100})->spec();
};

TEST_F(ReleasedTunings, OfSm90PrefillsStaging) {
  const DeviceSpec h100 = make_simulator({.arch = 90})->spec();
  for (int64_t hd = 8; hd <= 256; hd += 8)
    for (int64_t panels = 0; panels <= 4; ++panels) {
      const Problem problem{.heads = 16, .sq = 2048, .sk = 2048, .hd = hd, .hdv = hd};
      EXPECT_TRUE(make_plan(*find_family("sm90-prefill"), problem, {{"staged_panels", panels}}, h100))
          << hd << ' ' << panels;
    }
}

TEST_F(ReleasedTunings, OfSm100Latent) {
  for (Problem problem : released_problems(576, 512)) {
    if (problem.hd % 64 != 0 || problem.hdv % 64 != 0) continue;
    for (const bool shared_kv : {false, problem.hdv <= problem.hd}) {
      problem.shared_kv = shared_kv;
      for (int64_t stages = 1; stages <= 4; ++stages)
        expect_plan("sm100-latent", problem, {{"stages", stages}}, released_latent_bytes(problem, stages));
    }
  }
}

TEST_F(ReleasedTunings, OfSm100Decode) {
  for (Problem problem : released_problems(256, 256))
    for (const VLayout layout : {VLayout::kRow, VLayout::kTransposed}) {
      if (layout == VLayout::kTransposed && problem.fp8_cache) continue;
      problem.v_layout = layout;
      for (const int64_t tile_m : {1, 33, 64})
        for (const int64_t cluster : {1, 2, 7, 16}) {
          int64_t stages = 8;
          while (stages > 1 && released_decode_bytes(problem, stages, tile_m, cluster) > device_.shared_bytes_per_block)
            --stages;
          expect_plan(
              "sm100-decode", problem,
              {{"tile_m", tile_m}, {"tile_n", 128}, {"stages", stages}, {"splits", cluster}, {"cluster", cluster}},
              released_decode_bytes(problem, stages, tile_m, cluster));
        }
    }
}

TEST_F(ReleasedTunings, ReportTheStagesThatFit) {
  const Problem problem{.heads = 64, .sk = 4096, .hd = 192, .hdv = 192};
  EXPECT_EQ(make_plan(*find_family("sm100-latent"), problem, {{"stages", 4}}, device_)->tuning.at("stages"), 3);
}

}  // namespace
}  // namespace fmha
