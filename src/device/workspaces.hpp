#pragma once

#include <map>
#include <string>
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

  /// What calls left in the buffers that start at zero, by name. One that is all zeros again is left out.
  using Leftovers = std::map<std::string, std::vector<std::byte>>;
  Leftovers leftovers();
  /// Into the buffers of the same name and size. False if there is none.
  bool restore(const Leftovers& leftovers);

  void inspect_guards(std::vector<Finding>& findings) { buffers_.inspect_guards(findings); }
  /// Reports stray writes, and changes to tables.
  void inspect(std::vector<Finding>& findings);

 private:
  std::vector<Workspace> descriptions_;
  BufferSet buffers_;
};

}  // namespace fmha
