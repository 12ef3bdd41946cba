#pragma once

#include <array>
#include <cstdint>

#include "core/counters.hpp"
#include "sim/machine/events.hpp"

namespace fmha::sim {

/// Exact counts of what ran.
struct Tally {
  int64_t instructions = 0;  ///< each counts once for its warp
  int64_t mma_flops = 0;
  int64_t mma_flops_8bit = 0;  ///< the part of `mma_flops` that runs at twice the rate
  int64_t mma_flops_4bit = 0;  ///< the part on packed 4-bit operands, which is faster still
  int64_t global_read_bytes = 0;
  int64_t global_write_bytes = 0;
  int64_t shared_read_bytes = 0;
  int64_t shared_write_bytes = 0;
  int64_t tmem_read_bytes = 0;  ///< by `tcgen05.ld`
  int64_t tmem_write_bytes = 0;
  int64_t ex2 = 0;                                  ///< values
  std::array<int64_t, PmEvent::kCount> pmevents{};  ///< a kernel's own counters

  Tally& operator+=(const Tally& other);
  Counters counters() const;
};

class TallyObserver final : public Observer {
 public:
  using Observer::on;
  void on(const Warp&, InstructionRetired) override { ++tally.instructions; }
  void on(const Warp&, MemoryRead read) override;
  void on(const Warp&, MemoryWrite write) override;
  void on(const Warp&, MmaComputed mma) override;
  void on(const Warp&, Ex2Computed ex2) override { tally.ex2 += ex2.values; }
  void on(const Warp&, PmEvent event) override { ++tally.pmevents[event.number]; }

  Tally tally;
};

}  // namespace fmha::sim
