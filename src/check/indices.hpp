#pragma once

#include <cstdint>

#include "check/patterns.hpp"

namespace fmha {

/// Draws each query's list, without repeats. Some are full, and others have gaps or no key at all.
void fill_indices(Pattern pattern, const Problem& problem, const Random& random, Inputs& inputs);

/// Each in a random order, and as long as it can be: the lists that the work is counted for.
void fill_full_indices(const Problem& problem, const Random& random, Inputs& inputs);

}  // namespace fmha
