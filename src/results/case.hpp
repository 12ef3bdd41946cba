#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/unsupported.hpp"
#include "results/record.hpp"

namespace fmha {

/// The order to run one kernel on one problem. Its Result has the same id.
struct Case {
  std::string id;
  std::optional<Problem> problem;  ///< absent for a kernel that is not attention
  std::string kernel;              ///< "auto" and globs are resolved by now
  Request request;
  std::string repro;

  // What planning told of it, before anything ran.
  Tuning tuning;                                             ///< with the automatic choices
  std::vector<std::shared_ptr<const KernelSource>> sources;  ///< to compile; cases of one kernel share these
  std::optional<Unsupported> refusal;

  /// All that a report can say of it before it has run, with this status.
  Result result(const std::string& device, Status status, std::string reason = "") const;
  /// A worker's result, with what only the sweep knows of it.
  Result completed(Result result, const std::string& device) const;
};

/// The cases of one problem. They share inputs and a reference, and are timed in turn on one device.
using CaseGroup = std::vector<Case>;

}  // namespace fmha
