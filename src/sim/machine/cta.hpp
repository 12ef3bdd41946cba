#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <memory_resource>
#include <string>
#include <utility>
#include <vector>

#include "sim/machine/barriers.hpp"
#include "sim/machine/grid.hpp"
#include "sim/machine/mbarrier.hpp"
#include "sim/machine/shared_memory.hpp"
#include "sim/machine/tensor_memory.hpp"
#include "sim/machine/warp.hpp"
#include "sim/machine/warpgroup.hpp"

namespace fmha::sim {

class OperandChecks;

/// An access to a CTA's shared memory from another CTA.
struct Visit {
  enum Purpose : uint8_t { kData, kSignal };

  Epoch epoch;
  Actor actor;
  Purpose purpose = kData;
};

/// A CTA: its warps and what they share.
class Cta {
 public:
  Cta(Cluster& owner, uint16_t rank_in_cluster, std::pmr::memory_resource* arena);
  Cta(const Cta&) = delete;
  Cta& operator=(const Cta&) = delete;
  ~Cta();

  Mbarrier& init_mbarrier(uint32_t offset, uint32_t arrivals, const Access& by);
  /// Throws KernelFault if no live mbarrier is there.
  Mbarrier& mbarrier_at(uint32_t offset, const Access& by);
  void invalidate_mbarrier(uint32_t offset);
  /// By offset, without those that were invalidated or overwritten.
  std::vector<const Mbarrier*> live_mbarriers() const;

  /// Another CTA's access to this one's shared memory, which must come before this one exits.
  void note_visit(const Access& access, Visit::Purpose purpose = Visit::kData);
  /// Whether something that this CTA did comes before `clock`, which alone shows that it runs.
  bool has_started_before(const VectorClock& clock) const;
  /// `fence.mbarrier_init`
  void publish_mbarriers(const Access& by);
  /// `fence.proxy.tensormap::generic.acquire` on the map at `address`.
  void acquire_tensor_map(uint64_t address, Warp& warp);
  /// What those of these fences that come before `clock` came after. Null if there are none.
  ClockSnapshot tensor_map_acquired(uint64_t address, const VectorClock& clock) const;
  /// `griddepcontrol.launch_dependents`
  void trigger_dependents(Warp& warp);
  void on_exit(Warp& warp);
  uint32_t live_warps() const { return live_warps_; }
  /// After all the warps that have exited.
  const VectorClock& exit_clock() const { return exit_clock_; }

  Cluster& cluster;
  const uint16_t rank;
  const Dim3 id;
  CtaAgents agents;

  const std::unique_ptr<CellRecord> cells;
  const std::unique_ptr<OperandChecks> operand_checks;
  SharedMemory shared;
  TensorMemory tensor_memory;
  std::deque<Warp> warps;
  std::vector<Warpgroup> warpgroups;  ///< the complete ones
  std::array<NamedBarrier, NamedBarrier::kCount> barriers;
  uint32_t spare_registers = 0;  ///< for each lane: what `setmaxnreg.dec` gave up, summed over warps
  uint32_t register_transfers = 0;

 private:
  struct MapFence {
    Epoch epoch;
    ClockSnapshot after;
  };

  std::string name_of_mbarrier(uint32_t offset, uint32_t init_pc) const;
  void report_late_visit(const Visit& visit);

  std::map<uint32_t, Mbarrier> mbarriers_;
  std::map<std::pair<Agent, Visit::Purpose>, Visit> visits_;
  std::map<uint64_t, std::vector<MapFence>> map_fences_;
  bool has_triggered_ = false;
  uint32_t live_warps_ = 0;
  VectorClock exit_clock_;
  Actor last_exit_;
};

}  // namespace fmha::sim
