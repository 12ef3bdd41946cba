#pragma once

#include "core/unsupported.hpp"
#include "families/work_list.hpp"
#include "plan/device.hpp"
#include "plan/plan.hpp"

namespace fmha {

/// For a kernel whose blocks take `side` rows through `side` keys at a time. It reads the axes `sms` and `splits`.
/// The costs are those of sm90-latent on an H100.
WorkRules latent_rules(const Problem& problem, int side, int cluster, const Tuning& requested,
                       const DeviceSpec& device);

/// Why the parts that were asked for cannot be had. Dealing them out would already fill the host's memory.
std::optional<Unsupported> check_splits(const Problem& problem, const WorkRules& rules);

/// Ends a plan with a launch that runs a schedule, and with the merge of its parts if it has any.
/// The launch's first argument has an abi::WorkList at `offset_bytes`.
void add_scheduled_launch(Plan& plan, const Problem& problem, const WorkSchedule& schedule, Launch launch,
                          size_t offset_bytes);

}  // namespace fmha
