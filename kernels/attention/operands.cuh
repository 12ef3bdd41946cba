#pragma once

#include "abi/operands.hpp"
#include "ptx/descriptor.cuh"

#ifndef FMHA_MXFP8
#define FMHA_MXFP8 0
#endif

namespace fmha {

// nvcc lets device code use a constant of class type at run time only if it is marked __device__.
__device__ constexpr Operands kOperands{.element = Element::FMHA_ELEMENT,
                                        .kv_element = Element::FMHA_KV_ELEMENT,
                                        .hd = FMHA_HD,
                                        .hdv = FMHA_HDV,
                                        .v_transposed = FMHA_V_TRANSPOSED,
                                        .window = FMHA_WINDOW,
                                        .softcap = FMHA_SOFTCAP,
                                        .sinks = FMHA_SINKS,
                                        .ragged = FMHA_RAGGED,
                                        .paged = FMHA_PAGED,
                                        .shared_kv = FMHA_SHARED_KV,
                                        .topk = FMHA_LISTS,
                                        .packing = Packing::FMHA_PACKING,
                                        .extra_packing = Packing::FMHA_EXTRA_PACKING,
                                        .mxfp8 = FMHA_MXFP8};
constexpr Element kElement = kOperands.element;

/// P V sums over keys, which run along a row of V only if it is transposed.
constexpr Major kMajorOfV = kOperands.v_transposed ? Major::kK : Major::kMn;

/// Q, K or P as an operand, for one step of the sum.
constexpr MatrixDescriptor step_along_rows(MatrixDescriptor start, Panels matrix, int step) {
  return start.advanced(matrix.column_offset(step * Operands::kStepDepth));
}

constexpr MatrixDescriptor describe_values(SharedAddress start, Panels values) {
  return kMajorOfV == Major::kK ? MatrixDescriptor::k_major(start)
                                : MatrixDescriptor::mn_major(start, values.panel_bytes());
}

constexpr MatrixDescriptor step_along_keys(MatrixDescriptor start, Panels values, int step) {
  return kMajorOfV == Major::kK ? step_along_rows(start, values, step)
                                : start.advanced(step * kOperands.step_keys() * Panels::kRowBytes);
}

}  // namespace fmha
