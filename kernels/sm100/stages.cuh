#pragma once

#include "abi/sm100.hpp"
#include "attention/fragment.cuh"
#include "attention/operands.cuh"
#include "ptx/memory.cuh"
#include "ptx/tcgen05.cuh"

// The steps of attention on 128 rows and 128 keys, with no barriers. The kernels and the probes are made of these.

namespace fmha::sm100 {

using Scores = Registers<float, kUmmaKeys>;
using Probs = Probabilities<kUmmaKeys>;
using Chunk = Registers<float, kTmemChunkColumns>;

constexpr Panels kQ = kOperands.q(kUmmaRows);
constexpr Panels kK = kOperands.k(kUmmaKeys);
constexpr Panels kV = kOperands.v(kUmmaKeys);
constexpr Panels kP{kUmmaRows, kUmmaKeys};

/// S = Q K^T. For one thread.
FMHA_DEVICE void issue_scores(TmemAddress scores, SharedAddress q, SharedAddress k) {
  constexpr auto kShape = InstructionDescriptor::of(kElement, kUmmaRows, kUmmaKeys, Major::kK);
#pragma unroll
  for (int step = 0; step < kOperands.qk_steps(); ++step)
    umma(scores, step_along_rows(MatrixDescriptor::k_major(q), kQ, step),
         step_along_rows(MatrixDescriptor::k_major(k), kK, step), kShape, step > 0);
}

// P as the A operand of one step, from either memory.
FMHA_DEVICE TmemAddress probs_step(TmemAddress probs, int step) {
  return probs.column(step * Operands::kStepDepth / 2);
}
FMHA_DEVICE MatrixDescriptor probs_step(SharedAddress probs, int step) {
  return step_along_rows(MatrixDescriptor::k_major(probs), kP, step);
}

/// O = P V, plus O if `accumulate`. For one thread.
template <class ProbsAddress>
FMHA_DEVICE void issue_values(TmemAddress output, ProbsAddress probs, SharedAddress v, bool accumulate) {
  constexpr auto kShape = InstructionDescriptor::of(kElement, kUmmaRows, kOperands.o_columns(), kMajorOfV);
#pragma unroll
  for (int step = 0; step < kUmmaKeys / Operands::kStepDepth; ++step)
    umma(output, probs_step(probs, step), step_along_keys(describe_values(v, kV), kV, step), kShape,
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
  for (int key = 0; key < kUmmaKeys; key += 8) store_shared(to + kP.offset(row, key), probs[key / 8]);
  fence_proxy_async();
}

FMHA_DEVICE void store_chunk(TmemAddress to, const float* values, float factor) {
  Registers<u32, kTmemChunkColumns> scaled;
#pragma unroll
  for (int i = 0; i < kTmemChunkColumns; ++i) scaled[i] = __float_as_uint(values[i] * factor);
  tmem_store_chunk(to, scaled);
}

/// Multiplies O by each row's factor, unless they are all 1.
FMHA_DEVICE void rescale_output(TmemAddress output, float factor) {
  if (!any_lane(factor != 1)) return;
#pragma unroll 1
  for (int column = 0; column < kOperands.hdv; column += kTmemChunkColumns) {
    const Chunk chunk = load_row<kTmemChunkColumns>(output.column(column));
    store_chunk(output.column(column), &chunk[0], factor);
  }
  tmem_wait_stores();
}

/// Calls `take(column, values)` for each 8 columns of O, times `factor`.
template <class Take>
FMHA_DEVICE void drain_output(TmemAddress output, float factor, Take take) {
#pragma unroll 1
  for (int column = 0; column < kOperands.hdv; column += kTmemChunkColumns) {
    Chunk chunk = load_row<kTmemChunkColumns>(output.column(column));
    scale_rows<RowLayout>(chunk, {factor});
#pragma unroll
    for (int i = 0; i < kTmemChunkColumns; i += 8)
      if (column + i < kOperands.hdv) take(column + i, &chunk[i]);
  }
}

FMHA_DEVICE void store_output(u64 row_address, bool wanted, TmemAddress output, float factor) {
  drain_output(output, factor, [&](int column, const float* values) {
    Words4 words;
#pragma unroll
    for (int i = 0; i < 4; ++i) words[i] = pack_pair<kElement>(values[2 * i], values[2 * i + 1]);
    if (wanted) store_global(row_address + column * kElementBytes, words);
  });
}

}  // namespace fmha::sm100
