#pragma once

#include <array>
#include <cstdint>
#include <deque>
#include <map>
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

  Mbarrier& init_mbarrier(uint32_t offset, uint32_t arrivals, const Access& by);
  /// Throws KernelFault if no live mbarrier is there.
  Mbarrier& mbarrier_at(uint32_t offset, const Access& by);
  void invalidate_mbarrier(uint32_t offset);

  /// Another CTA's access to this one's shared memory, which must come before this one exits.
  void note_visit(const Access& access, Visit::Purpose purpose = Visit::kData);
  void on_exit(Warp& warp);
  uint32_t live_warps() const { return live_warps_; }
  /// After all the warps that have exited.
  const VectorClock& exit_clock() const { return exit_clock_; }

  Cluster& cluster;
  const uint16_t rank;
  const Dim3 id;

  SharedMemory shared;
  TensorMemory tensor_memory;
  std::deque<Warp> warps;
  std::vector<Warpgroup> warpgroups;  ///< the complete ones
  std::array<NamedBarrier, NamedBarrier::kCount> barriers;
  uint32_t spare_registers = 0;  ///< for each lane: what `setmaxnreg.dec` gave up, summed over warps
  uint32_t register_transfers = 0;

 private:
  std::string name_of_mbarrier(uint32_t offset, uint32_t init_pc) const;
  void report_late_visit(const Visit& visit);

  std::map<uint32_t, Mbarrier> mbarriers_;
  std::map<std::pair<Agent, Visit::Purpose>, Visit> visits_;
  uint32_t live_warps_ = 0;
  VectorClock exit_clock_;
  Actor last_exit_;
};

}  // namespace fmha::sim
