#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in reading DeepSeek's packed caches, NVFP4 and MXFP8.

namespace fmha::faults {

inline bool has_block_scales(const Problem& problem) { return problem.has_block_scales() || problem.mxfp8; }
inline bool has_extra_cache(const Problem& problem) { return problem.has_extra_cache(); }
bool has_nibbles(const Problem& problem);

void block_scale_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void scale_row_misplaced(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void nibbles_swapped(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void extra_cache_misapplied(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);

}  // namespace fmha::faults
