#pragma once

#include "check/explain/ledger.hpp"

namespace fmha::explaining {

/// Tells what each MMA of the ledger's recording does, and enters it.
void follow_mmas(Ledger& ledger);

}  // namespace fmha::explaining
