#pragma once

#include "check/backward/tensors.hpp"
#include "check/patterns.hpp"

namespace fmha {

/// The forward pass's pattern, its exact O and LSE, and a dO. With `repeats`, each head has only a few distinct rows
/// of Q, each with its own dO or the negative of that.
void fill_backward_pattern(Pattern pattern, const Problem& problem, const Random& random, bool repeats,
                           BackwardInputs& inputs);

/// O and the LSE of the Q, K, V and sinks that are there.
void give_forward_outputs(const Problem& problem, BackwardInputs& inputs);

/// As `poison_unused_rows`, and the padding of O, dO and the LSE too.
void poison_unused_backward_rows(const Problem& problem, BackwardInputs& inputs);

}  // namespace fmha
