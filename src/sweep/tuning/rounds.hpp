#pragma once

#include <vector>

#include "candidates/registry/registry.hpp"
#include "run/options.hpp"
#include "sweep/session.hpp"
#include "sweep/tuning/search.hpp"

namespace fmha {

/// Variants that are compared on one problem.
struct Round {
  Problem problem;
  std::vector<Variant> variants;
  Costs costs;  ///< microseconds, or instructions on the simulator
};

/// Checks and times the rounds of `fmha-bench tune`.
class RoundRunner {
 public:
  struct Interrupted {};

  RoundRunner(const RunOptions& options, const SessionOptions& where, bool by_prediction);

  const Session& session() const { return session_; }
  /// Fills in the costs, and prints each variant that fails. Throws Interrupted.
  void run(std::vector<Round>& rounds);
  bool has_failed() const { return has_failed_; }

 private:
  Registry registry_;
  RunOptions options_;
  bool by_prediction_;
  Session session_;
  bool has_failed_ = false;
};

}  // namespace fmha
