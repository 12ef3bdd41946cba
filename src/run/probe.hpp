#pragma once

#include <memory>

#include "device/compile/compiler.hpp"
#include "run/batch.hpp"
#include "run/job.hpp"

namespace fmha {

/// Runs the probe that each batch's result is named for. `sources` must outlive it.
BatchRunner probe_runner(std::shared_ptr<Device> device, const RunOptions& options, const SourceFiles& sources);

}  // namespace fmha
