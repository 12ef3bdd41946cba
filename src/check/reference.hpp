#pragma once

#include <cstddef>
#include <functional>
#include <span>

#include "check/bounds.hpp"
#include "check/tensors.hpp"

namespace fmha {

/// Takes the answer for a row, by its place in the list. It is called from several threads at once.
using AnswerSink = std::function<void(size_t index, const RowAnswer& answer)>;

/// Attention in fp64 for these rows, on all cores. It is quickest when rows of one KV head are listed together, in
/// the order of their tokens. It never reads a key that no query of their sequence sees.
void compute_reference(const Problem& problem, const Inputs& inputs, std::span<const RowId> rows,
                       const ReferenceOptions& options, const AnswerSink& sink);

/// The work of `rows` rows of one KV head that see `keys` keys each, bounds included, in multiply-adds.
double reference_cost(const Problem& problem, double rows, double keys);

}  // namespace fmha
