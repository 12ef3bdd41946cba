#pragma once

#include <optional>

#include "plugins/traits.hpp"
#include "run/plugin.hpp"

namespace fmha {

/// A plug-in that has host code, which must run to tell even its traits.
class CodePlugin : public Plugin {
 public:
  using Plugin::Plugin;

  /// Asks a process of its own, once.
  std::set<std::string> tuning_axes() const final;

 protected:
  /// Loads the code if it is not loaded yet. Throws Error, or Refusal if a library that it wraps is missing.
  virtual const Traits& traits() const = 0;
  virtual const Traits& traits_with_no_device() const { return traits(); }

 private:
  mutable std::optional<std::set<std::string>> axes_;
};

}  // namespace fmha
