#pragma once

#include <span>

#include "gpu/gpu.hpp"
#include "run/job/bench.hpp"

namespace fmha {

/// Leaves a contestant with the fastest of its alternatives, by a short race on the inputs that the device holds.
void choose_fastest(Bench& bench, Gpu& gpu, Contestant& contestant);

/// Times the contestants in turn on N(0,1) data, and judges what the timed launches wrote.
void time_contestants(Bench& bench, Gpu& gpu, std::span<Contestant* const> contestants);

}  // namespace fmha
