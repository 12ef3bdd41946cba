#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "candidates/builtin/support.hpp"
#include "core/unsupported.hpp"
#include "device/device.hpp"
#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

struct TuningAxis {
  std::string_view name;
  std::string_view meaning;
  int64_t min = 0;
  int64_t max = 0;
  int64_t multiple = 1;
};

/// A built-in kernel and its planner.
struct Family {
  std::string_view name;
  std::string_view summary;
  std::vector<int> archs;  ///< compute capabilities, times ten
  bool ran_on_hardware = false;
  Support support;
  std::vector<TuningAxis> axes;
  /// Axes that `requested` leaves out are chosen for the problem.
  OrUnsupported<Plan> (*plan)(const Problem& problem, const Tuning& requested, const DeviceSpec& device);
  /// Of the families that support a problem, `auto` takes the one that rates itself highest.
  int (*suitability)(const Problem& problem, const DeviceSpec& device);
};

std::span<const Family> families();

/// Null if there is none of that name.
const Family* find_family(std::string_view name);

/// The family's plan, or why it has none: the device, the problem, or a tuning axis that it lacks.
OrUnsupported<Plan> make_plan(const Family& family, const Problem& problem, const Tuning& requested,
                              const DeviceSpec& device);

/// What `--kernel auto` runs. If no family can, the reason holds each one's.
OrUnsupported<const Family*> choose_family(const Problem& problem, const Tuning& requested, const DeviceSpec& device);

}  // namespace fmha
