#pragma once

#include <cstdint>
#include <vector>

#include "core/finding.hpp"
#include "sim/hazards/hazard.hpp"
#include "sim/machine/grid.hpp"

namespace fmha::sim {

/// Gives a cluster's hazard its source lines and the seed that replays it.
Finding to_finding(const Hazard& hazard, const Grid& grid, uint64_t cluster_index);

/// Keeps one finding for each kind and pair of source lines, and drops those that only follow from a race.
void condense(std::vector<Finding>& findings);

}  // namespace fmha::sim
