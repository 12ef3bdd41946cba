#pragma once

#include "abi/prefill.hpp"

namespace fmha::abi {

/// What sm90-prefill is compiled for. Each Q subtile has a consumer warpgroup.
struct Sm90PrefillConfig {
  static constexpr int kSubtileRows = 64;  ///< wgmma's M
  static constexpr int kWarpRows = kSubtileRows / kWarpgroupWarps;
  static constexpr int kMinColumns = 32;  ///< of the shapes that ptx/wgmma.cuh has
  static constexpr int kMaxFp32Columns = 128;

  PrefillLayout layout;
  int q_steps;        ///< steps of Q K that take Q from registers
  int late_steps;     ///< steps of P V that are issued after Q K, and run under the start of the softmax
  int staged_panels;  ///< of O, that leave through shared memory and TMA; the rest are stored from registers
  int poly_eighths;   ///< of the exponentials, computed by polynomial
  bool turns;         ///< the consumers issue their MMAs in rotation, and not each when it can
  int run_blocks;     ///< in fp8, the KV tiles after which O is carried over; 0 if no row is that long
  bool merges_apart;  ///< a second launch merges the splits

  constexpr int value_steps() const { return layout.tile_n / layout.operands.step_keys(); }
  /// The N of P V. It need not be whole panels.
  constexpr int o_columns() const { return max(align_up(layout.operands.hdv, Panels::kStepColumns), kMinColumns); }
  constexpr int threads() const { return (1 + layout.subtiles) * kWarpgroupThreads; }
  /// Each consumer warp has its own.
  constexpr Panels staging() const { return {kWarpRows, staged_panels * Panels::kColumns}; }
  constexpr int staged_positions() const { return ceil_div(kWarpRows, layout.pack); }

  /// A wide O is carried in fp16, as fp32 would leave no room for a second consumer.
  constexpr bool carries_fp16() const { return run_blocks > 0 && o_columns() > kMaxFp32Columns; }
  /// With that, two fp32 for each thread of a consumer warp.
  constexpr int carried_sums_offset(int warp) const {
    return layout.shared_bytes() + (carries_fp16() ? warp * kWarpThreads * 8 : 0);
  }
  /// Until a Q subtile ends, the same memory carries the warp's O from run to run.
  constexpr int staging_offset(int warp) const {
    const int carried_bytes = carries_fp16() ? kWarpRows * o_columns() * 2 : run_blocks > 0 ? partial_bytes() : 0;
    return align_up(carried_sums_offset(layout.subtiles * kWarpgroupWarps), Panels::kAlignmentBytes) +
           warp * align_up(max(staging().bytes(), carried_bytes), Panels::kAlignmentBytes);
  }
  constexpr int shared_bytes() const { return staging_offset(layout.subtiles * kWarpgroupWarps); }

  constexpr int cluster_warps() const { return layout.cluster * layout.subtiles * kWarpgroupWarps; }
  /// A warp's result for a split: each thread's accumulators, four to a vector, and a vector with its rows' log-sums.
  constexpr int partial_vectors() const { return o_columns() / 8 + 1; }
  constexpr int partial_bytes() const { return partial_vectors() * kWarpThreads * 16; }

  /// A consumer's merge waits for the L2, so it loads as many splits at once as the registers hold.
  constexpr int splits_in_flight() const {
    return layout.subtiles <= 2 ? 4 : layout.subtiles == 3 && run_blocks == 0 ? 2 : 1;
  }

  /// S, P, O, the part of Q that stays in registers, and all else.
  constexpr int registers_needed() const {
    return layout.tile_n / 2 + 4 * value_steps() + o_columns() / 2 + 4 * q_steps + 32;
  }
  /// A packer gets what two consumers can spare. With less, it holds them up.
  static constexpr int kRegistersBesidePacker = 224;
  constexpr bool starves_packer() const {
    return layout.subtiles == 2 && layout.has_packer && registers_needed() > kRegistersBesidePacker;
  }
  constexpr int consumer_registers() const {
    if (layout.subtiles == 2 && layout.has_packer && !starves_packer()) return kRegistersBesidePacker;
    return layout.subtiles <= 2 ? 240 : layout.subtiles == 3 ? 160 : 112;
  }
  constexpr int producer_registers() const {
    return layout.subtiles == 2 ? 3 * registers_at_launch(threads()) - 2 * consumer_registers() : 32;
  }
};

/// The launch that merges the splits. A CTA has the rows of one consumer warp.
struct Sm90PrefillMerge {
  static constexpr int kMaxSplits = 32;
  static constexpr int kColumns = 32;    ///< of a CTA
  static constexpr int kWarpSplits = 4;  ///< that each of its warps loads
  static constexpr int kWarpBytes = (kColumns / 8 + 1) * kWarpThreads * 16;

  static constexpr int warps(int splits) { return ceil_div(splits, kWarpSplits); }
  static constexpr int threads(int splits) { return warps(splits) * kWarpThreads; }
  static constexpr int shared_bytes(int splits) { return (warps(splits) - 1) * kWarpBytes; }
};

}  // namespace fmha::abi
