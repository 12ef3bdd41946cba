#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sim/descriptors.hpp"
#include "sim/machine/tensor_memory.hpp"

namespace fmha::sim {

class Cta;

/// Row after row.
struct FloatMatrix {
  FloatMatrix() = default;
  FloatMatrix(int row_count, int column_count)
      : rows(row_count), columns(column_count), values(static_cast<size_t>(row_count) * column_count) {}

  float& at(int row, int column) { return values[static_cast<size_t>(row) * columns + column]; }
  float at(int row, int column) const { return values[static_cast<size_t>(row) * columns + column]; }

  int rows = 0;
  int columns = 0;
  std::vector<float> values;
};

/// One matrix of an MMA, and where it lies.
struct MmaMatrix {
  enum class Place : uint8_t { kRegisters, kShared, kTmem };

  Place place = Place::kRegisters;
  Type type;
  std::span<const Reg> registers;
  MatrixDescriptor descriptor;  ///< in shared memory
  bool mn_major = false;
  TmemAddress tmem;
  /// Of `values`, among the instruction's rows of A or B. Each CTA of a pair counts its own rows of A, and holds
  /// half of B's.
  int first_row = 0;
  FloatMatrix values;
};

/// D = A Bᵀ + C, as the tensor core saw it: widened to floats, with block scales, negation and sparsity applied.
/// It is a warp's `mma.sync`, a warp's 16 rows of a `wgmma`, or one CTA's share of a `tcgen05.mma`. Where 64 or 32
/// rows repeat down the lanes, each time with the next part of N, each part is one of these.
struct MmaValues {
  const Cta* cta = nullptr;  ///< which holds A and D
  MmaMatrix a;               ///< M by K
  MmaMatrix b;               ///< N by K
  MmaMatrix d;               ///< M by N, afterwards
  bool adds_c = false;
  FloatMatrix c;  ///< what D held, times any scale; zeros unless it is added
  std::optional<InstructionDescriptor> instruction;
};

}  // namespace fmha::sim
