#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "device/plan.hpp"
#include "problem/operation.hpp"

namespace fmha {

/// The order in memory of a tensor's dimensions, outermost first, such as "bhsd", by the tensor's name.
using Layouts = std::map<std::string, std::string, std::less<>>;

/// The problem's tensors, with the strides that these layouts ask for. A transposed V and a packed cache stay so.
std::vector<TensorSpec> tensors_in_layouts(const Problem& problem, const Layouts& layouts);

}  // namespace fmha
