#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "compile/compiler.hpp"
#include "core/unsupported.hpp"
#include "plan/binding.hpp"
#include "run/job.hpp"

namespace fmha {

/// Enqueues one call. It may be captured in a graph.
using Call = std::function<void()>;

/// Anything that can be checked and timed on one problem.
struct Candidate {
  Declarations declares;
  Tuning tuning;
  Counters counters;
  std::vector<Workspace> workspaces;
  /// Does the host's share of a call beforehand. `buffers` has the tensors and the workspaces.
  std::function<Call(const Bindings& buffers)> bind;
};

/// One candidate, or several ways to run the same one, which share their workspaces: the fastest is used.
using Alternatives = std::vector<Candidate>;

/// A built-in family, or cuDNN.
OrUnsupported<Alternatives> make_candidates(const Entrant& entrant, const Problem& problem, Device& device);

/// Compiles a plan from `files` and loads it.
Candidate candidate_for(Plan plan, Device& device, const SourceFiles& files = embedded_sources());

}  // namespace fmha
