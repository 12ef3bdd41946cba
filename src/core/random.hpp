#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "core/tensor.hpp"

namespace fmha {

/// SplitMix64. A seed gives the same numbers on every machine, which <random>'s distributions do not promise.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() { return mix(state_ += kIncrement); }
  /// In [0, limit).
  int64_t below(int64_t limit) { return static_cast<int64_t>(next() % static_cast<uint64_t>(limit)); }
  /// An independent stream for each key, so that threads may draw in any order.
  Random fork(uint64_t key) const { return Random(mix(mix(state_ + kIncrement) ^ key)); }

  template <class T>
  void shuffle(std::span<T> values) {
    for (int64_t i = std::ssize(values) - 1; i > 0; --i) std::swap(values[i], values[below(i + 1)]);
  }

 private:
  static constexpr uint64_t kIncrement = 0x9e3779b97f4a7c15;

  static constexpr uint64_t mix(uint64_t bits) {
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }

  uint64_t state_;
};

/// Fills a tensor of 8 or 16 bits from N(0, deviation²), on all cores. The values are drawn from 16384 quantiles, so
/// they end at four deviations.
void fill_normal(Tensor& tensor, double deviation, const Random& random);

}  // namespace fmha
