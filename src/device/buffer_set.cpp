#include "device/buffer_set.hpp"

#include <fmt/core.h>

#include <stdexcept>

namespace fmha {

DeviceBuffer& BufferSet::add(std::string name, int64_t bytes) {
  DeviceBuffer& buffer = buffers_.emplace_back(*device_, std::move(name), bytes);
  places_[buffer.name()] = buffers_.size() - 1;
  return buffer;
}

DeviceBuffer& BufferSet::at(std::string_view name) {
  const auto found = places_.find(name);
  if (found == places_.end()) throw std::logic_error(fmt::format("there is no buffer '{}'", name));
  return buffers_[found->second];
}

Bindings BufferSet::bindings(Bindings others) const {
  for (const DeviceBuffer& buffer : buffers_) others[buffer.name()] = buffer.address();
  return others;
}

void BufferSet::fill(std::byte value) {
  for (DeviceBuffer& buffer : buffers_) buffer.fill(value);
}

void BufferSet::inspect_guards(std::vector<Finding>& findings) {
  for (DeviceBuffer& buffer : buffers_)
    if (std::optional<Finding> finding = buffer.inspect_guards()) findings.push_back(std::move(*finding));
}

}  // namespace fmha
