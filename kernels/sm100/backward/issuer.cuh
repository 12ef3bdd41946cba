#pragma once

#include "sm100/backward/buffers.cuh"

namespace fmha::backward {

/// The leader's MMA warp. S and dP overwrite P and dS with no wait, as one thread's MMAs keep that order.
class Issuer {
 public:
  /// S or dP.
  template <bool kIsDp>
  FMHA_DEVICE void pairs(const Step& step) {
    constexpr Panels kA = kIsDp ? kLayout.own_v() : kLayout.own_k(), kB = kIsDp ? kLayout.v() : kLayout.qk();
    constexpr auto kShape = InstructionDescriptor::of(kElement, Layout::kCtas * kSide, kSide, Major::kK);
    const auto a = MatrixDescriptor::k_major(buffers_.own(kIsDp)),
               b = MatrixDescriptor::k_major(buffers_.slot(slots_.stage()));
    const u32 number = steps_[kIsDp]++;
    const int tile = kIsDp ? kDpTile : s_tile(number);
    if (!kIsDp && !kHasDv && number > 0) buffers_.signal(Buffers::kSecondHalf, 0).wait(tile_parity(number - 1));
    if (step.is_first) own_[kIsDp].wait_full();
    slots_.wait_full();
    tcgen05_fence_after_sync();
    if (elect_one()) {
#pragma unroll
      for (int i = 0; i < ceil_div(kIsDp ? kOperands.hdv : kOperands.hd, Operands::kStepDepth); ++i)
        Pair::mma<kElement>(tmem_.column(tile * kSide), step_along_rows(a, kA, i).umma_bits(),
                            step_along_rows(b, kB, i).umma_bits(), kShape, i > 0);
      Pair::commit(buffers_.signal(Buffers::kComputed, tile));
      if (step.is_last()) Pair::commit(own_[kIsDp].empty());
      Pair::commit(slots_.empty());
    }
    slots_.advance();
    if (step.is_last()) own_[kIsDp].advance();
  }

  /// dV or dK. Each weighing warpgroup leaves P or dS at the start of its columns, in two halves.
  template <bool kIsDk>
  FMHA_DEVICE void sum(const Step& step) {
    constexpr Panels kWhole = kIsDk ? kLayout.qk() : kLayout.v();
    constexpr auto kShape = InstructionDescriptor::of(kElement, Layout::kCtas * kSide, kWhole.columns, Major::kMn);
    const auto b =
        MatrixDescriptor::mn_major(buffers_.slot(slots_.stage()), Layout::half_columns(kWhole).panel_bytes());
    const u32 number = sums_[kIsDk]++;
    const int tile = kIsDk ? kDpTile : s_tile(number);
    if (step.is_first) buffers_.signal(Buffers::kDrained, kIsDk).wait(++items_[kIsDk] % 2);
    slots_.wait_full();
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      buffers_.signal(half == 0 ? Buffers::kFirstHalf : Buffers::kSecondHalf, tile).wait(tile_parity(number));
      tcgen05_fence_after_sync();
      if (elect_one()) {
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int part = i / 2 * kPart, in_part = half * kTmemChunkColumns + i % 2 * Operands::kStepDepth;
          Pair::mma<kElement>(
              tmem_.column(kIsDk ? kDkColumn : kDvColumn), tmem_.column(tile * kSide + part + in_part / 2),
              b.advanced((part + in_part) * Panels::kRowBytes).umma_bits(), kShape, !step.is_first || half + i > 0);
        }
        if (half == 1 && step.is_last()) Pair::commit(buffers_.signal(Buffers::kSummed, kIsDk));
        if (half == 1) Pair::commit(slots_.empty());
      }
    }
    slots_.advance();
  }

 private:
  Buffers buffers_;
  TmemAddress tmem_ = buffers_.tmem();
  Ring<kLayout.slots()> slots_ = buffers_.slot_ring();
  Ring<1> own_[2] = {buffers_.own_ring(false), buffers_.own_ring(true)};
  // How many of each it has begun:
  u32 steps_[2] = {};
  u32 sums_[2] = {};
  u32 items_[2] = {};
};

}  // namespace fmha::backward
