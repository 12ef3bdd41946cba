#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "run/job/candidate.hpp"
#include "run/job/gaps.hpp"
#include "run/job/workspaces.hpp"

namespace fmha {

/// An entrant on its way through a job. Its result reads `pass` until something goes wrong.
struct Contestant {
  size_t index = 0;  ///< among the job's entrants
  Result result;
  Alternatives alternatives;
  std::optional<Workspaces> workspaces;
  uint64_t launches = 0;
  bool gives_lse = true;

  const Candidate& candidate() const { return alternatives.front(); }
  bool passing() const { return result.status == Status::kPass; }
  /// A wrong answer leaves the other inputs worth trying. A finding, a hang or an error does not.
  bool worth_running() const { return (passing() || result.status == Status::kFail) && result.findings.empty(); }

  /// Keeps one alternative.
  void choose(size_t alternative);
  /// Brings a finished call's outputs into the buffers that it was bound to.
  void collect(const Call& call);
  /// A result keeps the reason of its first failure, unless a later one is worse than a wrong answer.
  void stop(Status status, std::string reason);
  void record(std::vector<Finding> findings);
};

/// NaN, if all these bear it.
Gaps gaps_for(std::span<Contestant* const> contestants);

/// A kernel faulted on a GPU, which this process can no longer use.
struct DeviceSpoiled {
  Contestant* culprit;
};

}  // namespace fmha
