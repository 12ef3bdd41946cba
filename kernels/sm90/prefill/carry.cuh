#pragma once

#include "sm90/prefill/epilogue.cuh"

namespace fmha::prefill {

using RowSoftmax = Softmax<QuadLayout, kElement>;

/// The fp8 tensor cores keep 13 bits of a sum, so they would drop the terms of a long row. Its keys are therefore
/// summed in runs. Each starts from a fresh accumulator and a reference of its own, and a warp carries the O of the
/// runs before it in shared memory, in fp32.
class Carry {
 public:
  FMHA_DEVICE explicit Carry(SharedAddress memory) : memory_(memory) {}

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
  /// How far below the row's highest reference that of a run may lie: keys still lower cannot matter.
  static constexpr float kDeepestLog2 = 24;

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

}  // namespace fmha::prefill
