#pragma once

#include <vector>

#include "abi/sm80.hpp"
#include "candidates/builtin/decode_plan.hpp"

// The mma.sync kernel on a problem with too few KV heads to fill an H100. Splitting the keys over every SM can then
// cost more than it gains, since one CTA has to read all the splits' results. Fewer splits may do better, and so may
// shorter tiles of rows, which merge side by side.

namespace fmha {

/// Whether the estimate below holds.
bool is_short_launch(const DecodeWork& work, int tile_m, const DeviceSpec& device);

/// Values of "tile_m", up to this one, and of "splits".
std::vector<Tuning> short_launch_tunings(const DecodeWork& work, int tile_m, const DeviceSpec& device);

double short_launch_us(const DecodeWork& work, const abi::MmaSyncConfig& config, int splits, const DeviceSpec& device);

}  // namespace fmha
