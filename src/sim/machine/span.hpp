#pragma once

#include <cstdint>

#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

/// One bar of the trace, in logical time: a tick for each instruction, and nominal lengths for asynchronous work.
struct Span {
  enum class Kind : uint8_t { kWait, kCopy, kMma };

  Kind kind;
  Actor actor;
  uint64_t start;
  uint64_t end;
};

constexpr uint64_t copy_ticks(uint64_t bytes) { return 100 + bytes / 128; }
constexpr uint64_t mma_ticks(uint64_t flops) { return flops / 4096; }

}  // namespace fmha::sim
