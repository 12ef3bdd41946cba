#pragma once

#include "check/explain/ledger.hpp"

namespace fmha::explaining {

/// Follows an MMA that has V in one operand: finds whose P the other is, and checks it and the accumulator.
void follow_values(Ledger& ledger, const Mma& mma, const Operand& v_operand, const Match& v);

}  // namespace fmha::explaining
