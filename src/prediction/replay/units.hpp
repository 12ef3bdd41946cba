#pragma once

#include <algorithm>
#include <cstddef>
#include <vector>

/// Times are in cycles of the SMs' clock since the launch began.
namespace fmha::prediction {

/// A unit that serves its requests one after another.
class Port {
 public:
  /// Returns when the work is done.
  double take(double now, double cycles) {
    busy_ += cycles;
    return free_ = std::max(free_, now) + cycles;
  }
  double free() const { return free_; }
  double busy() const { return busy_; }

 private:
  double free_ = 0;
  double busy_ = 0;
};

/// A unit whose work is not requested in the order of time: MMAs and copies book shared memory well ahead, and a
/// thread's load must still get its turn before them.
class Calendar {
 public:
  /// Returns when the work is done.
  double take(double start, double cycles) {
    busy_ += cycles;
    const double earliest = start + cycles;
    for (auto span = static_cast<size_t>(start / kSpanCycles);; ++span) {
      double& used = used_in(span);
      const double share = std::min(cycles, kSpanCycles - used);
      used += share;
      cycles -= share;
      if (cycles <= 0) return std::max(earliest, static_cast<double>(span) * kSpanCycles + used);
    }
  }
  /// Work that is spread evenly from `start` to `end`, and that does not wait.
  void spread(double start, double end, double cycles) {
    const double pieces = 1 + static_cast<int>((end - start) / kSpanCycles);
    for (int i = 0; i < pieces; ++i) take(start + i * (end - start) / pieces, cycles / pieces);
  }
  double busy() const { return busy_; }

 private:
  static constexpr double kSpanCycles = 256;

  double& used_in(size_t span) {
    if (span >= used_.size()) used_.resize(2 * span + 1);
    return used_[span];
  }

  std::vector<double> used_;
  double busy_ = 0;
};

}  // namespace fmha::prediction
