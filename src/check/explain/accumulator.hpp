#pragma once

#include "check/explain/weights.hpp"

/// Between two steps of P V, a row of O must be multiplied by the factor by which P's maximum has moved.
namespace fmha::explaining {

/// Whether this line of C is a multiple of what an earlier step left for its query.
bool continues_sum(Ledger& ledger, const ValueStep& step, int line);

/// Checks a line of C, whose P has this offset, and notes the line of D.
void follow_sum(Ledger& ledger, const ValueStep& step, int line, Range offset, bool is_weak);

/// The factor that turns `from` into `to`, if one does to within this share of `to`'s largest value.
std::optional<double> factor_between(std::span<const float> from, std::span<const float> to, double tolerance);

}  // namespace fmha::explaining
