#pragma once

#include <vector>

#include "device/binding.hpp"
#include "run/job/device_buffer.hpp"

namespace fmha {

/// A candidate's own buffers on a device.
class Workspaces {
 public:
  Workspaces(Device& device, std::vector<Workspace> descriptions);

  /// `tensors`, and these buffers too.
  Bindings added_to(Bindings tensors) const;
  /// Gives each buffer the contents that a first call finds: NaN, zero or a table.
  void reset();
  /// Reports stray writes, and buffers that were not left as the next call needs them.
  void inspect(std::vector<Finding>& findings);

 private:
  std::vector<Workspace> descriptions_;
  std::vector<DeviceBuffer> buffers_;
};

}  // namespace fmha
