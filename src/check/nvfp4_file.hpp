#pragma once

#include "check/attention_file.hpp"
#include "check/tensors.hpp"

// An NVFP4 cache in a tensor file: codes in k and v, and scales in k_block_scale and v_block_scale.

namespace fmha {

/// Sets the cache's format and sizes in `problem`, which has those of q. The four tensors have rank 4. Throws
/// InputError.
void take_nvfp4_cache(const AttentionFile& file, Problem& problem);

/// Fills the packed bytes, K and V.
void read_nvfp4_cache(const AttentionFile& file, const Problem& problem, Inputs& inputs);

}  // namespace fmha
