#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include "device/device.hpp"

namespace fmha {

/// Where each named buffer lies on a device.
using Bindings = std::map<std::string, DeviceAddress, std::less<>>;

/// The bytes of a launch's arguments, with addresses and tensor maps filled in.
std::vector<std::vector<std::byte>> bind_arguments(const Launch& launch, const Bindings& buffers, Device& device);

}  // namespace fmha
