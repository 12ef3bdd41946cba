#pragma once

#include <optional>
#include <string>
#include <utility>

#include "candidates/candidate.hpp"
#include "candidates/plugin/traits.hpp"

namespace fmha {

/// A plug-in that has host code, which must run to tell even its traits.
class CodePlugin : public Candidate {
 public:
  CodePlugin(std::string request, double load_timeout_s)
      : Candidate(std::move(request)), load_timeout_s_(load_timeout_s) {}

  /// Asks a process of its own, once.
  TuningAxes tuning_axes() const final;
  Features features() const final { return traits().supports; }

 protected:
  /// Loads the code if it is not loaded yet. Throws Error, or Refusal if a library that it wraps is missing.
  virtual const Traits& traits() const = 0;
  virtual const Traits& traits_with_no_device() const { return traits(); }

 private:
  TuningAxes ask_for_axes() const;

  double load_timeout_s_;
  mutable std::optional<TuningAxes> axes_;
};

}  // namespace fmha
