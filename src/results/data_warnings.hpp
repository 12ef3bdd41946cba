#pragma once

#include <vector>

#include "results/record.hpp"

/// `layout-mismatch`, `type-mismatch`, `unread` and `non-finite` break no rule, so the simulator gives them as
/// warnings. Where the result is wrong too they become errors, unless a rule allows them.
namespace fmha {

/// By the result's check, which also tells whether a NaN has reached the output, or only a workspace.
void settle_by_check(Result& result, const std::vector<AllowRule>& allowed);

/// With no reference, a result is wrong if its program has failed, or if a kernel has both misread its data and stored
/// a NaN or an infinity. That alone may be meant, so it stays a warning.
void settle_without_reference(Result& result, bool has_program_failed, const std::vector<AllowRule>& allowed);

}  // namespace fmha
