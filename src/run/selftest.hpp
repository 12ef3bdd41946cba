#pragma once

#include <memory>
#include <string>

#include "device/device.hpp"
#include "worker/runner.hpp"

namespace fmha {

/// Runs the conformance suite that each case's id names. A card is compared with the simulator, and the simulator
/// with what a card once gave. `record_folder`, unless empty, gets each suite's recording and its whole outputs.
GroupRunner selftest_runner(std::shared_ptr<Device> device, const std::string& record_folder);

}  // namespace fmha
