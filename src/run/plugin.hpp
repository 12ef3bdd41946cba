#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "run/job/candidate.hpp"

namespace fmha {

/// A kernel from outside the program. The main process holds it and never runs its code; workers inherit it.
class Plugin {
 public:
  struct Axes {
    /// Unknown if the plug-in is broken. It is then asked for every tuning, and each of its results fails.
    std::optional<std::set<std::string>> names;
    std::string why_not_loaded;
  };

  explicit Plugin(std::string request) : request_(std::move(request)) {}
  virtual ~Plugin() = default;

  /// What --kernel takes to run it again, from any folder.
  const std::string& request() const { return request_; }

  /// Whether a first call may take minutes, to import and compile.
  virtual bool starts_slowly() const { return false; }
  virtual Axes tuning_axes() const = 0;
  /// As much of a call as is known without running the plug-in's code, which may be nothing. Throws InputError.
  virtual OrUnsupported<Plan> preview(const Problem& /*problem*/, const Tuning& requested,
                                      const DeviceSpec& /*device*/) const {
    return Plan{.tuning = requested};
  }
  /// In a worker. `added` is what the run declares, beyond the plug-in's own.
  virtual OrUnsupported<Candidate> candidate(const Problem& problem, const Tuning& requested, const Declarations& added,
                                             Device& device) const = 0;

 private:
  std::string request_;
};

/// The plug-in's candidate, under the options of a run.
OrUnsupported<Alternatives> plugin_candidates(const Plugin& plugin, const RunOptions& options, const Entrant& entrant,
                                              const Problem& problem, Device& device);

/// By the names that their results bear.
using Plugins = std::map<std::string, std::shared_ptr<const Plugin>, std::less<>>;

}  // namespace fmha
