#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "core/counters.hpp"
#include "core/finding.hpp"
#include "core/timing.hpp"
#include "core/verdict.hpp"
#include "problem/problem.hpp"

namespace fmha {

enum class Status : uint8_t { kPass, kFail, kHang, kFault, kUnsupported, kError };

/// One candidate on one problem.
struct Result {
  std::string id;
  std::optional<Problem> problem;  ///< absent for a kernel that is not attention
  std::string kernel;
  std::map<std::string, int64_t> tuning;
  std::string device;
  Status status = Status::kError;
  std::string reason;  ///< empty for a pass
  std::string repro;
  std::optional<Verdict> check;
  std::vector<Finding> findings;
  std::optional<Work> work;
  std::optional<Timing> timing;  ///< only for a pass on a GPU
  Counters counters;

  bool operator==(const Result&) const = default;
};

}  // namespace fmha
