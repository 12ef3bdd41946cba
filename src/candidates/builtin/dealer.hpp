#pragma once

#include <algorithm>
#include <cstdint>
#include <queue>
#include <utility>
#include <vector>

namespace fmha {

/// Gives each item in turn to the CTA or cluster that is free first. Times are in steps of a kernel's main loop.
class Dealer {
 public:
  struct Deal {
    int worker;
    int64_t end;
  };

  explicit Dealer(int workers) : workers_(workers) {
    for (int worker = 0; worker < workers; ++worker) free_.emplace(0, worker);
  }

  Deal deal(int64_t steps) {
    constexpr int64_t kStartAndEnd = 2;
    const auto [start, worker] = free_.top();
    const int64_t end = start + steps + kStartAndEnd;
    free_.pop();
    free_.emplace(end, worker);
    work_ += end - start;
    end_ = std::max(end_, end);
    return {worker, end};
  }

  int64_t next_start() const { return free_.top().first; }
  int64_t end() const { return end_; }
  double busy_share() const { return static_cast<double>(work_) / static_cast<double>(end_ * workers_); }

 private:
  using Free = std::pair<int64_t, int>;

  int workers_;
  int64_t work_ = 0;
  int64_t end_ = 0;
  std::priority_queue<Free, std::vector<Free>, std::greater<>> free_;
};

}  // namespace fmha
