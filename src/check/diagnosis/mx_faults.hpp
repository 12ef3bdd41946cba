#pragma once

#include "check/diagnosis/known_faults.hpp"

// Faults in reading MXFP8's scales.

namespace fmha::faults {

void mx_scale_wrong(const RowModel& row, const GuessSink& sink);
void mx_scale_row_misplaced(const RowModel& row, const GuessSink& sink);

}  // namespace fmha::faults
