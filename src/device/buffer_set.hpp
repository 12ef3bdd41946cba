#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "device/binding.hpp"
#include "device/buffer.hpp"

namespace fmha {

/// Named buffers on one device, in the order in which they were added.
class BufferSet {
 public:
  explicit BufferSet(Device& device) : device_(&device) {}

  /// The reference holds until the next call.
  DeviceBuffer& add(std::string name, int64_t bytes);
  DeviceBuffer& at(std::string_view name);

  auto begin() const { return buffers_.begin(); }
  auto end() const { return buffers_.end(); }

  /// `others`, and these buffers in place of any with their names.
  Bindings bindings(Bindings others = {}) const;

  void fill(std::byte value);
  /// Adds a finding for each buffer whose guard zones were written to.
  void inspect_guards(std::vector<Finding>& findings);

 private:
  Device* device_;
  std::vector<DeviceBuffer> buffers_;
  std::map<std::string, size_t, std::less<>> places_;
};

}  // namespace fmha
