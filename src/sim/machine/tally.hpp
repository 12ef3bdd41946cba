#pragma once

#include <array>
#include <cstdint>

#include "core/counters.hpp"

namespace fmha::sim {

/// Exact counts of what ran.
struct Tally {
  int64_t instructions = 0;  ///< each counts once for its warp
  int64_t mma_flops = 0;
  int64_t mma_flops_8bit = 0;  ///< the part of `mma_flops` that runs at twice the rate
  int64_t global_read_bytes = 0;
  int64_t global_write_bytes = 0;
  int64_t shared_read_bytes = 0;
  int64_t shared_write_bytes = 0;
  int64_t tmem_read_bytes = 0;  ///< by `tcgen05.ld`
  int64_t tmem_write_bytes = 0;
  int64_t ex2 = 0;                     ///< values
  std::array<int64_t, 16> pmevents{};  ///< a kernel's own counters

  void count_mma(int64_t flops, int operand_bits) {
    mma_flops += flops;
    if (operand_bits == 8) mma_flops_8bit += flops;
  }
  /// What the step limit counts: instructions, with more for those that move or multiply much.
  int64_t steps() const { return instructions + mma_flops / 2048 + (shared_read_bytes + shared_write_bytes) / 128; }
  Tally& operator+=(const Tally& other);
  Counters counters() const;
};

}  // namespace fmha::sim
