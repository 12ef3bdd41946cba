#pragma once

#include <optional>
#include <span>
#include <vector>

#include "check/tensors.hpp"
#include "device/binding.hpp"
#include "run/job/device_buffer.hpp"
#include "run/job/device_inputs.hpp"

namespace fmha {

/// A problem's inputs and outputs on a device, in the layouts that candidates are given.
class DeviceTensors {
 public:
  DeviceTensors(Device& device, const Problem& problem, uint64_t seed);

  Bindings bindings() const;
  /// Points the names that have no buffer of their own at the one that they share.
  void bind_aliases(Bindings& bindings) const;
  std::span<const DeviceBuffer> inputs() const { return std::span(buffers_).subspan(kFirstInput); }
  std::span<const DeviceBuffer> outputs() const { return std::span(buffers_).first(kFirstInput); }

  /// `inputs` must stay as it is for as long as `inspect_inputs` may be called.
  void upload(const Inputs& inputs, Gaps gaps);
  void poison_outputs();
  void download(Outputs& outputs) const;

  /// These say what a kernel did wrong, if anything.
  std::optional<Finding> inspect_inputs();
  std::optional<Finding> inspect_repeat(const Outputs& earlier) const;
  std::optional<Finding> inspect_padding(const Outputs& outputs) const;
  void inspect_guards(std::vector<Finding>& findings);

 private:
  enum Slot : uint8_t { kO, kLse, kFirstInput };

  DeviceBuffer& buffer_named(std::string_view name);

  Problem problem_;
  InputArranger arranger_;
  std::vector<DeviceBuffer> buffers_;
  std::vector<InputImage> uploaded_;
};

}  // namespace fmha
