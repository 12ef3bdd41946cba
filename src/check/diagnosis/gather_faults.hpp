#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in finding a row's keys: through a page table, or in a list.

namespace fmha::faults {

inline bool is_paged(const Problem& problem) { return problem.is_paged(); }
inline bool has_topk(const Problem& problem) { return problem.has_topk(); }

void wrong_page(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void gap_as_key(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void wrong_indices(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void indices_misapplied(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);

}  // namespace fmha::faults
