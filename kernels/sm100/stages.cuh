#pragma once

#include "abi/sm100.hpp"
#include "attention/fragment.cuh"
#include "attention/operands.cuh"
#include "ptx/memory.cuh"
#include "ptx/tcgen05.cuh"

// The steps of attention on 128 rows and 128 keys, with no barriers. The kernels and the probes are made of these.

namespace fmha::sm100 {

using Scores = Registers<float, kUmmaKeys>;
using Probs = Probabilities<kUmmaKeys, kElement>;
using Chunk = Registers<float, kTmemChunkColumns>;

__device__ constexpr Panels kQ = kOperands.q(kUmmaRows);
__device__ constexpr Panels kK = kOperands.k(kUmmaKeys);
__device__ constexpr Panels kV = kOperands.v(kUmmaKeys);
__device__ constexpr Panels kP = kOperands.p(kUmmaRows, kUmmaKeys);

/// How far a row's maximum may outgrow its reference before O is rescaled. P must stay inside its type.
template <Element kOfP>
constexpr int kSlackLog2 = kOfP == Element::kE4m3 ? 5 : 8;

/// S = Q K^T. For one thread.
FMHA_DEVICE void issue_scores(TmemAddress scores, SharedAddress q, SharedAddress k) {
  constexpr auto kShape = InstructionDescriptor::of(kElement, kUmmaRows, kUmmaKeys, Major::kK);
#pragma unroll
  for (int step = 0; step < kQ.steps(); ++step)
    umma<kElement>(scores, step_along_rows(MatrixDescriptor::k_major(q), kQ, step),
                   step_along_rows(MatrixDescriptor::k_major(k), kK, step), kShape, step > 0);
}

// P as the A operand of one step, from either memory.
FMHA_DEVICE TmemAddress probs_step(TmemAddress probs, int step) {
  return probs.column(step * Panels::kStepColumns / 2);
}
FMHA_DEVICE MatrixDescriptor probs_step(SharedAddress probs, int step) {
  return step_along_rows(MatrixDescriptor::k_major(probs), kP, step);
}

/// O = P V, plus O if `accumulate`. For one thread.
template <class ProbsAddress>
FMHA_DEVICE void issue_values(TmemAddress output, ProbsAddress probs, SharedAddress v, bool accumulate) {
  constexpr auto kShape = InstructionDescriptor::of(kElement, kUmmaRows, kOperands.o_columns(), kMajorOfV);
#pragma unroll
  for (int step = 0; step < kP.steps(); ++step)
    umma<kElement>(output, probs_step(probs, step), step_along_keys(describe_values(v, kV), kV, step), kShape,
                   accumulate || step > 0);
}

// The rest is for a whole warp. Each thread has one row, and addresses are of the warp's quarter.

template <int kColumns>
FMHA_DEVICE Registers<float, kColumns> load_row(TmemAddress from) {
  Registers<float, kColumns> row;
#pragma unroll
  for (int column = 0; column < kColumns; column += kTmemChunkColumns)
    tmem_load_chunk(&row[column], from.column(column));
  tmem_wait_loads();
  pin(row);
  return row;
}

/// All of a row's P, or a run of it.
template <int kSteps>
FMHA_DEVICE void store_probs(TmemAddress to, const Registers<Words4, kSteps>& probs) {
#pragma unroll
  for (int column = 0; column < 4 * kSteps; column += kTmemChunkColumns) {
    Registers<u32, kTmemChunkColumns> pairs;
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns; ++i) pairs[i] = probs[(column + i) / 4][i % 4];
    tmem_store_chunk(to.column(column), pairs);
  }
  tmem_wait_stores();
}

FMHA_DEVICE void store_probs(SharedAddress to, int row, const Probs& probs) {
#pragma unroll
  for (int column = 0; column < kP.columns; column += 8) store_shared(to + kP.offset(row, column), probs[column / 8]);
  fence_proxy_async();
}

FMHA_DEVICE void store_chunk(TmemAddress to, const float* values, float factor) {
  Registers<u32, kTmemChunkColumns> scaled;
#pragma unroll
  for (int i = 0; i < kTmemChunkColumns; ++i) scaled[i] = __float_as_uint(values[i] * factor);
  tmem_store_chunk(to, scaled);
}

/// Multiplies O by each row's factor, unless they are all 1.
template <int kColumns = kOperands.hdv>
FMHA_DEVICE void rescale_output(TmemAddress output, float factor) {
  if (!any_lane(factor != 1)) return;
#pragma unroll 1
  for (int column = 0; column < kColumns; column += kTmemChunkColumns) {
    const Chunk chunk = load_row<kTmemChunkColumns>(output.column(column));
    store_chunk(output.column(column), &chunk[0], factor);
  }
  tmem_wait_stores();
}

/// Calls `take(column, values)` for each 8 columns of O, times `factor`.
template <int kColumns = kOperands.hdv, class Take>
FMHA_DEVICE void drain_output(TmemAddress output, float factor, Take take) {
#pragma unroll 1
  for (int column = 0; column < kColumns; column += kTmemChunkColumns) {
    Chunk chunk = load_row<kTmemChunkColumns>(output.column(column));
    scale_rows<RowLayout>(chunk, {factor});
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns; i += 8)
      if (column + i < kColumns) take(column + i, &chunk[i]);
  }
}

/// 8 columns of O, in its type.
FMHA_DEVICE Words4 rounded(const float* values) {
  Words4 words;
#pragma unroll
  for (int i = 0; i < 4; ++i) words[i] = pack_pair<kOperands.output()>(values[2 * i], values[2 * i + 1]);
  return words;
}

FMHA_DEVICE void store_output(u64 row_address, bool wanted, TmemAddress output, float factor) {
  drain_output(output, factor, [&](int column, const float* values) {
    if (wanted) store_global(row_address + column * kElementBytes, rounded(values));
  });
}

}  // namespace fmha::sm100
