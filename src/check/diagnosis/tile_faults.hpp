#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in the walk over tiles of keys.

namespace fmha::faults {

void no_rescale(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void no_rescale_of_sum(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void not_normalised(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void accumulator_overwritten(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void tile_dropped(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void stale_k(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void stale_v(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void equal_split_weights(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);

}  // namespace fmha::faults
