#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "config/manifest.hpp"
#include "core/unsupported.hpp"
#include "device/binding.hpp"
#include "device/compile/compiler.hpp"
#include "run/job.hpp"

namespace fmha {

/// What a call left in buffers of its own.
struct Collected {
  bool has_lse = true;
  std::vector<Finding> findings;
};

/// One call on one set of buffers.
struct Call {
  template <std::invocable Enqueue>
  Call(Enqueue work) : enqueue(std::move(work)) {}

  void operator()() const { enqueue(); }

  /// It may be captured in a graph.
  std::function<void()> enqueue;
  // For a call that leaves its outputs elsewhere than in "o" and "lse". Neither is ever timed.
  std::function<void()> poison = [] {};
  /// Brings the outputs there, once the call has finished.
  std::function<Collected()> collect = [] { return Collected{}; };
};

/// From a library that says only when it is called that it cannot run a problem.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Anything that can be checked and timed on one problem.
struct Candidate {
  Declarations declares;
  bool is_lenient = false;  ///< on the simulator it may leave out the fences that compilers do, unless --hazards says
  Tuning tuning;
  Counters counters;
  std::vector<std::string> notes;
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
Candidate candidate_for(const Manifest& manifest, Device& device);

}  // namespace fmha
