#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "sim/decode/decoder.hpp"
#include "sim/descriptors.hpp"
#include "sim/machine/cta.hpp"
#include "sim/numerics/mma_operand.hpp"

/// Where the A and B of a tensor-core instruction come from.
namespace fmha::sim {

/// Takes the type of A or B. Throws Refusal unless it is modelled.
Type take_mma_type(Decoder& decoder);

/// Takes `.kind::NAME`, if it is there.
std::optional<MmaKind> take_mma_kind(Decoder& decoder);

/// Takes `.block_scale` and its size, and gives how many scales each row has where K is not 96.
int take_scales_per_row(Decoder& decoder, MmaKind kind);

/// Takes the formats of an instruction that spreads padded 4- or 6-bit elements over bytes. 8 if it has none.
int take_packed_source_bits(Decoder& decoder);

/// Lane l holds a run of row l / 4. Registers step by 8 rows, as far as there are any, and then along the depth.
void load_fragments(const Warp& warp, std::span<const Reg> registers, const Type& type, char name, MmaOperand& operand);

/// A shared-memory matrix descriptor, decoded.
struct SharedMatrix {
  uint32_t start = 0;
  uint32_t leading_bytes = 0;
  uint32_t stride_bytes = 0;
  uint32_t swizzle_bytes = 16;  ///< 16 stands for none
  bool mn_major = false;
  bool swizzles_32_byte_units = false;
  bool has_absolute_leading_address = false;
  uint32_t base_offset = 0;

  /// Throws KernelFault for bits that no descriptor has.
  static SharedMatrix of(const MatrixDescriptor& descriptor, bool mn_major);

  /// Of the 16 bytes that start at this element, which run along the major dimension.
  uint32_t chunk_address(uint32_t row, uint32_t k, uint32_t element_bits) const;
};

/// An element of an operand.
struct MatrixCorner {
  int row = 0;
  int k = 0;
};

/// Reads as much as `operand` holds, from `corner` on; `name` is 'A' or 'B'. Throws KernelFault if that leaves the
/// CTA's shared memory.
void load_shared_matrix(Cta& cta, const SharedMatrix& matrix, const Type& type, MatrixCorner corner,
                        const Access& access, char name, MmaOperand& operand);

}  // namespace fmha::sim
