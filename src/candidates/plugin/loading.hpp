#pragma once

#include <string>

#include "core/shared_library.hpp"

namespace fmha {

namespace sim {
class SimulatedDevice;
}

/// This very file, with all its symbols resolved. `visibility` is RTLD_LOCAL or RTLD_GLOBAL. Throws Error with the
/// loader's message.
SharedLibrary load_library(const std::string& path, int visibility);

/// Loads the stand-in for NVIDIA's libraries, which those that are loaded later get in their place, and sends its
/// launches to this simulator. Throws Refusal if NVIDIA's are already loaded.
void stand_in_for_cuda(sim::SimulatedDevice& simulator);

/// The same with the default simulator, for code that is loaded only to be asked about itself.
void stand_in_for_cuda();

}  // namespace fmha
