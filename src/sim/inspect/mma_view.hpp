#pragma once

#include <span>

#include "core/inspection.hpp"
#include "sim/machine/mma_values.hpp"

namespace fmha::sim {

/// Puts an MMA's descriptors and matrices first in an inspection. `parts` are the warps of a `wgmma`, in order, or the
/// parts of N of a `tcgen05.mma`.
void view_mma(std::span<const MmaValues> parts, Inspection& inspection);

}  // namespace fmha::sim
