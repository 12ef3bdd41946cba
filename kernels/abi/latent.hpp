#pragma once

#include "abi/operands.hpp"
#include "abi/work_list.hpp"

namespace fmha::abi {

/// What sm90-latent is compiled for, and the shared memory that follows from it.
///
/// A stage holds a KV tile, or a tile of Q on its way to registers. Its panels are the two halves of V, then one
/// more: the rest of K, if there is any, and then P in its place. Unless KV is shared, V takes the place
/// of K once Q K has finished.
struct LatentConfig {
  static constexpr int kSide = 64;  ///< query rows in a CTA, and keys in a stage
  static constexpr int kHalves = 2;
  static constexpr int kWarpRows = kSide / kWarpgroupWarps;
  static constexpr int kThreads = (1 + kHalves) * kWarpgroupThreads;
  static constexpr int kMaxHeldSteps = 31;  ///< of 4 registers each, beside S and ptxas's own in the scorer's 184
  static constexpr int kHeldStepsUnderRules = 28;  ///< since pair rules need registers too
  static constexpr int kMaxRestSteps = 5;          ///< that fit beside three stages
  static constexpr int kStripBytes = kSide * 16;

  Operands operands;
  int stages;
  int cluster;   ///< CTAs that share each load of K
  bool streams;  ///< no other cluster reads the same keys, so the L2 need not keep them
  bool has_pair_rules;

  constexpr int half_columns() const { return operands.hdv / kHalves; }
  constexpr Panels stage() const { return {kSide, operands.hdv + Panels::kColumns}; }
  constexpr int probs_offset() const { return stage().column_offset(operands.hdv); }
  /// The columns of Q or K that come with a half are [first_column(half), first_column(half + 1)).
  constexpr int first_column(int half) const { return half == kHalves ? operands.hd : half * half_columns(); }

  /// Q stays in registers, as far as they reach. The rest is in shared memory, as strips of 16 bytes a row.
  constexpr int q_steps() const { return operands.qk_steps(); }
  constexpr int held_steps() const {
    return min(q_steps(), has_pair_rules ? max(q_steps() - kMaxRestSteps, kHeldStepsUnderRules) : kMaxHeldSteps);
  }
  constexpr int q_rest_offset(int step) const {
    return stages * stage().bytes() + (step - held_steps()) * 2 * kStripBytes;
  }
  /// For each stage and row, by what O is to be multiplied: before the stage's P V or, if it holds Q, at the last.
  constexpr int factor_offset(int stage, int row) const {
    return q_rest_offset(q_steps()) + (stage * kSide + row) * static_cast<int>(sizeof(float));
  }
  /// For each stage and warp of a summer, a word with a bit for each key that is there.
  constexpr int present_offset(int stage, int warp) const {
    return factor_offset(stages, 0) + (stage * kWarpgroupWarps + warp) * static_cast<int>(sizeof(u32));
  }
  constexpr int key_barriers_offset(int half) const {
    return present_offset(stages, 0) + half * ring_barrier_bytes(stages);
  }
  /// Only their "full" barriers are used.
  constexpr int prob_barriers_offset() const { return key_barriers_offset(kHalves); }
  /// A ring for each half of V follows, unless KV is shared.
  constexpr int shared_bytes() const {
    return prob_barriers_offset() + (operands.shared_kv ? 1 : 1 + kHalves) * ring_barrier_bytes(stages);
  }
};

struct LatentParams {
  TensorMap k_map;  ///< (column, key, KV head, batch or page)
  GlobalTensor q;
  GlobalTensor k;
  AttentionOutputs outputs;
  AttentionShape shape;
  WorkList work;
  Pages pages;
  TopkIndices topk;
  i32 heads;
  PackedCaches packed;
  // Unless KV is shared:
  GlobalTensor v;
  TensorMap v_map;
};

}  // namespace fmha::abi
