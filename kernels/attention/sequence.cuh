#pragma once

#include "abi/attention.hpp"
#include "attention/operands.cuh"
#include "ptx/memory.cuh"

namespace fmha {

/// The shape of one entry of the batch. If that is ragged, `sequences` is a table of Sequence.
FMHA_DEVICE AttentionShape sequence_shape(const AttentionShape& longest, u64 sequences, int batch) {
  if constexpr (!kOperands.ragged) return longest;
  const Words4 words = load_constant_words(sequences + batch * sizeof(Sequence));
  return longest.of({.queries = i32(words[0]), .keys = i32(words[1]), .diagonal = i32(words[2])});
}

}  // namespace fmha
