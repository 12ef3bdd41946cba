#pragma once

#include <string>
#include <vector>

#include "device/plan.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// The flags that give this one problem, less those at their default.
std::vector<std::string> flags_for(const Problem& problem);
std::vector<std::string> flags_for(const Tuning& tuning);

}  // namespace fmha
