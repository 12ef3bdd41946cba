#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace fmha {

/// A name that is both a flag and a config key.
struct Key {
  enum class Group : uint8_t {
    kProblem,    ///< an axis of what to compute
    kCandidate,  ///< an axis of what computes it
    kCheck,      ///< this and the rest hold for a whole run, so no case may set them
    kTiming,
    kExecution,
  };

  std::string name;
  Group group;
  std::string value_name;  ///< empty for a switch
  std::string help;
  std::vector<std::string> aliases;

  bool is_axis() const { return group == Group::kProblem || group == Group::kCandidate; }
};

const std::vector<Key>& keys();

/// By name or alias, in any case, with hyphens or underscores. Null if there is none.
const Key* find_key(std::string_view name);

/// Whether this tuning parameter ("tile_m") has a flag of its own.
bool has_own_flag(std::string_view tuning_name);

}  // namespace fmha
