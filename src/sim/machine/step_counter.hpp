#pragma once

#include <cstdint>
#include <unordered_map>
#include <utility>

#include "sim/machine/events.hpp"

namespace fmha::sim {

/// How far a cluster has run, and whether it still gets anywhere. It makes progress when it reaches a word of global
/// memory for the first time: a kernel that works through its tensors keeps doing so, and an endless loop cannot.
class StepCounter {
 public:
  void count(InstructionRetired) { ++instructions_; }
  void count(MemoryRead read) { count_access(read); }
  void count(MemoryWrite write) { count_access(write); }
  void count(MmaComputed mma) { mma_flops_ += mma.flops; }
  void count(const auto& /*other*/) {}

  const int64_t& instructions() const { return instructions_; }
  /// Instructions, with more for those that move or multiply much.
  int64_t steps() const { return instructions_ + mma_flops_ / 2048 + shared_bytes_ / 128; }

  /// What the step limit is held against.
  int64_t steps_without_progress() const { return steps() - limit_start_; }
  void restart_limit() { limit_start_ = steps(); }
  /// Whether it has made any since the last call.
  bool take_progress() { return std::exchange(made_progress_, false); }

 private:
  void count_access(const MemoryAccess& access) {
    if (access.memory == Memory::kShared) shared_bytes_ += access.bytes;
    // One address for each instruction is enough, and far cheaper than one for each lane.
    if (access.memory == Memory::kGlobal && access.bytes > 0 &&
        std::exchange(last_sampled_, instructions_) != instructions_)
      visit(access.global_address);
  }
  void visit(uint64_t address);

  int64_t instructions_ = 0;
  int64_t mma_flops_ = 0;
  int64_t shared_bytes_ = 0;

  std::unordered_map<uint64_t, uint64_t> visited_;  ///< a bit for each word, in runs of 64
  int64_t last_sampled_ = -1;
  int64_t limit_start_ = 0;
  bool made_progress_ = false;
};

}  // namespace fmha::sim
