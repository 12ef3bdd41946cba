#pragma once

#include "abi/sm100.hpp"

namespace fmha::abi {

/// The part of the six-warp pipeline that a probe runs.
enum class Stage : int {
  kQk,               ///< Q K^T, which leaves by TMA
  kHandoff,          ///< Q K^T through the barriers
  kTwoMma,           ///< Q K^T, and a given P times V
  kPipeline,         ///< the same through the barriers
  kIdentitySoftmax,  ///< (Q K^T) V
  kSharedKv,         ///< (Q K^T) K, from the one buffer
  kSharedP,          ///< a given P, from tensor memory through shared memory, times V. From here on, P is shared
  kFolded,           ///< Q K^T and a given P times V, as `.ws` MMAs of 64 rows from one thread
  kFoldedTwoWarps,   ///< the same, while a warp for each product repeats it
};

struct ProbeLayout {
  static constexpr Panels kScoresPanel{kUmmaRows, Panels::kColumns};  ///< as fp32, half as many columns
  static constexpr int kScoresPanelColumns = Panels::kRowBytes / 4;

  PipelineLayout pipeline;
  Stage stage;

  constexpr bool is_folded() const { return stage == Stage::kFolded || stage == Stage::kFoldedTwoWarps; }
  constexpr int done_barrier_offset() const { return pipeline.shared_bytes(); }
  constexpr int staging_offset() const {
    return align_up(done_barrier_offset() + kMbarrierBytes, Panels::kAlignmentBytes);
  }
  constexpr int shared_bytes() const {
    return staging_offset() + (stage == Stage::kQk ? kUmmaRows * kUmmaKeys * 4 : 0);
  }
};

/// One CTA runs 128 queries on `kv_tiles` KV tiles of 128 keys.
struct ProbeParams {
  TensorMap q;
  TensorMap k;
  TensorMap v;
  TensorMap scores_map;  ///< (key, query, 1, 1), over `scores`
  u64 probs;             ///< the given P: fp32 [query][key]
  u64 scores;            ///< fp32 [query][key]
  u64 output;            ///< fp32 [query][hdv]
  i32 kv_tiles;
  u64 columns;  ///< fp32 [3]: where S, P and O begin in tensor memory
};

}  // namespace fmha::abi
