#pragma once

#include <cstdint>

#include "sim/machine/events.hpp"

namespace fmha::sim {

/// How far a cluster has run, for its schedule and for the step limit.
class StepCounter {
 public:
  void count(InstructionRetired) { ++instructions_; }
  void count(MemoryRead read) { shared_bytes_ += read.memory == Memory::kShared ? read.bytes : 0; }
  void count(MemoryWrite write) { shared_bytes_ += write.memory == Memory::kShared ? write.bytes : 0; }
  void count(MmaComputed mma) { mma_flops_ += mma.flops; }
  void count(const auto& /*other*/) {}

  int64_t instructions() const { return instructions_; }
  /// Instructions, with more for those that move or multiply much.
  int64_t steps() const { return instructions_ + mma_flops_ / 2048 + shared_bytes_ / 128; }

 private:
  int64_t instructions_ = 0;
  int64_t mma_flops_ = 0;
  int64_t shared_bytes_ = 0;
};

}  // namespace fmha::sim
