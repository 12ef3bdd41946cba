#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "candidates/gaps.hpp"
#include "candidates/prepared.hpp"
#include "check/checker.hpp"
#include "device/workspaces.hpp"
#include "results/record.hpp"

namespace fmha {

/// A case on its way to a verdict and a time. Its result reads `pass` until something goes wrong.
struct CaseRun {
  size_t index = 0;  ///< in its group
  Result result;
  Alternatives alternatives;
  std::optional<Workspaces> workspaces;
  std::vector<AllowRule> allowed;
  uint64_t launches = 0;
  bool gives_lse = true;

  const PreparedKernel& kernel() const { return alternatives.front(); }
  Allowances allowances() const {
    return {.prescaled_q = kernel().declares.prescales_q,
            .has_lse = gives_lse,
            .lse_without_sink = kernel().declares.lse_without_sink};
  }
  bool passing() const { return result.status == Status::kPass; }
  /// A wrong answer leaves the other inputs worth trying. A finding that is an error, a hang or an error does not.
  bool worth_running() const { return (passing() || result.status == Status::kFail) && !has_error(result.findings); }

  /// Keeps one alternative.
  void choose(size_t alternative);
  /// Brings a finished call's outputs into the buffers that it was bound to.
  void collect(const Call& call);
  /// A result keeps the reason of its first failure, unless a later one is worse than a wrong answer.
  void stop(Status status, std::string reason);
  void record(std::vector<Finding> findings);
};

/// NaN, if all these tolerate it.
Gaps gaps_for(std::span<CaseRun* const> runs);

/// A kernel faulted on a GPU, which this process can no longer use.
struct StickyError {
  CaseRun* culprit;
};

}  // namespace fmha
