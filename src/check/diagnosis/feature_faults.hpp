#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in windows, the softcap, sinks and ragged batches.

namespace fmha::faults {

inline bool has_window(const Problem& problem) { return problem.window.has_value(); }
inline bool has_softcap(const Problem& problem) { return problem.softcap.has_value(); }
inline bool has_sinks(const Problem& problem) { return problem.sinks; }
inline bool is_ragged(const Problem& problem) { return problem.is_ragged(); }

void window_off_by_one(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void window_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void softcap_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void sink_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void length_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);

}  // namespace fmha::faults
