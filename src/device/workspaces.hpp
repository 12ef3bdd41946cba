#pragma once

#include <vector>

#include "device/buffer_set.hpp"

namespace fmha {

/// A plan's own buffers on a device.
class Workspaces {
 public:
  Workspaces(Device& device, std::vector<Workspace> descriptions);

  /// `tensors`, and these buffers too.
  Bindings added_to(Bindings tensors) const { return buffers_.bindings(std::move(tensors)); }

  /// Gives each buffer the contents that a first call finds: NaN, zero or a table.
  void reset();

  void inspect_guards(std::vector<Finding>& findings) { buffers_.inspect_guards(findings); }
  /// Reports stray writes, and buffers that were not left as the next call needs them.
  void inspect(std::vector<Finding>& findings);

 private:
  std::vector<Workspace> descriptions_;
  BufferSet buffers_;
};

}  // namespace fmha
