#pragma once

#include <cstdint>

#include "sim/machine/tensor_memory.hpp"
#include "sim/numerics/mma_operand.hpp"
#include "sim/ptx/types.hpp"

/// What a `tcgen05.mma` reads from tensor memory besides D: A, its sparsity metadata, and block scales. Each band of D
/// finds them in its own quarter of the lanes, which is why kernels must repeat the scales in all four.
namespace fmha::sim {

/// One band's reads, which are checked for races.
struct BandReader {
  TensorMemory& memory;
  uint32_t lane;
  Access access;
};

/// Reads the 16 rows of an A that is packed from `column` on, the lowest k in the lowest bits.
void load_band(const BandReader& band, uint32_t column, const Type& type, MmaOperand& a);

/// Says where the stored half of a sparse A belongs. A group of four bits places the 32 bits of stored elements that
/// are `.f16` or `.tf32`, and otherwise 16 bits of them.
struct SparseMetadata {
  uint32_t column = 0;
  int element_bits = 0;
};

/// Sets `a` to the slice of the band's rows that starts at `first_k`. `stored` holds that slice's elements, and may
/// hold those of its neighbour too.
void expand_sparse_band(const BandReader& band, SparseMetadata metadata, const MmaOperand& stored, int first_k,
                        MmaOperand& a);

/// Row i has its scales at lane i % 32, in column i / 32. Those past the end of a cell go on after all rows' columns.
struct BlockScales {
  uint32_t column = 0;
  uint32_t first_byte = 0;
  int rows = 0;
  int block = 0;  ///< the elements that share a scale
  const FloatFormat* format = nullptr;
};

/// Scales `operand`, which holds the rows from `first_row` on and the depth from `first_k` on.
void scale_rows(const BandReader& band, const BlockScales& scales, int first_row, int first_k, MmaOperand& operand);

}  // namespace fmha::sim
