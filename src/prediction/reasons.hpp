#pragma once

#include <vector>

#include "core/prediction.hpp"
#include "prediction/replay/replay.hpp"

/// Why a launch takes as long as it does.
namespace fmha::prediction {

/// Walks back from the warp that ends last. At each wait that another warp ended, it goes on in that warp. A share is
/// of the replay's length.
std::vector<LineWait> critical_waits(const Recording& recording, const Replay& replay);

std::vector<BankConflict> bank_conflicts(const Recording& recording, const Replay& replay);

/// Of the first CTA.
Timeline timeline_of(const Recording& recording, const Replay& replay, double clock_mhz);

}  // namespace fmha::prediction
