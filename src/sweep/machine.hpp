#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "device/device.hpp"
#include "results/report.hpp"
#include "sim/simulator.hpp"

namespace fmha {

/// What --device names.
struct DeviceChoice {
  enum class Kind : uint8_t { kAuto, kGpu, kAllGpus, kSimulator };

  Kind kind = Kind::kAuto;
  int number = 0;  ///< a GPU's index, or a simulator's architecture

  /// Throws InputError, naming `origin`.
  static DeviceChoice parse(std::string_view name, std::string_view origin = "--device");
};

/// Oldest first.
std::vector<DeviceSpec> simulators();

/// The CPU, the system and the time. It starts no driver.
Environment host_environment();

/// Starts the driver, so it is for a worker. Loading cuDNN takes time, so that is left until it is wanted.
Survey survey_machine(bool wants_cudnn);

/// Throws EnvironmentError if the machine lacks the device: one that was asked for is never replaced by another.
std::vector<DeviceSpec> choose_devices(const DeviceChoice& choice, const Survey& survey);

/// For a worker. `id` is a DeviceSpec's, and decides a simulator's architecture.
std::unique_ptr<Device> open_device(const std::string& id, SimOptions options);

/// The lesser of the physical memory and this process's cgroup limit.
int64_t host_memory_bytes();

}  // namespace fmha
