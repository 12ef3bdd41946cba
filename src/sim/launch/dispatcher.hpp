#pragma once

#include "sim/launch/arena_pool.hpp"
#include "sim/launch/global_shadow.hpp"
#include "sim/launch/recorder.hpp"

namespace fmha::sim {

/// Runs a launch on the host's threads and adds its results to `log`. A cluster that faults or hangs ends the launch.
/// The results do not depend on how many threads there are, or on their timing.
/// `resident_arenas` keeps the memory of a card's worth of clusters from one launch to the next.
void run_grid(const Grid& grid, LaunchLog& log, GlobalShadow& shadow, ArenaPool& resident_arenas);

}  // namespace fmha::sim
