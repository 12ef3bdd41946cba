#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "core/timing.hpp"
#include "device/device.hpp"
#include "problem/problem.hpp"
#include "results/record.hpp"

namespace fmha {

/// A candidate and the tuning that was asked of it.
struct Entrant {
  std::string kernel;  ///< a family's name or "cudnn"; "auto" and globs are resolved by now
  Tuning tuning;
  std::string result_id;  ///< for its result, and the name of its dump when there are several
};

/// One problem and all that runs on it. The entrants share inputs and a reference, and are timed in turn.
struct Job {
  Problem problem;
  std::vector<Entrant> entrants;
};

/// What a kernel says of itself. It is held to this, and to no more.
struct Declarations {
  bool deterministic = true;     ///< two launches agree bit for bit
  bool bears_unseen_nan = true;  ///< keys that no query sees may hold NaN
  bool prescales_q = false;      ///< it rounds Q scale log2(e) to the input type
};

struct RunOptions {
  std::vector<std::string> inputs;  ///< pattern names; the default set if empty
  uint64_t seed = 1;
  double min_cosine = 0.999;
  Declarations declares;           ///< for the built-in families, whose source may be an edited copy
  std::string load_path;           ///< a tensor file, in place of the patterns
  std::string dump_path;           ///< where to write inputs and outputs
  bool dump_per_result = false;    ///< the dump's name gains the result's id
  uint64_t schedule_seed = 0;      ///< the simulator's first schedule
  int64_t schedules = 1;           ///< the first inputs run under this many; every launch takes the next seed
  bool hazards_are_given = false;  ///< --hazards holds for every kernel, whatever it says of itself
  bool screening = false;  ///< on a GPU: time roughly and check nothing, so that the results only rank the entrants
  bool profile = false;    ///< launch once for each input, inside an NVTX range
  std::optional<TimingOptions> timing;  ///< absent: check only
};

/// How a running job keeps the worker informed.
struct JobEvents {
  /// This entrant is about to use the device: a hang or a crash is now its fault, and the deadline starts again.
  /// With no index the job is doing host work, for which no deadline holds.
  std::function<void(std::optional<size_t> entrant)> running;
  /// Once for each entrant. The sweep fills in `repro`.
  std::function<void(size_t entrant, Result)> finished;
};

/// Checks each entrant, then times those that passed. Returns false, maybe with entrants unfinished, when a fault has
/// spoiled the device for this process.
bool run_job(const Job& job, const RunOptions& options, Device& device, const JobEvents& events);

}  // namespace fmha
