#include "run/attention/device_tensors.hpp"

#include <fmt/core.h>

#include "core/dtype.hpp"

namespace fmha {
namespace {

bool is_stored_input(const TensorSpec& spec) {
  return spec.role == Role::kInput && spec.placement != Placement::kAlias;
}

}  // namespace

DeviceTensors::DeviceTensors(Device& device, const Problem& problem, uint64_t seed)
    : specs_(tensors_of(problem)), arranger_(problem, seed), outputs_(device), inputs_(device) {
  for (const TensorSpec& spec : specs_)
    if (spec.is_output()) outputs_.add(spec.name, spec.padded_bytes());
  for (const TensorSpec& spec : specs_)
    if (is_stored_input(spec)) inputs_.add(spec.name, spec.padded_bytes());
}

Bindings DeviceTensors::bindings() const {
  Bindings bindings = inputs_.bindings(outputs_.bindings());
  bind_aliases(bindings);
  return bindings;
}

void DeviceTensors::bind_aliases(Bindings& bindings) const {
  for (const TensorSpec& spec : specs_)
    if (spec.placement == Placement::kAlias) bindings[spec.name] = bindings.at(spec.alias);
}

void DeviceTensors::upload(const Checker& checker, Gaps gaps) {
  for (const TensorSpec& spec : specs_)
    if (is_stored_input(spec))
      inputs_.at(spec.name).upload(uploaded_[spec.name] = arranger_.arrange(spec, checker, gaps));
}

void DeviceTensors::upload_tables(const Checker& checker) {
  for (const TensorSpec& spec : specs_)
    if (is_stored_input(spec) && (spec.letters.empty() || spec.format.name == kInt32Format.name))
      inputs_.at(spec.name).upload(arranger_.arrange(spec, checker, Gaps::kZero));
}

std::optional<Finding> DeviceTensors::inspect_inputs() {
  for (const DeviceBuffer& input : inputs_)
    if (std::optional<Finding> finding = input.inspect_unchanged(uploaded_.at(input.name()))) return finding;
  return std::nullopt;
}

std::optional<Finding> DeviceTensors::inspect_repeat(Checker& checker) {
  for (const TensorSpec& spec : specs_) {
    if (!spec.is_output()) continue;
    const std::optional<int64_t> offset = outputs_.at(spec.name).first_difference(checker.output(spec.name));
    if (!offset) continue;
    const auto index = [&](char letter) {
      return *offset / spec.element_bytes() / spec.stride_of(letter) % spec.shape[spec.letters.find(letter)];
    };
    return Finding{.kind = "nondeterminism",
                   .message = fmt::format("two launches on the same inputs differ, first in {} at batch {}, head {}, "
                                          "row {}: look for a race",
                                          spec.title, index('b'), index('h'), index('s'))};
  }
  return std::nullopt;
}

void DeviceTensors::inspect_guards(std::vector<Finding>& findings) {
  outputs_.inspect_guards(findings);
  inputs_.inspect_guards(findings);
}

}  // namespace fmha
