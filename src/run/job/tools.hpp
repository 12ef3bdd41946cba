#pragma once

#include <functional>

#include "gpu/timer.hpp"
#include "run/job/candidate.hpp"

namespace fmha {

/// What a job leans on, so that other candidates or another timer can stand in.
struct JobTools {
  std::function<decltype(make_candidates)> make = make_candidates;
  std::function<decltype(time_calls)> time = time_calls;
};

bool run_job(const Job& job, const RunOptions& options, Device& device, const JobEvents& events, const JobTools& tools);

}  // namespace fmha
