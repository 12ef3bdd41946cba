#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>

#include "device/device.hpp"

namespace fmha {

/// Device memory between two guard zones of NaN, which show a stray write and make a stray read give NaN.
/// The simulator gets none: it stops at the first byte outside a buffer, and names the line.
class DeviceBuffer {
 public:
  DeviceBuffer(Device& device, std::string name, int64_t bytes);
  DeviceBuffer(DeviceBuffer&& other) noexcept;
  DeviceBuffer(const DeviceBuffer&) = delete;
  DeviceBuffer& operator=(const DeviceBuffer&) = delete;
  ~DeviceBuffer();

  const std::string& name() const { return name_; }
  DeviceAddress address() const { return allocation_ + guard_bytes_; }
  int64_t bytes() const { return bytes_; }

  void fill(std::byte value) { device_->fill(address(), value, bytes_); }
  void upload(std::span<const std::byte> from) { device_->upload(address(), from); }
  void download(std::span<std::byte> to) const { device_->download(to, address()); }
  /// The offset of the first byte that is not as `expected` has it.
  std::optional<int64_t> first_difference(std::span<const std::byte> expected) const;

  /// The finding for an input that is no longer as it was uploaded.
  std::optional<Finding> inspect_unchanged(std::span<const std::byte> uploaded) const;
  /// If a guard zone was written to, mends it and says where.
  std::optional<Finding> inspect_guards();

 private:
  void poison_guards();

  Device* device_;
  std::string name_;
  int64_t bytes_;
  int64_t guard_bytes_;
  DeviceAddress allocation_;
};

}  // namespace fmha
