#pragma once

#include <cstdint>
#include <span>

#include "sim/decode/decoder.hpp"
#include "sim/descriptors.hpp"
#include "sim/machine/cta.hpp"
#include "sim/numerics/mma_operand.hpp"

/// Where the A and B of a tensor-core instruction come from.
namespace fmha::sim {

/// Takes the type of A or B. Throws Refusal unless it is modelled.
Type take_mma_type(Decoder& decoder);

/// Lane l holds a run of row l / 4. Registers step by 8 rows, as far as there are any, and then along the depth.
void load_fragments(const Warp& warp, std::span<const Reg> registers, const Type& type, MmaOperand& operand);

/// A shared-memory matrix descriptor, decoded.
struct SharedMatrix {
  uint32_t start = 0;
  uint32_t leading_bytes = 0;
  uint32_t stride_bytes = 0;
  uint32_t swizzle_bytes = 16;  ///< 16 stands for none
  bool mn_major = false;

  /// Throws KernelFault for bits that no descriptor has.
  static SharedMatrix of(const MatrixDescriptor& descriptor, bool mn_major);

  /// Of the 16 bytes that start at this element, which run along the major dimension.
  uint32_t chunk_address(uint32_t row, uint32_t k, uint32_t element_bytes) const;
};

/// Reads `operand.rows` rows from `first_row` on. Throws KernelFault if they leave the CTA's shared memory.
void load_shared_matrix(Cta& cta, const SharedMatrix& matrix, const Type& type, int first_row, const Access& access,
                        MmaOperand& operand);

}  // namespace fmha::sim
