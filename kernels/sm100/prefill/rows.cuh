#pragma once

#include "attention/logits.cuh"
#include "attention/scales.cuh"
#include "sm100/prefill/subtile_path.cuh"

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

/// Turns one Q subtile's S into P. It sends a factor for each KV tile, and then the inverse of the sum.
FMHA_DEVICE void softmax_subtiles(const Params& params, Shared shared, TmemAddress tmem, int subtile_index) {
  SubtilePath path(shared, tmem, subtile_index);
  const AttentionShape scaled = with_score_scales(params.shape);
  Tiles tiles = shared.tiles();
  for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
    const QSubtile subtile{tile.batch, tile.head, subtile_position(tile, subtile_index)};
    const int position = subtile.position_of(SubtilePath::row());
    const AttentionShape shape = shape_of(params, tile.batch);
    const auto mask = Mask<RowLayout>::of(shape, shape.keys, [&](int) { return position; });
    const UnmaskedKeys unmasked = subtile.unmasked_keys(shape);
    Softmax<RowLayout, kElement> softmax(scaled.scale_log2);

#pragma unroll 1
    for (int kv_tile = tile.kv_end - 1; kv_tile >= tile.kv_begin; --kv_tile) {
      path.scores_full.take();
      sm100::Scores scores = sm100::load_row<kUmmaKeys>(path.scores);
      apply_softcap(scores, scaled);
      if (!unmasked.hold(kv_tile * kUmmaKeys, kUmmaKeys)) mask.apply(scores, kv_tile * kUmmaKeys);
      path.send_factor(softmax.rebase<sm100::kSlackLog2<kElement>>(scores)[0]);
      exponentiate_in_runs(softmax, scores, path.scores);
      path.probs_full.give();
    }

    const RowTotal total = with_sink(softmax.total(0), params.shape, subtile.head_of(SubtilePath::row()));
    path.send_factor(total.inverse_sum * load_scale(shape, kScaleOfV));
    if (position < shape.queries)
      store_global(subtile.row_address(params.outputs.lse, SubtilePath::row()), total.log2_sum * kLn2);
  }
}

/// Rescales O while the softmax warps compute P, and writes it out at the end of a tile.
FMHA_DEVICE void correct_subtiles(const Params& params, Shared shared, TmemAddress tmem) {
  SubtilePaths paths(shared, tmem);
#pragma unroll
  for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) paths[subtile].factors_empty.give();

  Tiles tiles = shared.tiles();
  for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop()) {
#pragma unroll 1
    for (int kv_tile = 0; kv_tile < tile.kv_tiles(); ++kv_tile) {
#pragma unroll
      for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) {
        // A factor follows its KV tile's S, and so the P V before it.
        const float factor = paths[subtile].receive_factor();
        if (kv_tile > 0) sm100::rescale_output(paths[subtile].output, factor);
        paths[subtile].output_ready.give();
      }
    }
#pragma unroll
    for (int index = 0; index < kLayout.subtiles; ++index) {
      const QSubtile subtile{tile.batch, tile.head, subtile_position(tile, index)};
      const float inverse_sum = paths[index].receive_factor();
      paths[index].output_full.take();
      const bool wanted = subtile.position_of(SubtilePath::row()) < shape_of(params, tile.batch).queries;
      sm100::store_output(subtile.row_address(params.outputs.o, SubtilePath::row()), wanted, paths[index].output,
                          inverse_sum);
    }
  }
}

}  // namespace fmha::prefill
