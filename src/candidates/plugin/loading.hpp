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

/// Loads the stand-in for NVIDIA's runtime, which libraries that are loaded later get in its place.
SharedLibrary load_stand_in();
bool is_stand_in_loaded();

/// Sends those libraries' CUDA calls to this simulator. Throws Refusal if NVIDIA's runtime is already loaded.
void stand_in_for_cuda(sim::SimulatedDevice& simulator);

}  // namespace fmha
