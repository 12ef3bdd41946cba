#include "problem/problem.hpp"

#include <gtest/gtest.h>

#include <random>
#include <set>

#include "problem/layout.hpp"

namespace fmha {
namespace {

bool sees(const Problem& problem, int64_t query, int64_t key) {
  if (problem.mask == Mask::kCausal) return problem.sk - key >= problem.sq - query;
  return problem.mask == Mask::kNone || key <= query;
}

TEST(Problem, MasksAndFlopsAgreeWithCountingPairs) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 500; ++trial) {
    const auto up_to = [&](int64_t most) { return 1 + static_cast<int64_t>(random() % most); };
    const Problem problem{.batch = 2, .heads = 3, .sq = up_to(20), .sk = up_to(20), .mask = Mask(trial % 3)};
    int64_t pairs = 0;
    for (int64_t query = 0; query < problem.sq; ++query)
      for (int64_t key = 0; key < problem.sk; ++key) {
        ASSERT_EQ(key < problem.visible_keys(query), sees(problem, query, key)) << id_of(problem);
        pairs += sees(problem, query, key);
      }
    ASSERT_EQ(work_of(problem).flops, 6 * pairs * 2 * (64 + 64)) << id_of(problem);
  }
}

TEST(Problem, WindowsAndRaggedBatchesAgreeWithCountingPairs) {
  std::mt19937 random(2);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  for (int trial = 0; trial < 500; ++trial) {
    Problem problem{.mask = Mask(1 + trial % 2), .window = 1 + below(12)};
    set_lengths(problem, {below(12), below(12)}, {below(12), below(12)});
    int64_t pairs = 0;
    for (int64_t b = 0; b < 2; ++b) {
      const Sequence sequence = problem.sequence(b);
      const int64_t shift = problem.mask == Mask::kCausal ? sequence.sk - sequence.sq : 0;
      for (int64_t key = 0; key < sequence.sk; ++key) {
        const int64_t before = pairs;
        for (int64_t query = 0; query < sequence.sq; ++query) {
          const bool seen = key <= query + shift && key > query + shift - *problem.window;
          ASSERT_EQ(sequence.keys_of(query).contains(key), seen);
          pairs += seen;
        }
        ASSERT_EQ(sequence.seen_keys().contains(key), pairs > before);
      }
    }
    ASSERT_EQ(work_of(problem).flops, pairs * 256);
  }
}

TEST(Problem, BandsAndChunksAgreeWithCountingPairs) {
  std::mt19937 random(3);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  const auto perhaps = [&](int64_t value) { return below(2) == 0 ? std::optional(value) : std::nullopt; };
  for (int trial = 0; trial < 3000; ++trial) {
    Problem problem{.mask = Mask(trial % 3),
                    .window_left = perhaps(below(24)),
                    .window_right = perhaps(below(24)),
                    .chunk = below(8)};
    if (problem.mask != Mask::kNone) problem.window = perhaps(1 + below(12));
    set_lengths(problem, {below(20), below(20)}, {below(20), below(20)});
    for (int64_t b = 0; b < 2; ++b) {
      const Sequence sequence = problem.sequence(b);
      int64_t pairs = 0;
      for (int64_t key = 0; key < sequence.sk; ++key) {
        const int64_t before = pairs;
        for (int64_t query = 0; query < sequence.sq; ++query) {
          const int64_t position = query + (problem.mask == Mask::kCausalTopLeft ? 0 : sequence.sk - sequence.sq);
          const int64_t age = position - key;
          const bool seen = (problem.mask == Mask::kNone || age >= 0) && age < problem.window.value_or(99) &&
                            age <= problem.window_left.value_or(99) && -age <= problem.window_right.value_or(99) &&
                            (problem.chunk == 0 || (position >= 0 && position / problem.chunk == key / problem.chunk));
          ASSERT_EQ(sequence.keys_of(query).contains(key), seen) << id_of(problem);
          ASSERT_EQ(sequence.queries_of(key).contains(query), seen) << id_of(problem);
          ASSERT_TRUE(sequence.keys_of(query).size() >= 0 && sequence.keys_of(query).size() <= problem.widest_range());
          pairs += seen;
        }
        ASSERT_EQ(sequence.seen_keys().contains(key), pairs > before) << id_of(problem);
      }
      ASSERT_EQ(sequence.visible_pairs(), pairs) << id_of(problem);
    }
  }
}

TEST(Layout, PaddedStridesDifferBetweenTensorsAndStayAligned) {
  for (const DType dtype : {DType::kBf16, DType::kFp8}) {
    const DeviceLayout layout = layout_of({.sq = 3, .sk = 3, .dtype = dtype, .strides = Strides::kPadded});
    std::set<int64_t> strides;
    for (const TensorLayout& tensor : {layout.q, layout.k, layout.v})
      for (const int64_t stride : {tensor.batch_stride, tensor.token_stride}) {
        EXPECT_EQ(stride * element_bytes(dtype) % kRowAlignmentBytes, 0);
        EXPECT_NE(stride % 64, 0);
        strides.insert(stride);
      }
    EXPECT_EQ(strides.size(), 6);
  }
  const DeviceLayout fused =
      layout_of({.heads = 4, .kv_heads = 2, .sq = 5, .sk = 5, .hdv = 32, .strides = Strides::kFused});
  for (const TensorLayout& tensor : {fused.q, fused.k, fused.v}) EXPECT_EQ(tensor.batch_stride, 5 * (6 * 64 + 2 * 32));
}

TEST(Problem, WorkOfKnownCases) {
  Problem ragged;
  set_lengths(ragged, {1, 1}, {1, 1024});
  EXPECT_EQ(work_of(ragged).flops, 262400);
  EXPECT_EQ(work_of({.sk = 512, .hd = 128, .hdv = 128}), (Work{262144, 262660}));
  EXPECT_EQ(work_of({.sq = 128, .sk = 8192, .mask = Mask::kCausal}).flops, 1040448 * 256);
  EXPECT_EQ(work_of({.sq = 2, .sk = 1000, .mask = Mask::kCausalTopLeft}).bytes, work_of({.sq = 2, .sk = 2}).bytes);
}

TEST(Problem, WorkCountsSharedKeysOnceAndOnlyThoseListed) {
  const Problem mla{.heads = 16, .sk = 1000, .hd = 576, .hdv = 512, .fp8_cache = true, .shared_kv = true, .topk = 100};
  EXPECT_EQ(work_of(mla), (Work{2 * 1088 * 16 * 100, 16 * (2 * 1088 + 4) + 100 * (576 + 4)}));
  EXPECT_EQ(work_of({.sk = 10, .dtype = DType::kFp8}).bytes, 64 + 128 + 4 + 10 * 128);
  EXPECT_EQ(work_of({.sq = 4, .sk = 4, .mask = Mask::kCausal, .window = 1, .topk = 2}).flops, 256 * (1 + 2 + 3 + 3));
  EXPECT_EQ(id_of(mla), "b1-h16-kv1-sq1-sk1000-hd576-hdv512-bf16-kvfp8-shared-topk100");
}

TEST(Problem, IdNamesWhatIsNotTheDefault) {
  EXPECT_EQ(id_of({}), "b1-h1-kv1-sq1-sk1-hd64-bf16");
  EXPECT_EQ(id_of({.hdv = 128, .mask = Mask::kCausal, .v_layout = VLayout::kTransposed, .scale = 0.5}),
            "b1-h1-kv1-sq1-sk1-hd64-hdv128-bf16-causal-vt-scale0.5");
}

TEST(Layout, TransposedRowsArePaddedToSixteenBytes) {
  const TensorLayout v =
      layout_of({.batch = 2, .heads = 3, .kv_heads = 3, .sk = 9, .v_layout = VLayout::kTransposed}).v;
  EXPECT_EQ(v.token_stride, 1);
  EXPECT_EQ(v.column_stride, 16);
  EXPECT_EQ(v.bytes(), 2 * 3 * 64 * 32);
}

TEST(PackedCaches, CountTheirOwnBytes) {
  const Problem v41{.sk = 900,
                    .hd = 512,
                    .hdv = 512,
                    .shared_kv = true,
                    .topk = 128,
                    .packed_cache = CacheFormat::kDeepSeekV41,
                    .extra_sk = 2048,
                    .extra_topk = 512,
                    .extra_format = CacheFormat::kDeepSeekV41Fp4};
  EXPECT_EQ(work_of(v41), (Work{2L * 1024 * 640, 128 * 528 + 512 * 288 + 640 * 4 + 2 * 1024 + 4}));
  const Problem v4{.sk = 100, .hd = 512, .hdv = 512, .page_size = 64, .packed_cache = CacheFormat::kDeepSeekV4};
  EXPECT_EQ(forward_pass().tensor("k").spec(v4).strides, (std::vector<int64_t>{65L * 576, 584, 584, 1}));
}

}  // namespace
}  // namespace fmha
