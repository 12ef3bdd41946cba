#pragma once

#include "abi/sm100_prefill.hpp"
#include "candidates/builtin/family.hpp"

namespace fmha {

constexpr int kMaxSm100PrefillSplits = 128;

struct Sm100PrefillChoice {
  abi::Sm100PrefillConfig config;
  int splits;  ///< of each tile of the last wave
};

/// The tuning with the shortest estimated time among those that keep the requested axes. If none fits the card, it is
/// one that does not.
Sm100PrefillChoice choose_sm100_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device);

/// The heads that share a Q subtile, unless a tuning says otherwise.
int sm100_prefill_pack(const Problem& problem);

}  // namespace fmha
