#pragma once

#include "families/work_list.hpp"
#include "plan/plan.hpp"

namespace fmha {

/// Ends a plan with a launch that runs a schedule, and with the merge of its parts if it has any.
/// The launch's first argument has an abi::WorkList at `offset_bytes`.
void add_scheduled_launch(Plan& plan, const Problem& problem, const WorkSchedule& schedule, Launch launch,
                          size_t offset_bytes);

}  // namespace fmha
