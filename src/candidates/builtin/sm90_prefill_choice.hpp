#pragma once

#include "abi/sm90_prefill.hpp"
#include "device/device.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What tile_n must be a multiple of.
int tile_n_multiple(const abi::Operands& operands);

struct Sm90PrefillChoice {
  abi::Sm90PrefillConfig config;
  int splits;
};

/// The requested axes, with the rest chosen for speed. The caller checks that a request fits.
Sm90PrefillChoice choose_sm90_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device);

}  // namespace fmha
