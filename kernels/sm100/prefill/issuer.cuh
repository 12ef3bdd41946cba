#pragma once

#include "sm100/prefill/stage_shapes.cuh"
#include "sm100/prefill/steps.cuh"

namespace fmha::prefill {

/// The MMA warp. The steps take the slots in rotation, across tiles too. It issues the P V of the step that is in a
/// slot, and then the Q K of the next step into that slot. A softmax thus runs during the MMAs of the other slots.
class Issuer {
 public:
  FMHA_DEVICE void run(const Params& params) {
    Tiles tiles = buffers_.tiles();
    for (Tile tile = tiles.pop(); tile.valid(); tile = tiles.pop())
      if (buffers_.rank == 0) multiply_tile(Steps(params, tile, shape_of(params, tile.batch)));
    if (buffers_.rank == 0 && !kEmptiesSlots) empty_slots();
  }

 private:
  /// With one buffer, the next Q is loaded only after a tile's last Q K. The P Vs do not wait for it.
  static constexpr bool kEmptiesSlots = kConfig.q_buffers == 1;

  /// What is known of a step, in the bits of a byte.
  enum Fact : u32 {
    kExists = 1,
    kIsOfSecondSubtile = 2,
    kOpensSubtile = 4,
    kClosesSubtile = 8,
    kOpensKvTile = 16,
    kClosesKvTile = 32
  };
  static constexpr int kFactBits = 8;

  /// A step in the middle of a tile.
  static constexpr u32 plain_step(int subtile) {
    return kExists | subtile * kIsOfSecondSubtile | (subtile == 0) * kOpensKvTile |
           (subtile == kLayout.subtiles - 1) * kClosesKvTile;
  }
  /// `waiting_` at the start of a KV tile, after plain steps.
  static constexpr u32 plain_slots() {
    u32 steps = 0;
    for (int i = 0; i < kSlots; ++i) steps |= plain_step((kSlots + i) % kLayout.subtiles) << i * kFactBits;
    return steps;
  }

  FMHA_DEVICE void multiply_tile(const Steps& steps) {
    QRing q_rings[] = {q_ring_, q_ring_};
    q_rings[1].advance();
#pragma unroll 1
    for (int kv_tile = steps.begin(0); kv_tile < steps.end(1); ++kv_tile) {
      // This warp takes issue slots from a softmax warp, so most steps go through a loop that decides nothing.
      if (waiting_ == plain_slots()) {
#pragma unroll 1
        for (; kv_tile < steps.end(0) - 1; ++kv_tile) {
          waiting_ = plain_slots();
#pragma unroll
          for (int subtile = 0; subtile < kLayout.subtiles; ++subtile)
            issue(plain_step(subtile), subtile, q_rings[subtile]);
        }
      }
#pragma unroll
      for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) {
        if (kLayout.subtiles == 2 && !steps.has(subtile, kv_tile)) continue;
        const bool is_alone = kLayout.subtiles == 2 && !steps.has(1 - subtile, kv_tile);
        issue(plain_step(subtile) | is_alone * (kOpensKvTile | kClosesKvTile) |
                  (kv_tile == steps.begin(subtile)) * kOpensSubtile |
                  (kv_tile == steps.end(subtile) - 1) * kClosesSubtile,
              subtile, q_rings[subtile]);
      }
    }
#pragma unroll
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) q_ring_.advance();
    if constexpr (kEmptiesSlots) empty_slots();
  }

  FMHA_DEVICE void issue(u32 step, int subtile, const QRing& q_ring) {
    issue_values(waiting_);
    issue_scores(step, subtile, q_ring);
    next_slot(step);
  }

  FMHA_DEVICE void empty_slots() {
#pragma unroll 1
    for (int i = 0; i < kSlots; ++i) {
      issue_values(waiting_);
      next_slot(0);
    }
  }

  FMHA_DEVICE void next_slot(u32 step) {
    waiting_ = waiting_ >> kFactBits | step << (kSlots - 1) * kFactBits;
    slot_ = slot_ == kSlots - 1 ? 0 : slot_ + 1;
  }

  /// The descriptors that follow from this one are not lifted out of the loops, where they would spill.
  FMHA_DEVICE static MatrixDescriptor in_stage(MatrixDescriptor first, u32 offset_bytes) {
    MatrixDescriptor stage = first.advanced(offset_bytes);
    asm volatile("" : "+r"(stage.low));
    return stage;
  }

  /// It overwrites P with no wait, as one thread's MMAs keep that order.
  FMHA_DEVICE void issue_scores(u32 step, int subtile, const QRing& q_ring) {
    constexpr Panels kQ = kLayout.q(), kK = kConfig.k();
    constexpr auto kShape = InstructionDescriptor::of(kElement, kLayout.cluster * kUmmaRows, kUmmaKeys, Major::kK);
    const TmemAddress scores = tmem_.column(slot_ * kUmmaKeys);
    const auto q = in_stage(MatrixDescriptor::k_major(buffers_.q(0)), q_ring.stage() * kQ.bytes());
    const auto k = in_stage(MatrixDescriptor::k_major(buffers_.k(0)), k_ring_.stage() * kK.bytes());
    if (step & kOpensKvTile) k_ring_.wait_full();
    if (step & kOpensSubtile) q_ring.wait_full();
    tcgen05_fence_after_sync();
    if (elect_one()) {
#pragma unroll
      for (int mma = 0; mma < kQ.steps(); ++mma)
        Group::mma<kElement>(scores, step_along_rows(q, kQ, mma).umma_bits(), step_along_rows(k, kK, mma).umma_bits(),
                             kShape, mma > 0);
      Group::commit(buffers_.scores_full(subtile, slot_));
      if (step & kClosesSubtile) Group::commit(q_ring.empty());
      if (step & kClosesKvTile) Group::commit(k_ring_.empty());
    }
    if (step & kClosesKvTile) k_ring_.advance();
  }

  FMHA_DEVICE void issue_values(u32 step) {
    if (!(step & kExists)) return;
    const int subtile = kLayout.subtiles == 2 && (step & kIsOfSecondSubtile);
    if (step & kOpensKvTile) v_ring_.wait_full();
    if (step & kOpensSubtile) buffers_.signal(Config::kOutputEmpty, subtile).wait(output_phases_.next(subtile) ^ 1);
    const u32 parity = probs_phases_.next(slot_);
    issue_keys<0, kEarlyKeys>(step, subtile, buffers_.signal(Config::kProbsFull, slot_), parity);
    if constexpr (kEarlyKeys < kUmmaKeys)
      issue_keys<kEarlyKeys, kUmmaKeys>(step, subtile, buffers_.signal(Config::kLateProbsFull, slot_), parity);
    if (step & kClosesKvTile) v_ring_.advance();
  }

  /// P V for the keys [kBegin, kEnd), once their P is there.
  template <int kBegin, int kEnd>
  FMHA_DEVICE void issue_keys(u32 step, int subtile, Mbarrier probs_full, u32 parity) const {
    constexpr auto kShape =
        InstructionDescriptor::of(kElement, kLayout.cluster * kUmmaRows, kConfig.o_columns(), kMajorOfV);
    const TmemAddress output = tmem_.column(kConfig.output_column(subtile)), probs = tmem_.column(slot_ * kUmmaKeys);
    const MatrixDescriptor v = in_stage(describe_value_stage(buffers_.v(0)), v_ring_.stage() * kConfig.v_bytes());
    probs_full.wait(parity);
    tcgen05_fence_after_sync();
    if (elect_one()) {
#pragma unroll
      for (int key = kBegin; key < kEnd; key += kOperands.step_keys())
        Group::mma<kElement>(output, probs.column(key / kKeysPerColumn), values_from(v, key), kShape,
                             key > 0 || !(step & kOpensSubtile));
      if (kEnd == kUmmaKeys && (step & kClosesKvTile)) Group::commit(v_ring_.empty());
      if (kEnd == kUmmaKeys && (step & kClosesSubtile)) Group::commit(buffers_.signal(Config::kOutputFull, subtile));
    }
  }

  Buffers buffers_;
  TmemAddress tmem_ = buffers_.tmem();
  QRing q_ring_ = buffers_.q_ring();
  KvRing k_ring_ = buffers_.k_ring();
  KvRing v_ring_ = buffers_.v_ring();
  Phases probs_phases_;
  Phases output_phases_;
  u32 slot_ = 0;
  u32 waiting_ = 0;  ///< the steps in the slots, from this slot's on
};

}  // namespace fmha::prefill
