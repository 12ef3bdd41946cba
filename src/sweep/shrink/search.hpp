#pragma once

#include <functional>

#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The part of a case that shrinking changes.
struct Attempt {
  Problem problem;
  Tuning tuning;

  bool operator==(const Attempt&) const = default;
};

/// The case with the fewest features and the smallest sizes that still fails, as far as changing one thing at a time
/// can find. `fails` is asked about each case at most once, and mostly about small ones.
Attempt shrink(Attempt failing, const std::function<bool(const Attempt&)>& fails);

}  // namespace fmha
