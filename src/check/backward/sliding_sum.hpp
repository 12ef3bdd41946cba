#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <vector>

#include "problem/problem.hpp"

namespace fmha {

/// Sums of vectors over ranges whose two ends only move forward. It never subtracts, so a huge term that has left the
/// range takes no precision from those that remain.
template <class AddTerm>
class SlidingSum {
 public:
  /// `add_term(i, sum)` adds term i to `sum`.
  SlidingSum(int64_t width, AddTerm add_term) : width_(width), add_term_(add_term), back_(width), sum_(width) {}

  const double* over(KeyRange range) {
    if (range.begin > middle_) {
      first_ = range.begin;
      middle_ = end_ = range.end;
      suffixes_.assign((range.size() + 1) * width_, 0);
      for (int64_t i = range.size(); i-- > 0;) {
        std::copy_n(&suffixes_[(i + 1) * width_], width_, &suffixes_[i * width_]);
        add_term_(first_ + i, &suffixes_[i * width_]);
      }
      std::ranges::fill(back_, 0);
    }
    for (; end_ < range.end; ++end_) add_term_(end_, back_.data());
    if (range.begin == middle_) return back_.data();
    std::transform(back_.begin(), back_.end(), &suffixes_[(range.begin - first_) * width_], sum_.begin(), std::plus());
    return sum_.data();
  }

 private:
  int64_t width_;
  AddTerm add_term_;
  int64_t first_ = 0, middle_ = 0, end_ = 0;
  std::vector<double> suffixes_;  ///< from each of [first, middle) to the middle
  std::vector<double> back_;      ///< of [middle, end)
  std::vector<double> sum_;
};

}  // namespace fmha
