#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/unsupported.hpp"
#include "device/device.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// A built-in kernel, and the axes that are not left to its planner.
struct Variant {
  std::string kernel;
  Tuning tuning;

  auto operator<=>(const Variant&) const = default;
};

/// The problems on which a search beat the planners, on one model of card (docs/kernels.md).
struct TuningTable {
  struct Entry {
    Variant variant;
    double speedup = 1;  ///< over the planner's own choice, as the search measured it
  };

  DeviceSpec device;                     ///< only its name, architecture and SMs
  std::map<std::string, Entry> entries;  ///< by the problem's id

  /// Throws InputError, naming the key.
  static TuningTable parse(std::string_view bytes, const std::string& path);
  std::string json() const;

  /// For a card of the same name, or for the simulator of its kind.
  bool holds_for(const DeviceSpec& other) const;
};

/// The value of --tuning-table that leaves every choice to the planners.
inline constexpr std::string_view kNoTables = "none";

/// Those of configs/tuning/.
std::vector<TuningTable> builtin_tables();

/// Why today's planner refuses it, if it does.
std::optional<Unsupported> check_variant(const Variant& variant, const Problem& problem, const DeviceSpec& device);

/// From the first table that has the problem. An entry that today's planner refuses is passed over.
std::optional<Variant> look_up(const std::vector<TuningTable>& tables, const Problem& problem,
                               const DeviceSpec& device);

}  // namespace fmha
