#pragma once

#include "candidates/manifest/manifest.hpp"
#include "candidates/prepared.hpp"

namespace fmha {

/// Compiles and loads a manifest's launches. Each call that is bound gets its own copy of the stored values.
PreparedKernel prepare_manifest(const Manifest& manifest, Device& device);

}  // namespace fmha
