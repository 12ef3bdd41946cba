#pragma once

#include <memory>

#include "device/compile/compiler.hpp"
#include "run/attention/group.hpp"
#include "run/options.hpp"
#include "worker/runner.hpp"

namespace fmha {

/// Runs the probe that each group's case is named for. `sources` must outlive it.
GroupRunner probe_runner(std::shared_ptr<Device> device, const RunOptions& options, const SourceFiles& sources);

}  // namespace fmha
