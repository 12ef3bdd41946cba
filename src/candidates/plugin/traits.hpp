#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "candidates/declarations.hpp"
#include "candidates/plugin/scope.hpp"
#include "config/json_node.hpp"
#include "core/unsupported.hpp"
#include "problem/features.hpp"

namespace fmha {

enum class LseBase : uint8_t { kE, kTwo, kNone };

/// What a plug-in says of itself, in the same keys whichever way it comes (docs/your-kernel.md).
struct Traits {
  struct Axis {
    JsonNode fallback;            ///< an expression
    std::vector<int64_t> values;  ///< any, if there are none
  };

  Features supports;
  std::vector<JsonNode> conditions;
  std::vector<JsonNode> definitions;
  std::map<std::string, Axis> tuning;
  Layouts layouts;
  LseBase lse = LseBase::kE;
  Declarations declares;
  bool is_lenient = true;
  bool takes_plain_caches = true;  ///< not if it lists a cache with block scales, and no type

  static std::vector<std::string> keys();
  /// Reads those keys, and leaves any others to the caller. Throws InputError.
  static Traits read(const JsonNode& object);

  std::set<std::string> tuning_axes() const;
};

/// A plug-in's view of a problem that it supports.
struct Fit {
  std::vector<TensorSpec> tensors;
  Tuning tuning;  ///< every axis
  Scope scope;
};

/// For a problem that has only the features that it supports. Throws InputError if an expression is wrong.
OrUnsupported<Fit> fit(const Traits& traits, const Problem& problem, const Tuning& requested, const DeviceSpec& device);

}  // namespace fmha
