#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "core/timing.hpp"

namespace fmha {

/// How the note begins on a result that should have had a prediction.
inline constexpr const char* kNoPrediction = "no prediction: ";

/// The way of timing that a prediction is for.
struct PredictionOptions {
  CacheMode cache = CacheMode::kCold;
  Duty duty = Duty::kBurst;
  bool samples = false;  ///< run only some CTAs, and no MMA's arithmetic, so that the outputs mean nothing
};

/// What a line of the source adds to the critical path.
struct LineWait {
  std::string file;
  int line = 0;
  std::string cause;  ///< what it waits for: "tensor", "memory", "barrier", ...
  double share = 0;   ///< of the predicted time

  bool operator==(const LineWait&) const = default;
};

struct BankConflict {
  std::string file;
  int line = 0;
  double ways = 0;   ///< the wavefronts that it takes, over the fewest that its bytes need
  double share = 0;  ///< of the predicted time, for which the further ones keep shared memory busy

  bool operator==(const BankConflict&) const = default;
};

/// A unit or a warp over the life of one CTA.
struct Track {
  std::string name;
  std::string busy;  ///< a digit for each equal span of time, from 0 (idle or waiting) to 9

  bool operator==(const Track&) const = default;
};

struct Timeline {
  double time_us = 0;
  std::vector<Track> tracks;

  bool operator==(const Timeline&) const = default;
};

/// The time of one call, by the timing model. It is no measurement.
struct Prediction {
  double time_us = 0;
  int clock_mhz = 0;
  std::string bound;                   ///< a key of `busy`, or "latency" or "launch"
  std::map<std::string, double> busy;  ///< each unit's share of the time, over the whole card
  std::string model;                   ///< "h100-1"
  std::string accuracy;                ///< what is known of this model's error
  CacheMode cache = CacheMode::kCold;
  Duty duty = Duty::kBurst;
  bool sampled = false;  ///< from some of the CTAs
  std::vector<LineWait> waits;
  std::vector<BankConflict> bank_conflicts;
  Timeline timeline;

  bool operator==(const Prediction&) const = default;
};

}  // namespace fmha
