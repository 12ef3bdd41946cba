#pragma once

#include "check/explain/ledger.hpp"

/// Describes operands that should be Q, K or V, and are not.
namespace fmha::explaining {

enum class Role : uint8_t { kQ, kK, kV };

/// The lines that should be rows of that tensor: a sum runs along a row of Q or K, but across the rows of V.
inline Lines lines_as(Role role, const Operand& operand) {
  return role == Role::kV ? operand.rows().transposed() : operand.rows();
}

/// How many runs of that tensor the operand has, whichever way they lie, and whichever 16-bit type they are read as.
int runs_of(Ledger& ledger, Role role, const Operand& operand);

/// Completes a suspicion. `line` is one that does not fit.
void describe_misread(Ledger& ledger, Role role, const Operand& operand, int line, Suspicion& suspicion);

/// The operand's 16-bit values, with their bits read as the other such type. Empty for any other width.
FloatMatrix as_other_type(const Operand& operand);

}  // namespace fmha::explaining
