// dQ = dS K, from the blocks that backward/keys.cu has stored. A CTA sums 128 queries, and the two of a pair share K.
// The first warpgroup writes one item's dQ while the next is summed. A loader and the MMA warp follow it.

#include "attention/backward/ds_loader.cuh"
#include "ptx/cta_group.cuh"
#include "sm100/backward/common.cuh"
#include "sm100/handover.cuh"

namespace fmha::backward {

constexpr int kTileKeys = Layout::kCtas * kSide;
constexpr int kColumns = kLayout.qk().columns;

FMHA_DEVICE auto sum_ring() { return Ring<2>(dynamic_shared_memory() + kLayout.dq_end_offset()); }

/// Both blocks of a stage as A, from `key` on.
FMHA_DEVICE u64 describe_blocks(int stage, int key) {
  constexpr int kEightKeysBytes = 8 * sizeof(Words4);
  return MatrixDescriptor::of_strips(block_at(stage, 0) + key * sizeof(Words4), kEightKeysBytes).umma_bits(kStripBytes);
}

FMHA_DEVICE void issue_items(const Params& params, TmemAddress tmem) {
  constexpr auto kShape = with_major_of_a(InstructionDescriptor::of(kElement, kSide, kColumns, Major::kMn), Major::kMn);
  auto stages = stage_ring();
  auto sums = sum_ring();
  for_each_item<QueriesItem>(params, [&](const Band& band, const auto& words, u64) {
    const QueriesItem item = item_of(band, words);
    sums.wait_empty();
#pragma unroll 1
    for (int first = item.key_begin; first < item.key_end;
         first = keys_after<kTileKeys>(params, item, first), stages.advance()) {
      const auto keys = MatrixDescriptor::mn_major(stage_at(stages.stage()), kLayout.qk().panel_bytes());
      stages.wait_full();
      tcgen05_fence_after_sync();
      if (elect_one()) {
#pragma unroll
        for (int key = 0; key < kPart; key += Operands::kStepDepth)
          CtaGroup<1>::mma<kElement>(tmem.column(sums.stage() * kColumns), describe_blocks(stages.stage(), key),
                                     keys.advanced(key * Panels::kRowBytes).umma_bits(), kShape,
                                     first > item.key_begin || key > 0);
        umma_commit(stages.empty(), (1 << Layout::kCtas) - 1);
        if (first + kPart >= item.key_end) umma_commit(sums.full());
      }
    }
    sums.advance();
  });
  // The other CTA's last commits arrive here, so this one must stay until then.
#pragma unroll 1
  for (int i = 0; i < kLayout.dq_stages(); ++i, stages.advance()) stages.wait_empty();
}

FMHA_DEVICE void write_items(const Params& params, TmemAddress tmem, int warp) {
  auto sums = sum_ring();
  for_each_item<QueriesItem>(params, [&](const Band& band, const auto& words, u64) {
    const QueriesItem item = item_of(band, words);
    const int query = first_query_of(item, 0), flags = query < band.queries ? item.query_and_flags : 0;
    const RowWriter writer(params.common.dq, params.heads.quotient(item.batch_head),
                           params.heads.remainder(item.batch_head), query + warp * kWarpThreads, band.queries);
    u64 carry = params.carries + params.common.stats.block_index(item.batch_head, query) * kLayout.carry_bytes();
    sums.wait_full();
    tcgen05_fence_after_sync();
#pragma unroll 1
    for (int column = 0; column < kOperands.hd;
         column += kTmemChunkColumns, carry += kWarpgroupThreads * sizeof(Chunk)) {
      Chunk dq = load_chunk(tmem.quarter_of(warp).column(sums.stage() * kColumns + column));
      tmem_wait_loads();
      if (flags & QueriesItem::kAddsCarry) add_fragment(dq, carry, warp);
      if (flags & QueriesItem::kKeepsCarry)
        store_fragment(carry, dq, warp);
      else
        writer.write(pack_chunk(dq, params.common.scale), column, kOperands.hd);
    }
    tcgen05_fence_before_sync();
    __syncwarp();
    sums.release();
  });
}

extern "C" __global__ __launch_bounds__(Layout::kQueriesThreads,
                                        1) void sm100_backward_queries(const __grid_constant__ Params params) {
  const int warp = warp_index();
  if (warp == 1 && elect_one()) {
    stage_ring().init(Layout::kCtas);
    loaded().init(1);
    sum_ring().init(kWarpgroupWarps);
    fence_mbarrier_init();
  }
  const TmemAddress tmem = allocate_tmem(sum_ring().full().address + ring_barrier_bytes(2), kTmemColumns);
  sync_cluster_relaxed();
  if (warp < kWarpgroupWarps)
    write_items(params, tmem, warp);
  else if (warp == kWarpgroupWarps)
    load_keys_and_ds<kTileKeys>(params);
  else
    issue_items(params, tmem);
  sync_cluster_relaxed();
  free_tmem(tmem, kTmemColumns);
}

}  // namespace fmha::backward
