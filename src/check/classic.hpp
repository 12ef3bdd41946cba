#pragma once

#include "check/tensors.hpp"

namespace fmha {

/// After srand(42), with glibc's rand: q, then k, then each head of v as [hdv][sk]. A value is
/// (rand() % 100) / 100.0f - 0.5f, cut to bf16.
void fill_classic(const Problem& problem, Inputs& inputs);

}  // namespace fmha
