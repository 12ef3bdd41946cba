#pragma once

#include "abi/types.hpp"

// CUDA's own min and max are not constexpr, and do not exist on the host. No header of ptx/ includes this one, so these
// names cannot collide with those of a kernel that uses only the wrappers.

namespace fmha::abi {

constexpr int min(int a, int b) { return least(a, b); }
constexpr int max(int a, int b) { return greatest(a, b); }
constexpr int ceil_div(int value, int divisor) { return divide_up(value, divisor); }

}  // namespace fmha::abi
