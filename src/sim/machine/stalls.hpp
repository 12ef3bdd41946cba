#pragma once

#include <vector>

#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

class Cluster;

/// Who waits for what, in a cluster where nothing can run: a hazard for each wait, the likeliest cause first.
std::vector<Hazard> describe_deadlock(const Cluster& cluster);

/// For a cluster that has reached the step limit: where its busiest warp is, and what the others wait for.
Hazard describe_hang(const Cluster& cluster);

}  // namespace fmha::sim
