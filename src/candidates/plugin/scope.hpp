#pragma once

#include <map>
#include <string>
#include <vector>

#include "candidates/plugin/layouts.hpp"
#include "config/json_node.hpp"
#include "device/device.hpp"
#include "expression/expression.hpp"

namespace fmha {

/// Enough to tell one problem from every other.
std::map<std::string, Value> fields_of(const Problem& problem);

/// The names that a plug-in's expressions may use on one problem.
class Scope {
 public:
  /// Starts with the fields of the problem, its tensors and the device.
  Scope(const Problem& problem, const std::vector<TensorSpec>& tensors, const DeviceSpec& device);

  /// Names an expression, which is evaluated when first needed. It hides a built-in name. Throws InputError.
  void define(const std::string& name, const JsonNode& expression);

  /// These throw InputError, naming the key.
  Value value_of(const JsonNode& expression);
  int64_t integer(const JsonNode& expression);
  bool holds(const JsonNode& expression);

 private:
  Value look_up(const std::string& name);

  std::map<std::string, Value> values_;
  std::map<std::string, JsonNode> definitions_;
  std::vector<std::string> being_evaluated_;
};

}  // namespace fmha
