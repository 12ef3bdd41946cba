#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "run/job.hpp"

namespace fmha {

/// A kernel and a tuning, and the problems that reach the code which that tuning turns on.
struct KernelCase {
  std::string name;
  std::string kernel;
  Tuning tuning;
  Problem problem;  ///< its lengths and mask are replaced by each of `lengths`, under each mask
  std::vector<std::pair<int64_t, int64_t>> lengths;  ///< sq and sk

  friend void PrintTo(const KernelCase& test, std::ostream* out) { *out << test.name; }
};

inline void expect_passes(const KernelCase& test, const RunOptions& options, Device& device) {
  Problem problem = test.problem;
  for (const auto& [sq, sk] : test.lengths)
    for (const Mask mask : {Mask::kNone, Mask::kCausal, Mask::kCausalTopLeft}) {
      problem.sq = sq;
      problem.sk = sk;
      problem.mask = mask;
      Result result;
      run_job({problem, {{test.kernel, test.tuning}}}, options, device,
              {.running = [](auto) {}, .finished = [&](size_t, Result finished) { result = std::move(finished); }});
      ASSERT_EQ(result.status, Status::kPass) << id_of(problem) << ": " << result.reason;
    }
}

}  // namespace fmha
