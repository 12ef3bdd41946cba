#pragma once

#include "abi/sm100_latent.hpp"
#include "attention/operands.cuh"
#include "attention/ring.cuh"
#include "ptx/folded.cuh"

namespace fmha::sm100::latent {

using Config = Sm100LatentConfig;
using Params = Sm100LatentParams;

__device__ constexpr Config kConfig{.operands = kOperands, .stages = FMHA_STAGES, .cluster = FMHA_CLUSTER};
constexpr int kSide = Config::kSide;
constexpr int kCtas = kConfig.cluster;
constexpr int kQuerySlots = kCtas;
constexpr Element kMmaElement = kOperands.widened();
__device__ constexpr Panels kPanel{kSide, Panels::kColumns};
constexpr int kTailHalfBytes = Config::kPanelBytes / Config::kHalves;

using Ctas = CtaGroup<kCtas>;
using OrderRing = Ring<Config::kOrders>;

FMHA_DEVICE int own_rank() { return blockIdx.x % kCtas; }

/// One party's place in the ring of slots. With two groups of loaders, each slot has two pairs of barriers in turn.
class Place {
 public:
  FMHA_DEVICE Place after(int places) const {
    Place later = *this;
    later.index_ += places;
    if (later.index_ >= kConfig.places()) {
      later.index_ -= kConfig.places();
      later.parity_ ^= 1;
    }
    return later;
  }
  FMHA_DEVICE void advance(int places = 1) { *this = after(places); }

  FMHA_DEVICE SharedAddress slot() const { return dynamic_shared_memory() + stage() * kConfig.slot_bytes(); }
  /// Or Q.
  FMHA_DEVICE SharedAddress keys() const { return slot() + kConfig.k_offset(); }
  FMHA_DEVICE SharedAddress missing(int warp) const {
    return dynamic_shared_memory() + kConfig.missing_offset(stage()) + warp * u32{sizeof(u32)};
  }
  FMHA_DEVICE Mbarrier full() const {
    return {dynamic_shared_memory() + kConfig.slot_barriers_offset() + index_ * kMbarrierBytes};
  }
  FMHA_DEVICE Mbarrier empty() const { return {full().address + kConfig.places() * kMbarrierBytes}; }

  FMHA_DEVICE void wait_full() const { full().wait(parity_); }
  FMHA_DEVICE void wait_released() const { empty().wait(parity_); }
  /// Until the place that had this slot before is released. Passes at once on the first lap.
  FMHA_DEVICE void wait_empty() const {
    const Place before = after(kConfig.places() - kConfig.stages);
    before.empty().wait(before.parity_ ^ 1);
  }

 private:
  FMHA_DEVICE u32 stage() const {
    return kConfig.places() > kConfig.stages && index_ >= kConfig.stages ? index_ - kConfig.stages : index_;
  }

  u32 index_ = 0;
  u32 parity_ = 0;
};

/// A barrier whose phases one party follows.
class Signal {
 public:
  FMHA_DEVICE explicit Signal(Mbarrier barrier, u32 parity = 0) : barrier_(barrier), parity_(parity) {}

  FMHA_DEVICE void wait() {
    barrier_.wait(parity_);
    parity_ ^= 1;
  }

 private:
  Mbarrier barrier_;
  u32 parity_;
};

/// The CTA's shared memory.
struct Shared {
  SharedAddress base = dynamic_shared_memory();

  /// For the `count`-th KV tile of the CTA.
  FMHA_DEVICE SharedAddress probs(const Place& place, u32 count) const {
    return kConfig.has_tail() ? place.keys() + kConfig.tail_offset()
                              : base + kConfig.p_offset() + count % 2 * Config::kPanelBytes;
  }
  FMHA_DEVICE Mbarrier probs_full(u32 count) const { return signal(Config::kProbsFull + count % 2); }
  FMHA_DEVICE Mbarrier signal(int which) const { return {base + kConfig.signal_offset(which)}; }
  FMHA_DEVICE SharedAddress tmem_slot() const { return base + kConfig.tmem_slot_offset(); }

  FMHA_DEVICE OrderRing order_ring() const { return OrderRing(base + kConfig.order_barriers_offset()); }
  FMHA_DEVICE SharedAddress order(const OrderRing& ring) const { return base + kConfig.order_offset(ring.stage()); }

  /// For the whole CTA. With narrow heads, P V reads panels that no load fills, for columns of O that nothing uses.
  FMHA_DEVICE void clear_padding() const {
    if constexpr (kConfig.value_bytes() > kConfig.loaded_bytes()) {
      constexpr int kStep = kConfig.threads() * sizeof(Words4);
      for (int byte = kConfig.loaded_bytes() + threadIdx.x * sizeof(Words4); byte < kConfig.value_bytes();
           byte += kStep)
        for (int slot = 0; slot < kConfig.stages; ++slot)
          store_shared(base + slot * kConfig.slot_bytes() + byte, Words4{});
      fence_proxy_async();
      __syncwarp();
    }
  }

  FMHA_DEVICE void init_barriers() const {
    order_ring().init(kWarpgroupWarps);
    Ring<kConfig.places()>(base + kConfig.slot_barriers_offset()).init(1, kCtas * kWarpgroupWarps);
    signal(Config::kScoresFull).init(1);
    signal(Config::kScoresEmpty).init(kCtas * Config::kRowWarps);
    probs_full(0).init(kCtas * Config::kRowWarps);
    probs_full(1).init(kCtas * Config::kRowWarps);
    signal(Config::kOutputFull).init(1);
    signal(Config::kStaged).init(Config::kRowWarps);
    signal(Config::kStored).init(1);
    fence_mbarrier_init();
  }
};

}  // namespace fmha::sm100::latent
