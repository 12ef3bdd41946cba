#pragma once

#include <cstdint>

#include "core/timing.hpp"

namespace fmha {

/// The standard error of the median, as a share of it.
double relative_error(const Timing& timing);

/// How many standard errors a change must reach for the chance of any false alarm among `cases` to stay under 1%.
double critical_z(int64_t cases);

}  // namespace fmha
