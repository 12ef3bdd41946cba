#pragma once

#include <optional>
#include <string>
#include <vector>

#include "config/expand.hpp"
#include "run/options.hpp"
#include "sweep/session.hpp"

namespace fmha {

struct TuneRequest {
  std::vector<Product> products;
  std::optional<Setting> axes;  ///< the tuning axes to search along, if they were named
  int64_t rounds = 3;
  RunOptions run;
  SessionOptions session;
  std::string table_path;      ///< to write, or to add to; may be empty
  bool by_prediction = false;  ///< on a simulator, in place of the instructions
  bool is_dry_run = false;
};

enum class TuneOutcome : uint8_t { kDone, kSomeFailed, kInterrupted };

/// Searches with brief timings, then checks and times the finalists in full. Prints how each problem went.
TuneOutcome tune(const TuneRequest& request);

}  // namespace fmha
