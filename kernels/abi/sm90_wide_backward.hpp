#pragma once

#include "abi/stored_ds.hpp"

namespace fmha::abi {

/// sm90-backward above head dim 128, with the shared memory of its first kernel. K comes first.
struct WideBackwardLayout : StoredDsLayout {
  static constexpr int kSide = kPart;  ///< the keys of a CTA, and the queries of a step
  static constexpr int kConsumers = 2;
  static constexpr int kThreads = (1 + kConsumers) * kWarpgroupThreads;
  static constexpr int kWeightStages = 2;
  static constexpr int kDoStages = 2;
  static constexpr int kRoomPanels = 25;

  constexpr int q_stages() const { return 4 * qk().count() + (1 + kDoStages) * v().count() <= kRoomPanels ? 3 : 2; }
  constexpr int v_offset() const { return qk().bytes(); }
  constexpr int q_offset() const { return v_offset() + v().bytes(); }
  constexpr int do_offset() const { return q_offset() + q_stages() * qk().bytes(); }
  constexpr int weights_offset() const { return do_offset() + kDoStages * v().bytes(); }
  constexpr int ds_offset() const { return weights_offset() + kWeightStages * kBlockBytes; }
  constexpr int stats_offset() const { return ds_offset() + kBlockBytes; }
  constexpr int barriers_offset() const { return stats_offset() + q_stages() * RowStats::kBytes; }
  constexpr int keys_shared_bytes() const {
    return barriers_offset() + ring_barrier_bytes(2 + q_stages() + kDoStages + kWeightStages) + kMbarrierBytes;
  }
};

}  // namespace fmha::abi
