#pragma once

#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "sm100/prefill/slab_path.cuh"

// The warpgroups in which each thread has one row.

namespace fmha::prefill {

/// All of S and all of a 16-bit P do not fit the registers together, so P leaves a chunk of tensor memory at a time.
FMHA_DEVICE void exponentiate_in_runs(Softmax<RowLayout, kElement>& softmax, const sm100::Scores& scores,
                                      TmemAddress to) {
  constexpr int kKeysPerColumn = sizeof(u32) / bytes_of(kElement);
  constexpr int kRun = kTmemChunkColumns * kKeysPerColumn;
#pragma unroll
  for (int first = 0; first < kUmmaKeys; first += kRun) {
    Registers<float, kRun> run;
#pragma unroll
    for (int i = 0; i < kRun; ++i) run[i] = scores[first + i];
    pin(run);
    Probabilities<kRun, kElement> probs;
    softmax.add<kConfig.poly_eighths>(run, probs);
    sm100::store_probs(to.column(first / kKeysPerColumn), probs);
  }
}

/// Turns one slab's S into P. It sends a factor for each key block, and then the inverse of the sum.
FMHA_DEVICE void softmax_slabs(const Params& params, Shared shared, TmemAddress tmem, int slab_index) {
  SlabPath path(shared, tmem, slab_index);
  const AttentionShape scaled = with_score_scales(params.shape);
  Tiles tiles = shared.tiles();
  for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
    const Slab slab{tile.batch, tile.head, slab_position(tile, slab_index)};
    const int position = slab.position_of(SlabPath::row());
    const AttentionShape shape = shape_of(params, tile.batch);
    const auto mask = Mask<RowLayout>::of(shape, shape.keys, [&](int) { return position; });
    const UnmaskedKeys unmasked = slab.unmasked_keys(shape);
    Softmax<RowLayout, kElement> softmax(scaled.scale_log2);

#pragma unroll 1
    for (int block = tile.block_end - 1; block >= tile.block_begin; --block) {
      path.scores_full.take();
      sm100::Scores scores = sm100::load_row<kUmmaKeys>(path.scores);
      apply_softcap(scores, scaled);
      if (!unmasked.hold(block * kUmmaKeys, kUmmaKeys)) mask.apply(scores, block * kUmmaKeys);
      path.send_factor(softmax.rebase<sm100::kSlackLog2<kElement>>(scores)[0]);
      exponentiate_in_runs(softmax, scores, path.scores);
      path.probs_full.give();
    }

    const RowTotal total = with_sink(softmax.total(0), params.shape, slab.head_of(SlabPath::row()));
    path.send_factor(total.inverse_sum * load_scale(shape, kScaleOfV));
    if (position < shape.queries)
      store_global(slab.row_address(params.outputs.lse, SlabPath::row()), total.log2_sum * kLn2);
  }
}

/// Rescales O while the softmax warps compute P, and writes it out at the end of a tile.
FMHA_DEVICE void correct_slabs(const Params& params, Shared shared, TmemAddress tmem) {
  SlabPaths paths(shared, tmem);
#pragma unroll
  for (int slab = 0; slab < kLayout.slabs; ++slab) paths[slab].factors_empty.give();

  Tiles tiles = shared.tiles();
  for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
#pragma unroll 1
    for (int block = 0; block < tile.blocks(); ++block) {
#pragma unroll
      for (int slab = 0; slab < kLayout.slabs; ++slab) {
        // A factor follows its block's S, and so the P V before it.
        const float factor = paths[slab].receive_factor();
        if (block > 0) sm100::rescale_output(paths[slab].output, factor);
        paths[slab].output_ready.give();
      }
    }
#pragma unroll
    for (int index = 0; index < kLayout.slabs; ++index) {
      const Slab slab{tile.batch, tile.head, slab_position(tile, index)};
      const float inverse_sum = paths[index].receive_factor();
      paths[index].output_full.take();
      const bool wanted = slab.position_of(SlabPath::row()) < shape_of(params, tile.batch).queries;
      sm100::store_output(slab.row_address(params.outputs.o, SlabPath::row()), wanted, paths[index].output,
                          inverse_sum);
    }
  }
}

}  // namespace fmha::prefill
