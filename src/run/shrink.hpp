#pragma once

#include <functional>

#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// What one kernel is asked to do.
struct Case {
  Problem problem;
  Tuning tuning;

  bool operator==(const Case&) const = default;
};

/// The case with the fewest features and the smallest sizes that still fails, as far as changing one thing at a time
/// can find. `fails` is asked about each case at most once, and mostly about small ones.
Case shrink(Case failing, const std::function<bool(const Case&)>& fails);

}  // namespace fmha
