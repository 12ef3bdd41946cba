#pragma once

#include <functional>
#include <optional>

#include "core/error.hpp"
#include "prediction/parameters.hpp"
#include "prediction/recording.hpp"
#include "sim/launch/recorder.hpp"
#include "sim/timing/timed_code.hpp"

namespace fmha::sim {

class TooLongToSample : public Error {
 public:
  using Error::Error;
};

using GridRunner = std::function<void(const Grid&, LaunchLog&)>;

/// Where a card would run all the clusters of this launch.
prediction::Placement placement_of(const Grid& grid, const TimedCode& code, const prediction::Parameters& parameters);

/// Records as many of the launch's clusters as a few seconds allow, with no hazards checked and no MMA computed. If a
/// fault or a hang prevents that, `log` says so.
std::optional<prediction::Recording> record_sample(const Grid& grid, TimedCode& code,
                                                   const prediction::Placement& whole, const GridRunner& run,
                                                   LaunchLog& log);

}  // namespace fmha::sim
