#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in windows, chunks, the softcap, sinks, ragged batches, fp8 scales and shared KV.

namespace fmha::faults {

inline bool has_window(const Problem& problem) { return problem.window || problem.has_band(); }
inline bool has_chunks(const Problem& problem) { return problem.chunk > 0; }
inline bool has_softcap(const Problem& problem) { return problem.softcap.has_value(); }
inline bool has_sinks(const Problem& problem) { return problem.sinks; }
inline bool is_ragged(const Problem& problem) { return problem.is_ragged(); }
inline bool has_scales(const Problem& problem) { return problem.has_scales(); }
inline bool shares_some_columns(const Problem& problem) { return problem.shared_kv && problem.hdv < problem.hd; }

void window_off_by_one(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void window_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void chunk_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void softcap_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void sink_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void length_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void fp8_scale_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);
void shared_columns_wrong(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink);

}  // namespace fmha::faults
