#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "sim/machine/tally.hpp"

namespace fmha::sim {

/// The card that a simulated architecture stands for. Rates are the vendor's peaks.
struct Model {
  int arch;
  std::string_view card;
  int sm_count;
  int64_t shared_bytes_per_block;
  int64_t l2_bytes;
  double clock_ghz;
  int mma_flops_per_clock;  ///< of one SM, on 16-bit operands
  double memory_gbps;

  /// The time that the busiest unit needs for these counts at its peak rate: a model, and no measurement.
  /// Only `footprint_bytes` of the global traffic must come from memory, as the rest may hit in L2.
  double roofline_floor_ns(const Tally& tally, int64_t footprint_bytes) const;
};

/// Oldest first.
std::span<const Model> models();

/// Throws InputError for an architecture that is not modelled.
const Model& model_of(int arch);

}  // namespace fmha::sim
