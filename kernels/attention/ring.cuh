#pragma once

#include "ptx/cluster.cuh"
#include "ptx/warp.cuh"

namespace fmha {

/// One party's place in a ring of buffers, each with a "full" and an "empty" barrier.
template <int kStages>
class Ring {
 public:
  FMHA_DEVICE explicit Ring(SharedAddress barriers) : barriers_(barriers) {}

  /// A stage is full after an arrival from each writer and their bytes, and empty after one from each reading warp.
  FMHA_DEVICE void init(int reading_warps, int writers = 1) {
#pragma unroll
    for (int i = 0; i < kStages; ++i, advance()) {
      full().init(writers);
      empty().init(reading_warps);
    }
  }

  /// The same place in the ring whose barriers lie `rings` further on.
  FMHA_DEVICE Ring beside(int rings) const {
    Ring other = *this;
    other.barriers_ += rings * ring_barrier_bytes(kStages);
    return other;
  }

  /// This stage, the next time round.
  FMHA_DEVICE Ring next_lap() const {
    Ring later = *this;
    later.lap_parity_ ^= 1;
    return later;
  }

  /// The place after so many calls of `advance`.
  FMHA_DEVICE Ring after(u32 stages) const {
    Ring later = *this;
    later.stage_ = (stage_ + stages) % kStages;
    later.lap_parity_ ^= (stage_ + stages) / kStages % 2;
    return later;
  }

  FMHA_DEVICE int stage() const { return stage_; }
  FMHA_DEVICE Mbarrier full() const { return {barriers_ + stage_ * kMbarrierBytes}; }
  FMHA_DEVICE Mbarrier empty() const { return {full().address + kStages * kMbarrierBytes}; }

  FMHA_DEVICE void wait_full() const { full().wait(lap_parity_); }
  /// Passes at once on the first lap.
  FMHA_DEVICE void wait_empty() const { empty().wait(lap_parity_ ^ 1); }

  FMHA_DEVICE void advance() {
    if (++stage_ == kStages) {
      stage_ = 0;
      lap_parity_ ^= 1;
    }
  }

  /// A whole warp has finished with the stage. It tells the first `kCtas` CTAs of the cluster, and moves on.
  template <int kCtas = 1>
  FMHA_DEVICE void release() {
    if constexpr (kCtas == 1) {
      if (lane_index() == 0) empty().arrive();
    } else {
      if (lane_index() < kCtas) RemoteMbarrier(empty(), lane_index()).arrive();
    }
    advance();
  }

 private:
  SharedAddress barriers_;
  u32 stage_ = 0;
  u32 lap_parity_ = 0;
};

}  // namespace fmha
