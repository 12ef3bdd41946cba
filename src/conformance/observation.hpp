#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "conformance/suite.hpp"
#include "core/embedded.hpp"
#include "device/device.hpp"

namespace fmha {

/// What cards gave, as `to_recording` wrote it: "tma.txt", ...
const EmbeddedFiles& embedded_recordings();

namespace conformance {

struct Observation {
  Output output;
  std::vector<std::byte> bytes;
};

/// Runs one experiment and, if it completes, adds its outputs to `observations`.
Outcome observe(const Experiment& experiment, Device& device, std::vector<Observation>& observations);

/// A line for each output: its name, and then a digest of its bytes or, if it has a tolerance, the values compared.
std::string to_recording(const std::vector<Observation>& observations, std::string_view card);

/// A line for each output that does not agree with the recording.
std::vector<std::string> differences(const std::vector<Observation>& observations, std::string_view recording);
/// The same between a card and the simulator, with the first word that differs.
std::vector<std::string> differences(const std::vector<Observation>& card, const std::vector<Observation>& simulator);

}  // namespace conformance
}  // namespace fmha
