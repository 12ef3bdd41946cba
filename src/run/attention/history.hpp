#pragma once

#include <map>
#include <string>

#include "device/workspaces.hpp"

namespace fmha {

/// What a kernel's last call left in its workspaces, which a real caller would pass to the next whatever its shape.
struct EarlierCall {
  std::string problem_id;
  Workspaces::Leftovers leftovers;
};

/// By the kernel and the tuning that was asked of it. It lasts from one group to the next in a worker.
using CallHistory = std::map<std::string, EarlierCall>;

}  // namespace fmha
