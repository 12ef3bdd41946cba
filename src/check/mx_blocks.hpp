#pragma once

#include <cstddef>
#include <cstdint>

#include "check/tensors.hpp"
#include "core/random.hpp"
#include "problem/mxfp8.hpp"

// Between MXFP8's codes and scales and the values that they stand for. All of this does nothing to other formats.

namespace fmha {

enum class MxScaling : uint8_t {
  kRandom,    ///< 1, 2, 4 or 8 times the smallest that fits, so that a kernel cannot take one for another
  kCoarsest,  ///< 8 times it. The values are then exact under each of the others.
  kTimed,     ///< as kRandom, but Q's are 1: each timed call gets new codes of Q, which are N(0,1)
};

/// Chooses the codes and scales, and leaves in Q, K and V what they stand for.
void quantise_mx(MxScaling scaling, const Random& random, Inputs& inputs);

void dequantise_mx(const MxTensor& tensor, Tensor& values);

/// That of one element.
float mx_scale_at(const MxTensor& tensor, int64_t batch, int64_t token, int64_t head, int64_t column);

}  // namespace fmha
