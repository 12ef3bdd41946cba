#pragma once

#include <vector>

#include "check/attention_file.hpp"
#include "check/tensors.hpp"

// Packed caches in a tensor file. Each is [pages, page_size, 1, bytes of a token], as FlashMLA takes it. A sequence has
// an equal share of the pages, in order. The functions throw InputError.

namespace fmha {

/// Whether the file's k, which has rank 4, holds bytes and not the columns that its q has.
bool holds_packed_cache(const AttentionFile& file, int64_t hd);

/// Sets the formats and the keys of `problem`, which has the sizes of q. The caches' tensors have rank 4.
void take_packed_caches(const AttentionFile& file, Problem& problem);

/// Fills the packed bytes, K and V. `used` is as `keys_in_use` gives it.
void read_packed_caches(const AttentionFile& file, const Problem& problem, const std::vector<bool>& used,
                        Inputs& inputs);

/// With one page for each sequence.
Tensor pages_for_file(const PackedCache& cache, const Tensor& tokens);

}  // namespace fmha
