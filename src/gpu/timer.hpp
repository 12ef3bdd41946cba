#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "core/timing.hpp"
#include "gpu/gpu.hpp"

namespace fmha {

/// Enqueues one call of a candidate, on the input set of this index. It must be fit for capture in a graph.
using TimedCall = std::function<void(int64_t set)>;

/// How many copies of a problem's tensors to rotate over, when one call touches `touched_bytes` of a copy.
int64_t input_sets_for(int64_t touched_bytes, const TimingOptions& options, const DeviceSpec& device);

/// Times the calls round by round, so that drift hits all alike. `starting(i)` runs before each replay of call i.
/// Throws GpuFault.
std::vector<Timing> time_calls(Gpu& gpu, std::span<const TimedCall> calls, int64_t input_sets, int64_t touched_bytes,
                               const TimingOptions& options, const std::function<void(size_t)>& starting);

/// The same from a few short bursts: good enough to rank many calls, and not to report.
std::vector<Timing> screen_calls(Gpu& gpu, std::span<const TimedCall> calls, int64_t input_sets, int64_t touched_bytes,
                                 const TimingOptions& options, const std::function<void(size_t)>& starting);

}  // namespace fmha
