#pragma once

#include <memory>
#include <string>

#include "candidates/manifest/manifest.hpp"
#include "device/device.hpp"
#include "run/options.hpp"
#include "worker/runner.hpp"

namespace fmha {

/// Runs a plan that need not be attention, once for each schedule. With no reference to compare with, it passes if it
/// completes with no error. Each tensor of `options.load_path` is a buffer; the dump has them all as the first run
/// left them, or the run that failed.
GroupRunner launch_runner(std::shared_ptr<Device> device, const Manifest& manifest, const RunOptions& options);

}  // namespace fmha
