// dQ = dS K above head dim 128, from the blocks that wide/keys.cu has stored. A consumer sums 64 queries, and the two
// CTAs of a pair share K.

#include "sm90/backward/wide/common.cuh"

namespace fmha::backward {

constexpr int kTileKeys = Layout::kCtas * Layout::kSide;
using Dq = Registers<float, kLayout.qk().columns / 2>;

FMHA_DEVICE void issue_dq(Dq& dq, int stage, int consumer) {
  const auto a = MatrixDescriptor::mn_major(block_at(stage, consumer), kPartBytes);
  const auto b = MatrixDescriptor::mn_major(stage_at(stage), kPartBytes);
  wgmma_fence();
#pragma unroll
  for (int key = 0; key < kPart; key += Operands::kStepDepth)
    wgmma<kElement, Major::kMn, Major::kMn>(dq, a.advanced(key * Panels::kRowBytes),
                                            b.advanced(key * Panels::kRowBytes), true);
  wgmma_commit();
}

FMHA_DEVICE void sum_items(const Params& params, int consumer, int warp) {
  auto stages = stage_ring();
  for_each_item<QueriesItem>(params, [&](const Band& band, const auto& words, u64) {
    const QueriesItem item = item_of(band, words);
    const int query = first_query_of(item, consumer);
    const u64 carry = params.carries + params.common.stats.block_index(item.batch_head, query) * kLayout.carry_bytes();
    const int flags = query < band.queries ? item.query_and_flags : 0;

    Dq dq{};
    if (flags & QueriesItem::kAddsCarry) add_fragment(dq, carry, warp);
#pragma unroll 1
    for (int key = item.key_begin; key < item.key_end; key = keys_after<kTileKeys>(params, item, key)) {
      stages.wait_full();
      issue_dq(dq, stages.stage(), consumer);
      wgmma_wait<0>(dq);
      stages.release<Layout::kCtas>();
    }
    if (flags & QueriesItem::kKeepsCarry) {
      store_fragment(carry, dq, warp);
    } else {
      store_gradient(params.common.dq, params.heads.quotient(item.batch_head), params.heads.remainder(item.batch_head),
                     query + warp * QuadLayout::kWarpRows, band.queries, kOperands.hd, dq, params.common.scale);
    }
  });
}

extern "C" __global__ __launch_bounds__(Layout::kThreads,
                                        1) void sm90_backward_queries(const __grid_constant__ Params params) {
  run_roles(
      [] {
        stage_ring().init(Layout::kCtas * kConsumerWarps);
        loaded().init(1);
      },
      [&] { load_keys_and_ds<kTileKeys>(params); }, [&](int consumer, int warp) { sum_items(params, consumer, warp); });
}

}  // namespace fmha::backward
