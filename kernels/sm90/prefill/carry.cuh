#pragma once

#include "sm90/prefill/epilogue.cuh"

// The fp8 tensor cores keep 13 bits of a sum, so they would drop the terms of a long row. Its keys are therefore summed
// in runs. Each starts from a fresh accumulator and a reference of its own, and a warp carries the O of the runs before
// it in shared memory.

namespace fmha::prefill {

using RowSoftmax = Softmax<QuadLayout, kElement>;

/// How far below the row's highest reference that of a run may lie: keys still lower cannot matter.
constexpr float kDeepestLog2 = 24;

/// In fp32. `warp` counts among the warps of all consumers.
template <bool kInFp16>
class Carry {
 public:
  FMHA_DEVICE Carry(Shared shared, int warp) : memory_(shared.base + kConfig.staging_offset(warp)) {}

  /// At the end of a Q subtile's last run: adds the earlier ones.
  FMHA_DEVICE void collect(Output& output, const RowSoftmax& softmax) {
    if constexpr (kConfig.run_blocks > 0) {
      if (loaded_) add_to(output, softmax);
      loaded_ = false;
    }
  }

  /// At the end of any other run.
  FMHA_DEVICE void put_aside(Output& output, RowSoftmax& softmax) {
    PerRow<QuadLayout> highest{softmax.reference(0), softmax.reference(1)};
    if (loaded_)
      highest = add_to(output, softmax);
    else
      Epilogue::await_staging();
    loaded_ = true;
#pragma unroll
    for (int vector = 0; vector < kReferences; ++vector)
      store_shared(address(vector),
                   Floats4{output[4 * vector], output[4 * vector + 1], output[4 * vector + 2], output[4 * vector + 3]});
    store_shared(address(kReferences), Floats4{softmax.reference(0), softmax.reference(1), highest[0], highest[1]});
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) softmax.rewind(row, highest[row] - kDeepestLog2);
  }

 private:
  static constexpr int kReferences = kConfig.partial_vectors() - 1;

  FMHA_DEVICE SharedAddress address(int vector) const {
    return memory_ + (vector * kWarpThreads + lane_index_afresh()) * sizeof(Floats4);
  }

  /// Returns the highest reference of each row so far.
  FMHA_DEVICE PerRow<QuadLayout> add_to(Output& output, const RowSoftmax& softmax) const {
    const Floats4 references = load_shared_floats(address(kReferences));
    PerRow<QuadLayout> factor, highest;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row) {
      factor[row] = ex2(references[row] - softmax.reference(row));
      highest[row] = fmaxf(references[QuadLayout::kRows + row], softmax.reference(row));
    }
#pragma unroll
    for (int vector = 0; vector < kReferences; ++vector) {
      const Floats4 carried = load_shared_floats(address(vector));
#pragma unroll
      for (int i = 0; i < 4; ++i)
        output[4 * vector + i] = fmaf(carried[i], factor[QuadLayout::row_of(i)], output[4 * vector + i]);
    }
    return highest;
  }

  SharedAddress memory_;
  bool loaded_ = false;
};

/// In fp16, and divided by the rows' sums, which keeps it within the range of V.
template <>
class Carry<true> {
 public:
  FMHA_DEVICE Carry(Shared shared, int warp)
      : values_(shared.base + kConfig.staging_offset(warp)),
        log_sums_(shared.base + kConfig.carried_sums_offset(warp)) {}

  FMHA_DEVICE void collect(Output& output, const RowSoftmax& softmax) {
    if (loaded_) add_to(output, softmax);
    loaded_ = false;
  }

  FMHA_DEVICE void put_aside(Output& output, RowSoftmax& softmax) {
    if (loaded_)
      add_to(output, softmax);
    else
      Epilogue::await_staging();
    loaded_ = true;
    const Totals totals{softmax.total(0), softmax.total(1)};
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      Words4 words;
#pragma unroll
      for (int word = 0; word < 4; ++word) {
        const int index = 8 * vector + 2 * word;
        const float factor = totals[QuadLayout::row_of(index)].inverse_sum;
        words[word] = pack_pair<Element::kFp16>(output[index] * factor, output[index + 1] * factor);
      }
      store_shared(address(vector), words);
    }
    store_shared(own_log_sums(), totals[0].log2_sum, totals[1].log2_sum);
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row)
      softmax.rewind(row, fmaxf(totals[row].log2_sum - kDeepestLog2, kNoKeyYet));
  }

 private:
  static constexpr int kVectors = kConfig.o_columns() / 16;

  FMHA_DEVICE SharedAddress address(int vector) const {
    return values_ + (vector * kWarpThreads + lane_index_afresh()) * sizeof(Words4);
  }
  FMHA_DEVICE SharedAddress own_log_sums() const { return log_sums_ + lane_index_afresh() * sizeof(Words2); }

  FMHA_DEVICE void add_to(Output& output, const RowSoftmax& softmax) const {
    const Words2 log_sums = load_shared_two_words(own_log_sums());
    PerRow<QuadLayout> factor;
#pragma unroll
    for (int row = 0; row < QuadLayout::kRows; ++row)
      factor[row] = ex2(__uint_as_float(log_sums[row]) - softmax.reference(row));
#pragma unroll
    for (int vector = 0; vector < kVectors; ++vector) {
      const Words4 words = load_shared_words(address(vector));
#pragma unroll
      for (int i = 0; i < 8; ++i)
        output[8 * vector + i] =
            fmaf(unpack_fp16(words[i / 2], i % 2), factor[QuadLayout::row_of(i)], output[8 * vector + i]);
    }
  }

  SharedAddress values_;
  SharedAddress log_sums_;
  bool loaded_ = false;
};

}  // namespace fmha::prefill
