#pragma once

#include <vector>

#include "run/session.hpp"
#include "tuning/search.hpp"

namespace fmha {

/// Variants on one problem.
struct Race {
  Problem problem;
  std::vector<Variant> variants;
  Costs costs;  ///< microseconds, or instructions on the simulator
};

/// Checks and times the races of `fmha-bench tune`.
class Racetrack {
 public:
  struct Interrupted {};

  Racetrack(const RunOptions& options, const SessionOptions& where);

  const Session& session() const { return session_; }
  /// Fills in the costs, and prints each variant that fails. Throws Interrupted.
  void run(std::vector<Race>& races);
  bool has_failed() const { return has_failed_; }

 private:
  RunOptions options_;
  Session session_;
  bool has_failed_ = false;
};

}  // namespace fmha
