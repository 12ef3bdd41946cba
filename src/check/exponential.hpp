#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <numbers>

namespace fmha {

/// e^x for x <= 0, to within a few units in the last place, in a form that loops can vectorise.
/// It gives 0 below e^-300, so that no product of two results is subnormal and slow.
[[gnu::always_inline]] inline double exp_nonpositive(double x) {
  constexpr double kLowest = -300;
  constexpr double kRounder = 0x1.8p52;  // adding this leaves a whole number in the low bits
  constexpr double kLn2High = 0x1.62e42feep-1;
  constexpr double kLn2Low = 0x1.a39ef35793c76p-33;
  constexpr int kDegree = 12;
  constexpr auto kTaylor = [] {
    std::array<double, kDegree + 1> terms{1};
    for (int n = 1; n <= kDegree; ++n) terms[n] = terms[n - 1] / n;
    return terms;
  }();

  const double clamped = x < kLowest ? kLowest : x;
  const double shifted = clamped * std::numbers::log2e + kRounder;
  const double doublings = shifted - kRounder;
  const double rest = clamped - doublings * kLn2High - doublings * kLn2Low;
  double series = kTaylor[kDegree];
#pragma GCC unroll 12
  for (int n = kDegree - 1; n >= 0; --n) series = series * rest + kTaylor[n];
  const auto power = std::bit_cast<double>((std::bit_cast<uint64_t>(shifted) + 1023) << 52);
  return x < kLowest ? 0 : series * power;
}

}  // namespace fmha
