#pragma once

#include <cstdint>

namespace fmha::sim {

/// Tells when threads spin on a flag or a lock: in a short loop, they read the same values from the same places.
class SpinWatch {
 public:
  /// What one lane of an atomic or a strong load found.
  void note(uint64_t address, uint64_t value) { digest_ = mix(mix(digest_, address), value); }

  /// After all its lanes. `step` counts the warp's instructions.
  void end_poll(uint32_t pc, int64_t step) {
    const uint64_t poll = mix(digest_, pc);
    repeats_ = poll == last_poll_ && step - last_step_ <= kLongestLoop ? repeats_ + 1 : 0;
    last_poll_ = poll;
    last_step_ = step;
    digest_ = 0;
  }

  bool spins() const { return repeats_ >= kLeastRepeats; }
  void reset() { repeats_ = 0; }

 private:
  static constexpr int kLeastRepeats = 8;
  static constexpr int64_t kLongestLoop = 32;

  /// A collision only costs the warp its turn.
  static uint64_t mix(uint64_t digest, uint64_t word) {
    constexpr uint64_t kFnvPrime = 0x100000001b3;
    return (digest ^ word) * kFnvPrime;
  }

  uint64_t digest_ = 0;
  uint64_t last_poll_ = 0;
  int64_t last_step_ = 0;
  int repeats_ = 0;
};

}  // namespace fmha::sim
