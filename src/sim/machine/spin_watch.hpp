#pragma once

#include <cstdint>

#include "core/digest.hpp"

namespace fmha::sim {

/// Tells when threads spin on a flag or a lock: in a short loop, they read the same values from the same places.
class SpinWatch {
 public:
  /// What one lane of an atomic or a strong load found.
  void note(uint64_t address, uint64_t value) { digest_.mix(address).mix(value); }

  /// After all its lanes. `step` counts the warp's instructions. True if they found what the last poll did.
  bool end_poll(uint32_t pc, int64_t step) {
    const uint64_t poll = digest_.mix(pc).value();
    const bool is_same = poll == last_poll_;
    repeats_ = is_same && step - last_step_ <= kLongestLoop ? repeats_ + 1 : 0;
    last_poll_ = poll;
    last_step_ = step;
    digest_ = {};
    return is_same;
  }

  bool spins() const { return repeats_ >= kMinRepeats; }
  void reset() { repeats_ = 0; }

 private:
  static constexpr int kMinRepeats = 8;
  static constexpr int64_t kLongestLoop = 32;

  Digest64 digest_;  ///< a collision only costs the warp its turn
  uint64_t last_poll_ = 0;
  int64_t last_step_ = 0;
  int repeats_ = 0;
};

}  // namespace fmha::sim
