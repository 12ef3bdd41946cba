#pragma once

#include <concepts>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "candidates/declarations.hpp"
#include "core/error.hpp"
#include "device/binding.hpp"
#include "device/compile/compiler.hpp"
#include "device/region.hpp"

namespace fmha {

/// What a call left in buffers of its own.
struct Collected {
  bool has_lse = true;
  std::vector<Finding> findings;
  std::vector<std::string> notes;
};

/// One call on one set of buffers.
struct Call {
  template <std::invocable Enqueue>
  Call(Enqueue work) : enqueue(std::move(work)) {}

  void operator()() const { enqueue(); }

  /// It may be captured in a graph.
  std::function<void()> enqueue;
  // The rest is for a call that keeps tensors elsewhere than in the buffers that it was bound to, and is never timed.
  /// Where it keeps them, by name. Outputs that it allocates itself are there once it has been enqueued.
  std::function<std::map<std::string, Region>()> elsewhere = [] { return std::map<std::string, Region>{}; };
  /// Brings the outputs into their buffers, once the call has finished.
  std::function<Collected()> collect = [] { return Collected{}; };
  /// Brings an input that was rewritten elsewhere into its buffer.
  std::function<void(const std::string&)> collect_input = [](const std::string&) {};
};

/// From a library that says only when it is called that it cannot run a problem.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// A candidate that is ready to be checked and timed on one problem.
struct PreparedKernel {
  Declarations declares;
  bool is_lenient = false;  ///< on the simulator it may leave out the fences that compilers do, unless --hazards says
  Tuning tuning;
  Counters counters;
  std::vector<std::string> notes;
  std::vector<Finding> warnings;  ///< from ptxas
  std::vector<Workspace> workspaces;
  /// Does the host's part of a call beforehand. `buffers` has the tensors and the workspaces.
  std::function<Call(const Bindings& buffers)> bind;
};

/// One way or several to run a candidate, which share their workspaces: the fastest is used.
using Alternatives = std::vector<PreparedKernel>;

/// Compiles a plan from `files` and loads it.
PreparedKernel prepare_plan(Plan plan, Device& device, const SourceFiles& files = embedded_sources());

}  // namespace fmha
