#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "candidates/prepared.hpp"
#include "core/unsupported.hpp"
#include "problem/features.hpp"

namespace fmha {

/// Where cases are to run, as far as the main process knows it.
struct Target {
  DeviceSpec device;
  std::string why_no_cudnn;  ///< empty if it can be loaded
};

/// Anything that --kernel can name: a built-in family, cuDNN, or a user's manifest, library or Python function.
/// The main process holds it and never runs its code; workers inherit it.
class Candidate {
 public:
  struct TuningAxes {
    /// Unknown if a plug-in is broken. It is then asked for every tuning, and each of its results fails.
    std::optional<std::set<std::string>> names;
    std::string why_not_loaded;
  };

  explicit Candidate(std::string request) : request_(std::move(request)) {}
  virtual ~Candidate() = default;

  /// What --kernel takes to run it again, from any folder.
  const std::string& request() const { return request_; }
  /// Whether a first call may take minutes, to import and compile.
  virtual bool starts_slowly() const { return false; }

  /// Those that a sweep passes on to it.
  virtual TuningAxes tuning_axes() const = 0;
  /// All that it takes. A feature that is added later is therefore refused until the candidate names it. A plug-in
  /// with host code must be loaded to tell, so ask only in a worker.
  virtual Features features() const = 0;

  /// As much of a call as is known without running its code, which may be nothing. Throws InputError.
  virtual OrUnsupported<Plan> preview(const Problem& /*problem*/, const Tuning& requested,
                                      const Target& /*target*/) const {
    return Plan{.tuning = requested};
  }

  /// In a worker. `added` is what the run declares, beyond the candidate's own.
  OrUnsupported<Alternatives> prepare(const Problem& problem, const Tuning& requested, const Declarations& added,
                                      Device& device) const;

 protected:
  std::optional<Unsupported> check_features(const Problem& problem) const;

 private:
  /// Comes before any of its code is loaded. It says why the candidate cannot use this device, if so.
  virtual std::optional<Unsupported> attach(Device& /*device*/) const { return std::nullopt; }
  virtual Unsupported refuse(const Features& lacking) const;
  /// For a problem that has only its features.
  virtual OrUnsupported<Alternatives> prepare_supported(const Problem& problem, const Tuning& requested,
                                                        const Declarations& added, Device& device) const = 0;

  std::string request_;
};

/// By the names that their results have.
using Candidates = std::map<std::string, std::shared_ptr<const Candidate>, std::less<>>;

}  // namespace fmha
