#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/counters.hpp"
#include "core/explanation.hpp"
#include "core/finding.hpp"
#include "core/inspection.hpp"
#include "core/prediction.hpp"
#include "core/timing.hpp"
#include "core/verdict.hpp"
#include "device/plan.hpp"
#include "problem/operation.hpp"
#include "problem/problem.hpp"

namespace fmha {

enum class Status : uint8_t { kPass, kFail, kHang, kFault, kUnsupported, kError, kUnchecked };

constexpr std::string_view name_of(Status status) {
  switch (status) {
    case Status::kPass: return "pass";
    case Status::kFail: return "fail";
    case Status::kHang: return "hang";
    case Status::kFault: return "fault";
    case Status::kUnsupported: return "unsupported";
    case Status::kError: return "error";
    case Status::kUnchecked: return "unchecked";
  }
  return "";
}

constexpr bool is_failure(Status status) {
  return status != Status::kPass && status != Status::kUnsupported && status != Status::kUnchecked;
}

/// The kernel that others are measured against.
inline constexpr std::string_view kPeerKernel = "cudnn";
/// Stands for the built-in kernel that suits a problem best.
inline constexpr std::string_view kAutoKernel = "auto";

/// What the sweep asked for, before any automatic choice.
struct Request {
  std::string kernel;  ///< "auto", or the kernel's name
  Tuning tuning;
  int64_t position = 0;  ///< in the whole sweep, whichever shard ran it
  Tuning from_table;     ///< where `tuning` is empty: what a tuning table has for the problem

  const Tuning& for_planner() const { return tuning.empty() ? from_table : tuning; }
  bool operator==(const Request&) const = default;
};

/// How one case went.
struct Result {
  std::string id;
  std::optional<Problem> problem;  ///< absent for a kernel that is not attention
  std::string kernel;
  Tuning tuning;
  Request request;
  std::string device;
  Status status = Status::kError;
  std::string reason;  ///< empty for a pass
  std::string repro;
  std::string shrunk;              ///< with --shrink, the command of the smallest case that fails alike
  std::vector<std::string> notes;  ///< what a probe has to show, whether it passes or not
  std::optional<Verdict> check;
  std::vector<Finding> findings;
  std::optional<Work> work;
  std::optional<Timing> timing;          ///< only for a pass on a GPU
  std::optional<Prediction> prediction;  ///< only on a simulator
  Counters counters;
  std::optional<Explanation> explanation;  ///< with --explain
  std::optional<Inspection> inspection;    ///< with --inspect

  bool operator==(const Result&) const = default;
};

}  // namespace fmha
