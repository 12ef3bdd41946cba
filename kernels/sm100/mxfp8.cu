// sm100-mxfp8: the pipeline of sm100-6warp, with the barriers of pipeline.cuh, on block-scaled MMAs.
//
// Each operand's scales land on its own barrier. The MMA warp copies them to tensor memory just before the MMAs that
// read them, when those that read the last ones are known to be done. P is plain e4m3, and all its scales are 1.

#include "abi/sm100_mxfp8.hpp"
#include "ptx/bulk.cuh"
#include "ptx/tcgen05_scaled.cuh"
#include "sm100/pipeline.cuh"

namespace fmha::sm100 {

using Mx = Mxfp8Layout;
__device__ constexpr Mx kMx{kLayout};
static_assert(kMx.qk_tiles() <= Mx::kMaxTiles && kMx.v_tiles() <= Mx::kMaxTiles && kUmmaKeys == Mx::kTileRows);

FMHA_DEVICE SharedAddress scales_at(int offset) { return dynamic_shared_memory() + offset; }

/// Some tiles of scales in global memory.
struct ScaleTiles {
  u64 first;
  int count;
  i64 step_bytes;
};

/// For one thread.
FMHA_DEVICE void load_operand(SharedAddress to, Panels panels, const TensorMap& map, BoxCorner corner,
                              SharedAddress scales_to, const ScaleTiles& scales, Mbarrier full) {
  full.arrive_expecting(panels.bytes() + scales.count * Mx::kTileBytes);
#pragma unroll
  for (int panel = 0; panel < panels.count(); ++panel, corner[0] += Panels::kColumns)
    tma_load(to + panel * panels.panel_bytes(), map, corner, full);
#pragma unroll
  for (int tile = 0; tile < scales.count; ++tile)
    bulk_load(scales_to + tile * Mx::kTileBytes, scales.first + tile * scales.step_bytes, Mx::kTileBytes, full);
}

/// For one thread of the TMA warp.
FMHA_DEVICE void load_all(const Mxfp8Params& params, const Pipeline& pipeline, const KeyRange& range, int head,
                          int first_position) {
  const SixWarpParams& maps = params.attention;
  const u64 q_scales = params.q_scales.row_address(range.batch, head, first_position / Mx::kTileRows * kMx.qk_tiles());
  load_operand(pipeline.queries(), kQ, maps.q, {0, head, first_position, range.batch}, scales_at(kMx.q_scales_offset()),
               {q_scales, kMx.qk_tiles(), Mx::kTileBytes}, pipeline.queries_full());

  StageRing keys = pipeline.k_ring(), values = pipeline.v_ring();
  for (int kv_tile = 0; kv_tile < range.kv_tiles; ++kv_tile, keys.advance(), values.advance()) {
    const BoxCorner corner{0, range.key(kv_tile), range.kv_head, range.batch};
    // Rows that see no key may be given a KV tile past the last.
    const int tile = min((range.key(kv_tile) + maps.shape.first_key) / kUmmaKeys, params.key_tiles - 1);
    const u64 k_scales = params.k_scales.row_address(range.batch, range.kv_head, tile * kMx.qk_tiles());
    const u64 v_scales = params.v_scales.row_address(range.batch, range.kv_head, tile);
    keys.wait_empty();
    load_operand(pipeline.k_stage(keys), kK, maps.k, corner, scales_at(kMx.k_scales_offset(keys.stage())),
                 {k_scales, kMx.qk_tiles(), Mx::kTileBytes}, keys.full());
    values.wait_empty();
    load_operand(pipeline.v_stage(values), kV, maps.v, corner, scales_at(kMx.v_scales_offset(values.stage())),
                 {v_scales, kMx.v_tiles(), i64{params.key_tiles} * Mx::kTileBytes}, values.full());
  }
}

/// One thread of the MMA warp.
class ScaledIssuer {
 public:
  FMHA_DEVICE explicit ScaledIssuer(const Pipeline& pipeline) : pipeline_(pipeline) {}

  FMHA_DEVICE void run(int kv_tiles) const {
    StageRing keys = pipeline_.k_ring(), values = pipeline_.v_ring();
    Handover probs_full = handover(PipelineLayout::kProbsFull);
    pipeline_.queries_full().wait(0);
    tcgen05_fence_after_sync();
    copy_scales(Mx::kQScalesColumn, kMx.q_scales_offset(), kMx.qk_tiles());
    copy_scales(Mx::kPScalesColumn, kMx.p_scales_offset(), 1);
    for (int kv_tile = 0; kv_tile < kv_tiles; ++kv_tile, keys.advance(), values.advance()) {
      keys.wait_full();
      tcgen05_fence_after_sync();
      copy_scales(Mx::kKScalesColumn, kMx.k_scales_offset(keys.stage()), kMx.qk_tiles());
      multiply_keys(pipeline_.k_stage(keys));
      umma_commit(keys.empty());
      handover(PipelineLayout::kScoresFull).give_after_mmas();

      values.wait_full();
      probs_full.take();
      copy_scales(Mx::kVScalesColumn, kMx.v_scales_offset(values.stage()), kMx.v_tiles());
      multiply_values(pipeline_.v_stage(values), kv_tile > 0);
      umma_commit(values.empty());
    }
    handover(PipelineLayout::kOutputFull).give_after_mmas();
  }

 private:
  FMHA_DEVICE Handover handover(int signal) const { return Handover(pipeline_.signal(signal)); }
  FMHA_DEVICE TmemAddress scales(int first_column, int tile = 0) const {
    return pipeline_.scores().column(first_column - PipelineLayout::kScoresColumn + tile * Mx::kTileColumns);
  }

  FMHA_DEVICE void copy_scales(int first_column, int offset, int tiles) const {
#pragma unroll
    for (int tile = 0; tile < tiles; ++tile)
      tmem_copy_to_quarters(scales(first_column, tile), scales_at(offset + tile * Mx::kTileBytes));
  }

  FMHA_DEVICE void multiply_keys(SharedAddress k) const {
#pragma unroll
    for (int step = 0; step < kQ.steps(); ++step) {
      const int tile = step / Mx::kTileBlocks;
      umma_scaled(pipeline_.scores(), step_along_rows(MatrixDescriptor::k_major(pipeline_.queries()), kQ, step),
                  step_along_rows(MatrixDescriptor::k_major(k), kK, step),
                  ScaledDescriptor::of(kUmmaRows, kUmmaKeys, Major::kK, step % Mx::kTileBlocks),
                  scales(Mx::kQScalesColumn, tile), scales(Mx::kKScalesColumn, tile), step > 0);
    }
  }

  FMHA_DEVICE void multiply_values(SharedAddress v, bool accumulate) const {
#pragma unroll
    for (int step = 0; step < kP.steps(); ++step)
      umma_scaled(pipeline_.output(), probs_step(pipeline_.tmem_probs(), step),
                  step_along_keys(describe_values(v, kV), kV, step),
                  ScaledDescriptor::of(kUmmaRows, kOperands.o_columns(), kMajorOfV, step), scales(Mx::kPScalesColumn),
                  scales(Mx::kVScalesColumn), accumulate || step > 0);
  }

  const Pipeline& pipeline_;
};

/// For the whole CTA, before it synchronises.
FMHA_DEVICE void fill_scales_of_probs() {
  constexpr u32 kOnes = 0x7f7f7f7f;
  if (threadIdx.x >= Mx::kTileBytes / sizeof(Words4)) return;
  store_shared(scales_at(kMx.p_scales_offset() + threadIdx.x * sizeof(Words4)), Words4{kOnes, kOnes, kOnes, kOnes});
  fence_proxy_async();
}

extern "C" __global__ __launch_bounds__(PipelineLayout::kThreads) void sm100_mxfp8(
    const __grid_constant__ Mxfp8Params params) {
  const SixWarpParams& attention = params.attention;
  const AttentionShape& shape = attention.shape;
  const int packed_head = attention.tiles_per_head.quotient(blockIdx.x);
  const int batch = attention.heads.quotient(packed_head);
  const int head = attention.heads.remainder(packed_head);
  const int first_position = attention.tiles_per_head.remainder(blockIdx.x) * kUmmaRows;
  // A KV tile starts where a tile of scales does, which may be before the maps' first key.
  const int first_key =
      (first_key_of(shape, first_position) + shape.first_key) / kUmmaKeys * kUmmaKeys - shape.first_key;
  const auto range =
      KeyRange::covering(batch, shape.group.quotient(head), first_key, shape.key_end(first_position + kUmmaRows - 1));

  fill_scales_of_probs();
  Pipeline pipeline(/*query_arrivals=*/1);
  const int warp = warp_index();
  if (warp == PipelineLayout::kTmaWarp) {
    if (elect_one()) load_all(params, pipeline, range, head, first_position);
  } else if (warp == PipelineLayout::kMmaWarp) {
    if (elect_one()) ScaledIssuer(pipeline).run(range.kv_tiles);
  } else {
    const int position = first_position + threadIdx.x;
    const auto mask = Mask<RowLayout>::of(shape, shape.keys, [&](int) { return position; });
    const RowTotal total = with_sink(pipeline.softmax_kv_tiles(warp, range, shape, mask), shape, head);
    const bool wanted = position < shape.queries;
    store_output(attention.outputs.o.row_address(batch, head, position), wanted, pipeline.take_output(warp),
                 total.inverse_sum);
    if (wanted) store_global(attention.outputs.lse.row_address(batch, head, position), total.log2_sum * kLn2);
  }
  __syncwarp();
  pipeline.close();
}

}  // namespace fmha::sm100
