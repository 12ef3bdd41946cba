#pragma once

#include <string>
#include <vector>

#include "config/json_node.hpp"
#include "plan/plan.hpp"

namespace fmha {

/// One entry of a manifest's "args": a number, a buffer, a tensor map, or a struct of these laid out as in C.
Argument read_argument(const JsonNode& node, const std::vector<std::string>& buffers);

}  // namespace fmha
