#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>

#include "sim/hazards/global_access.hpp"
#include "sim/machine/grid.hpp"

/// When two accesses to the same bytes of global memory are in order (PTX ISA, "Memory Consistency Model"), and what a
/// card makes of it when they are not.
namespace fmha::sim {

/// One of the launches that may overlap.
struct PastLaunch {
  Grid grid;
  ClusterId first_cluster = 0;
  ClusterCounts at_triggers;  ///< what came before `griddepcontrol.launch_dependents`
  bool waited_first = false;  ///< some CTA held the next launch back until it had waited for those before
  bool is_complete = false;   ///< before the launch that runs could start
  mutable std::map<uint32_t, bool> result_is_used;  ///< by pc, for the atomics that were asked about
};

/// An access, with the cluster that made it.
struct PastAccess : GlobalAccess {
  bool is_observed = false;  ///< a strong write that a strong read has seen
  ClusterId cluster = 0;
  const PastLaunch* launch = nullptr;
};

/// What the caches may hold of the line, from before the earlier access wrote to it.
struct Staleness {
  bool in_l1 = false;
  bool in_map_cache = false;
};

struct Violation {
  HazardClass type;
  std::string_view why;       ///< reads on from "this reads 'x'+0, which block (0, 0, 0) writes, "
  bool is_symmetric = false;  ///< `why` holds whichever access is called "this"
};

/// Whether the earlier access is over before a point of the cluster `at`, in the order of execution alone.
bool is_executed_before(const PastAccess& earlier, const PastAccess& at, const VectorClock& after);

/// For two accesses of which one writes. It may mark the earlier as observed.
std::optional<Violation> judge(PastAccess& earlier, const PastAccess& later, const AccessLog::Entry& clocks,
                               Staleness stale);

}  // namespace fmha::sim
