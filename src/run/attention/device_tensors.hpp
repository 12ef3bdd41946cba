#pragma once

#include <optional>
#include <vector>

#include "check/checker.hpp"
#include "device/buffer_set.hpp"
#include "run/attention/input_arranger.hpp"

namespace fmha {

/// A problem's inputs and outputs on a device, as the operation's table has them.
class DeviceTensors {
 public:
  DeviceTensors(Device& device, const Problem& problem, uint64_t seed);

  Bindings bindings() const;
  /// Points the names that have no buffer of their own at the one that they share.
  void bind_aliases(Bindings& bindings) const;

  const BufferSet& inputs() const { return inputs_; }
  const BufferSet& outputs() const { return outputs_; }

  /// The checker's inputs must stay as they are for as long as `inspect_inputs` may be called.
  void upload(const Checker& checker, Gaps gaps);
  /// Only the inputs that steer a kernel: lengths, pages, indices and scales.
  void upload_tables(const Checker& checker);
  void poison_outputs() { outputs_.fill(kPoison); }

  /// These say what a kernel did wrong, if anything.
  std::optional<Finding> inspect_inputs();
  /// The checker has the outputs of an earlier launch.
  std::optional<Finding> inspect_repeat(Checker& checker);
  void inspect_guards(std::vector<Finding>& findings);

 private:
  std::vector<TensorSpec> specs_;
  InputArranger arranger_;
  BufferSet outputs_;
  BufferSet inputs_;
  std::map<std::string, std::span<const std::byte>> uploaded_;
};

}  // namespace fmha
