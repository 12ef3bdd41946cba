#pragma once

#include "abi/sm80.hpp"
#include "candidates/builtin/decode_plan.hpp"

// How the mma.sync kernel gets the most from the memory, where one warp holds all of a CTA's rows.

namespace fmha {

/// `usual`, or a split over half the SMs whose clusters merge it sooner than global memory would.
KeySplit split_for_short_streams(const DecodeWork& work, int64_t units, KeySplit usual, const DeviceSpec& device);

/// Whether one CTA on each SM would fall behind the memory. Its warps take as long to find a short key in its page
/// as a long one, so they need a second CTA beside them.
bool wants_two_ctas_per_sm(const DecodeWork& work, int64_t units, int splits, const DeviceSpec& device);

/// Sets the bytes that a grid has in flight, where all its CTAs run at once. With too few the memory idles. With too
/// many the SMs get equal shares of the bandwidth, not the CTAs, and an SM with a CTA more than the others ends
/// late.
void pace_loads(abi::MmaSyncConfig& config, int64_t ctas, const DeviceSpec& device);

}  // namespace fmha
