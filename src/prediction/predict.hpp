#pragma once

#include <functional>
#include <span>

#include "core/prediction.hpp"
#include "prediction/replay/replay.hpp"

namespace fmha::prediction {

/// A launch's replay, and where it lies in the call.
struct PlacedReplay {
  const Recording& recording;
  const Replay& replay;
  double start_us;
  double clock_mhz;
};

/// The time of one call in a series, as the timer would measure it. `launches` must not be empty. `watch`, if it is
/// given, sees each replay with all its asynchronous work.
Prediction predict(std::span<const Recording> launches, const CardModel& model, int64_t l2_bytes,
                   const PredictionOptions& options, const std::function<void(const PlacedReplay&)>& watch = {});

}  // namespace fmha::prediction
