#pragma once

#include "abi/attention.hpp"
#include "attention/operands.cuh"
#include "ptx/memory.cuh"

// The scales of fp8 tensors. No element is ever multiplied by one: they join factors that exist anyway.

namespace fmha {

enum ScaleOf : int { kScaleOfQ, kScaleOfK, kScaleOfV };

FMHA_DEVICE float load_scale(const AttentionShape& shape, ScaleOf tensor) {
  return kOperands.has_scales() ? __uint_as_float(load_constant_word(shape.scales + tensor * sizeof(float))) : 1;
}

/// The shape for scores that are products of the stored Q and K. V's scale is for whoever writes O.
FMHA_DEVICE AttentionShape with_score_scales(AttentionShape shape) {
  (kOperands.softcap ? shape.cap_slope : shape.scale_log2) *=
      load_scale(shape, kScaleOfQ) * load_scale(shape, kScaleOfK);
  return shape;
}

}  // namespace fmha
