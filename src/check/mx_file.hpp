#pragma once

#include "check/attention_file.hpp"
#include "check/tensors.hpp"

// MXFP8 in a tensor file: q, k and v hold the codes, and each has a tensor of scales that is not tiled.

namespace fmha {

/// The problem has the file's sizes. Throws InputError unless the three tensors of scales fit them.
void require_mx_scales(const AttentionFile& file, const Problem& problem);

void read_mx_tensors(const AttentionFile& file, Inputs& inputs);

}  // namespace fmha
