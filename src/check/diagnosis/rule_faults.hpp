#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in masks by expression or tensor, in changed logits, and in ALiBi.

namespace fmha::faults {

inline bool has_pair_mask(const Problem& problem) { return problem.has_pair_mask(); }
inline bool has_score_expr(const Problem& problem) { return !problem.score_expr.empty(); }
inline bool has_alibi(const Problem& problem) { return problem.alibi; }

void pair_mask_misapplied(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void score_misapplied(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void alibi_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);

}  // namespace fmha::faults
