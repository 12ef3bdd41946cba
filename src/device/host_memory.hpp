#pragma once

#include "device/device.hpp"

namespace fmha {

/// The host's own memory, as a device that launches nothing. Its addresses are pointers.
Device& host_memory();

}  // namespace fmha
