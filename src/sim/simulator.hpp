#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "device/device.hpp"

namespace fmha {
namespace sim {
class Watcher;
}  // namespace sim

void print_to_standard_error(std::string_view text);

/// How far one launch has come. Persistent CTAs all end together, so for them only the FLOPs tell.
struct SimProgress {
  uint64_t ctas = 0;
  uint64_t finished_ctas = 0;
  int64_t mma_flops = 0;
};

struct SimOptions {
  int arch = 90;
  /// Draws the order in which warps run and asynchronous work completes. `Device::set_schedule` changes it.
  uint64_t schedule_seed = 0;
  /// Where `finish` writes a Perfetto trace of the launches since the last one; empty for none.
  std::string trace_path;
  /// A CTA or cluster that takes this many steps without making progress is a `hang`. See `StepCounter`.
  int64_t step_limit = 100'000'000;
  /// Whether to look for races, missing fences, and uninitialized or unread data. The other findings cost little.
  bool check_hazards = true;
  /// Whether a launch that stores a NaN or an infinity is replayed, to find the instruction that made it.
  bool traces_non_finite = true;
  /// Whether every wait and fence that the PTX ISA asks for must be there, also those that compilers leave out.
  bool strict = false;
  /// Findings that a launch goes on from, and that these name, are warnings.
  std::vector<AllowRule> allowed;
  std::optional<InspectRequest> inspect;
  /// Takes what kernels `printf`, CTA by CTA.
  std::function<void(std::string_view)> print = print_to_standard_error;
  /// Called a few times a second during a launch, and at its end, from any of its threads but never from two at once.
  std::function<void(const SimProgress&)> progress;
  /// A file that `calibrate` wrote, in place of the built-in timing model; empty for none.
  std::string calibration_path;
  /// Only samples will run, so large buffers start as zeros that take no memory until they are written.
  bool is_for_samples = false;
  /// All usable cores by default. No result depends on it.
  std::optional<int> threads;
  /// Each adds an observer to every cluster.
  std::vector<sim::Watcher*> watchers;
};

/// Throws InputError for an architecture that is not modelled.
DeviceSpec simulator_spec(int arch);

/// Throws InputError if the file of `calibration_path` is no calibration for this architecture.
bool has_timing_model(const SimOptions& options);

/// What to tell a user who needs one.
std::string no_timing_model(const DeviceSpec& device);

/// A device that executes PTX on the CPU. A launch runs inside `enqueue`, on all cores; no thread outlives it.
std::unique_ptr<Device> make_simulator(const SimOptions& options);

}  // namespace fmha
