#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "candidates/declarations.hpp"
#include "check/attention_file.hpp"
#include "core/timing.hpp"
#include "device/device.hpp"

namespace fmha {

enum class TimedData : uint8_t {
  kGauss,   ///< N(0,1), with a new Q for each call
  kInputs,  ///< the loaded file
  kFixed,   ///< N(0,1), the same for every call
};
inline const std::vector<std::string> kTimedDataNames{"gauss", "inputs", "fixed"};

/// How cases are checked and timed.
struct RunOptions {
  std::vector<std::string> inputs;  ///< pattern names; the default set if empty
  uint64_t seed = 1;
  double min_cosine = 0.999;
  Declarations declares;                  ///< beyond what each candidate declares
  std::string load_path;                  ///< a tensor file, in place of the patterns
  FileLayout layout = FileLayout::kBshd;  ///< of that file
  std::string dump_path;                  ///< where to write inputs and outputs
  std::string inspect_dump_path;          ///< where to write what --inspect records
  bool dump_per_result = false;           ///< each dump's name gains the result's id
  uint64_t schedule_seed = 0;             ///< the simulator's first schedule
  int64_t schedules = 1;                  ///< the first inputs run under this many; every launch takes the next seed
  std::vector<AllowRule> allowed;
  bool hazards_are_given = false;  ///< --hazards holds for every kernel, whatever it says of itself
  bool screening = false;      ///< on a GPU: time roughly and check nothing, so that the results only rank the cases
  bool profile = false;        ///< launch once for each input, inside an NVTX range
  bool explain = false;        ///< on a simulator: find the first stage that is wrong
  bool predicts_only = false;  ///< on a simulator: check nothing, and run a sample of the CTAs
  TimedData timed_data = TimedData::kGauss;
  std::optional<TimingOptions> timing;  ///< absent: check only

  /// Only with `timing`.
  PredictionOptions prediction(bool samples) const { return {timing.value().cache, timing.value().duty, samples}; }
  int64_t schedules_on(const DeviceSpec& device) const {
    return device.capabilities().has_seeded_schedules && !predicts_only ? schedules : 1;
  }
};

}  // namespace fmha
