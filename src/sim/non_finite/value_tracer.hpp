#pragma once

#include <memory>
#include <optional>

#include "sim/machine/events.hpp"
#include "sim/machine/grid.hpp"
#include "sim/provenance/value_type.hpp"

namespace fmha::sim {

/// The worst of the values, as far as their type is known.
Finiteness finiteness_of(const Warp& warp, const GlobalStoring& store);

/// Follows NaNs and infinities through the registers and memories of a cluster. Where one that is as bad as `wanted`
/// is first stored to global memory, it sets `found` to the instruction that made it. A literal is meant, and counts
/// for nothing.
std::unique_ptr<Observer> make_value_tracer(const Grid& grid, Finiteness wanted, std::optional<Hazard>& found);

}  // namespace fmha::sim
