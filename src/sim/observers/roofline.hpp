#pragma once

#include <cstdint>

#include "device/arch.hpp"
#include "sim/observers/tally.hpp"

namespace fmha::sim {

/// The time that the card's busiest unit needs for these counts at its peak rate: a model, and no measurement.
/// Only `footprint_bytes` of the global traffic must come from memory, as the rest may hit in L2.
double roofline_floor_ns(const CardSpec& card, const Tally& tally, int64_t footprint_bytes);

}  // namespace fmha::sim
