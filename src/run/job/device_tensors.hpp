#pragma once

#include <optional>
#include <span>
#include <vector>

#include "check/tensors.hpp"
#include "plan/binding.hpp"
#include "problem/layout.hpp"
#include "run/job/device_buffer.hpp"

namespace fmha {

/// A problem's Q, K, V, O and LSE on a device, in the layouts that candidates are given.
class DeviceTensors {
 public:
  DeviceTensors(Device& device, const Problem& problem);

  Bindings bindings() const;
  std::span<const DeviceBuffer> inputs() const { return std::span(buffers_).first(kO); }
  std::span<const DeviceBuffer> outputs() const { return std::span(buffers_).subspan(kO); }

  /// Padding becomes NaN. `inputs` must stay as it is for as long as `inspect_inputs` may be called.
  void upload(const Inputs& inputs);
  void poison_outputs();
  void download(Outputs& outputs) const;

  /// These say what a kernel did wrong, if anything.
  std::optional<Finding> inspect_inputs() const;
  std::optional<Finding> inspect_repeat(const Outputs& earlier) const;
  void inspect_guards(std::vector<Finding>& findings);

 private:
  enum Slot : uint8_t { kQ, kK, kV, kO, kLse };

  std::span<const std::byte> transposed(const Tensor& v);

  Problem problem_;
  DeviceLayout layout_;
  std::vector<DeviceBuffer> buffers_;
  std::vector<std::span<const std::byte>> uploaded_;
  HostBuffer transposed_v_;
};

}  // namespace fmha
