#pragma once

#include <string_view>

#include "check/explain/weights.hpp"

/// Describes a P that does not go with its V. That may be the fault of P, of V or of S.
namespace fmha::explaining {

/// Completes a suspicion. `line` of P does not fit from `place` on.
void describe_weights(Ledger& ledger, const ValueStep& step, int line, int place, Suspicion& suspicion);

/// `what` completes "The A operand at mine.py:188 should be P, and".
void blame_weights(const ValueStep& step, int line, int place, std::string_view what, Suspicion& suspicion);

}  // namespace fmha::explaining
