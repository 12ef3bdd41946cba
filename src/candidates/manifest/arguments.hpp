#pragma once

#include <string>
#include <vector>

#include "config/json_node.hpp"
#include "device/plan.hpp"

namespace fmha {

/// A value that lies in global memory, in a buffer of its own, and that kernels only read.
struct StoredValue {
  std::string buffer;
  Argument value;  ///< it may point to those stored before it
};

/// In the order of TensorMapShape::Element.
std::vector<std::string> tensor_map_dtypes();
/// In the order of TensorMapShape::Swizzle.
std::vector<std::string> tensor_map_swizzles();

/// One entry of a manifest's "args": a number, a buffer, a tensor map, a struct of these laid out as in C, or the
/// address of any of them, which is then added to `stored`.
Argument read_argument(const JsonNode& node, const std::vector<std::string>& buffers, std::vector<StoredValue>& stored);

}  // namespace fmha
