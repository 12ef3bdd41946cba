#pragma once

#include <memory>
#include <string>

#include "candidates/builtin/candidate.hpp"
#include "run/attention/group.hpp"

namespace fmha {

/// Checks one built-in kernel on one problem, in this process.
inline Result run_family(const std::string& kernel, const Tuning& tuning, const Problem& problem,
                         const RunOptions& options, Device& device) {
  static const auto kSources = std::make_shared<const SourceFiles>(embedded_sources());
  Result result;
  CallHistory history;
  run_group({{.problem = problem, .kernel = kernel, .request = {kernel, tuning}}},
            {{kernel, builtin_candidate(*find_family(kernel), kSources)}}, options, device,
            {.running = [](auto) {}, .finished = [&](size_t, Result finished) { result = std::move(finished); }},
            history);
  return result;
}

}  // namespace fmha
