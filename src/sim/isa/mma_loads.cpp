#include "sim/isa/mma_loads.hpp"

#include <algorithm>
#include <cstring>

#include "sim/isa/floating.hpp"
#include "sim/isa/mma_elements.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/numerics/vector_code.hpp"
#include "sim/provenance/operand_checks.hpp"

namespace fmha::sim {
namespace {

constexpr int kChunkBits = 8 * ShadowMemory::kChunkBytes;
constexpr int kQuadLanes = 4;
constexpr uint32_t kAtomRows = 8;

/// The address of every chunk, and the race checks. Chunks are listed along the rows, then along the depth.
void check_chunks(Cta& cta, const SharedMatrix& matrix, const Type& type, MatrixCorner corner, const Access& access,
                  MmaOperand& operand, uint32_t* addresses) {
  const int element_bits = type.bits / type.count;
  const int run = kChunkBits / stored_bits(type);
  const uint32_t data_bytes = run * element_bits / 8;
  for (int k = 0; k < operand.depth; k += matrix.mn_major ? 1 : run) {
    for (int row = 0; row < operand.rows; row += matrix.mn_major ? run : 1) {
      const uint32_t address = *addresses++ = matrix.chunk_address(corner.row + row, corner.k + k, stored_bits(type));
      if (!cta.shared.contains(address, ShadowMemory::kChunkBytes))
        throw KernelFault(HazardKind::kBadDescriptor,
                          "a matrix descriptor (start {:#x}, leading offset {}, stride {}, {}-major) puts row {} at "
                          "{:#x}, outside the block's shared memory",
                          matrix.start, matrix.leading_bytes, matrix.stride_bytes, matrix.mn_major ? "MN" : "K",
                          corner.row + row, address);
      const Undefined undefined = cta.shared.shadow.read(address, data_bytes, access);
      if (undefined.bytes == 0) continue;
      operand.origin_pc = undefined.origin_pc;
      for (const int byte : EachLane(undefined.bytes))
        operand.undefined_rows.set(row + (matrix.mn_major ? byte * 8 / element_bits : 0));
    }
  }
}

/// For elements of 4 or 6 bits.
void unpack_chunks(Cta& cta, const Type& type, bool mn_major, const uint32_t* address, MmaOperand& operand) {
  const std::array<float, 256>& values = byte_values(type.format);
  const int run = kChunkBits / stored_bits(type);
  const int step = mn_major ? 1 : operand.rows;
  for (int k = 0; k < operand.depth; k += mn_major ? 1 : run) {
    for (int row = 0; row < operand.rows; row += mn_major ? run : 1) {
      const std::byte* chunk = cta.shared.at(*address++);
      float* out = &operand.at(k, row);
      for (int i = 0; i < run; ++i, out += step) *out = values[packed_field(chunk, i, type.bits / type.count)];
    }
  }
}

/// Spreads the `kRun` values that each lane holds of a register.
template <int kRun>
void place_fragment(const Warp& warp, Reg reg, int index, const std::array<float, kWarpSize * kRun>& values,
                    MmaOperand& operand) {
  const int row_groups = operand.rows / static_cast<int>(kAtomRows);
  const int first_row = index % row_groups * static_cast<int>(kAtomRows);
  float* out = &operand.at(index / row_groups * kQuadLanes * kRun, first_row);
  for (int k = 0; k < kQuadLanes * kRun; ++k, out += operand.rows)
    for (int row = 0; row < static_cast<int>(kAtomRows); ++row) out[row] = values[row * kQuadLanes * kRun + k];
  for (const int lane : EachLane(warp.shadow.taint(reg).any()))
    operand.set_undefined(first_row + lane / kQuadLanes, warp.shadow.origin_pc(reg));
}

}  // namespace

Type take_mma_type(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (type.is_float() ? type.format == nullptr || type.count != 1 : type.bits != 8 || type.kind == Type::Kind::kBits)
    throw Refusal("it is not modelled for .{}", type.name);
  require_format(decoder, type);
  return type;
}

std::optional<MmaKind> take_mma_kind(Decoder& decoder) {
  const std::optional<std::string_view> name = decoder.take_prefixed("kind::");
  if (!name) return std::nullopt;
  const auto* found = std::ranges::find(kMmaKindNames, *name);
  if (found == kMmaKindNames.end()) throw Refusal("its .kind::{} is not modelled", *name);
  return static_cast<MmaKind>(found - kMmaKindNames.begin());
}

int take_scales_per_row(Decoder& decoder, MmaKind kind) {
  decoder.require("block_scale");
  if (kind == MmaKind::kMxf4nvf4)
    return decoder.require_one_of({"scale_vec::2X", "block32", "scale_vec::4X", "block16"}) < 2 ? 2 : 4;
  decoder.take_one_of({is_packed(kind) ? "scale_vec::2X" : "scale_vec::1X", "block32"});
  return is_packed(kind) ? 2 : 1;
}

int take_packed_source_bits(Decoder& decoder) {
  if (!decoder.take("b8x16")) return 8;
  return decoder.require_one_of({"b4x16_p64", "b6x16_p32"}) == 0 ? 4 : 6;
}

void load_fragments(const Warp& warp, std::span<const Reg> registers, const Type& type, char name,
                    MmaOperand& operand) {
  warp.cta.operand_checks->read_registers(warp, name, registers, type);
  const auto count = static_cast<int>(registers.size());
  if (type.count == 2) {
    constexpr int kRun = 8;
    for (int i = 0; i < count; ++i)
      place_fragment<kRun>(warp, registers[i], i,
                           widened_e2m1<kWarpSize * kRun>(warp.registers.words(registers[i]).data()), operand);
    return;
  }
  with_widener(type, [&]<class Element>(Element, const auto& widen) {
    constexpr int kRun = sizeof(uint32_t) / sizeof(Element);
    for (int i = 0; i < count; ++i)
      place_fragment<kRun>(warp, registers[i], i,
                           widened<Element, kWarpSize * kRun>(warp.registers.words(registers[i]).data(), widen),
                           operand);
  });
}

SharedMatrix SharedMatrix::of(const MatrixDescriptor& descriptor, bool mn_major) {
  std::optional<std::string> fault = descriptor.fault();
  if (!fault && !mn_major && descriptor.swizzles_32_byte_units())
    fault = "the swizzle in units of 32 bytes is for MN-major tf32; the plain 128-byte one has code 2";
  if (!fault && mn_major && descriptor.has_absolute_leading_address())
    fault = "an absolute leading address needs a K-major operand";
  if (fault)
    throw KernelFault(HazardKind::kBadDescriptor, "the matrix descriptor {:#018x}: {}", descriptor.bits, *fault);
  return {descriptor.start(),
          descriptor.leading_bytes(),
          descriptor.stride_bytes(),
          descriptor.swizzle_bytes(),
          mn_major,
          descriptor.swizzles_32_byte_units(),
          descriptor.has_absolute_leading_address(),
          descriptor.base_offset()};
}

uint32_t SharedMatrix::chunk_address(uint32_t row, uint32_t k, uint32_t element_bits) const {
  constexpr uint32_t kLineBytes = 128;
  const uint32_t width = swizzle_bytes;
  const bool plain = width == ShadowMemory::kChunkBytes;
  const auto in_pattern = [&](uint32_t address) {
    return swizzled(address - base_offset * kLineBytes, width) + base_offset * kLineBytes;
  };
  if (!mn_major) {
    const uint32_t along = k * element_bits / 8;
    uint32_t first_row = start + (plain ? along / ShadowMemory::kChunkBytes * leading_bytes : along);
    if (has_absolute_leading_address && start % kLineBytes + along >= kLineBytes)
      first_row = leading_bytes + first_row % kLineBytes;
    return in_pattern(first_row + row / kAtomRows * stride_bytes + row % kAtomRows * width);
  }
  // With a swizzle, the two offsets trade roles.
  const uint32_t along = row * element_bits / 8;
  const uint32_t in_panel =
      start + (along >> std::countr_zero(width)) * (plain ? stride_bytes : leading_bytes) + (along & (width - 1));
  if (swizzles_32_byte_units) return swizzled_in_32_byte_units(in_panel + k % 4 * width + k / 4 * stride_bytes);
  return in_pattern(in_panel + k % kAtomRows * width + k / kAtomRows * (plain ? leading_bytes : stride_bytes));
}

void load_shared_matrix(Cta& cta, const SharedMatrix& matrix, const Type& type, MatrixCorner corner,
                        const Access& access, char name, MmaOperand& operand) {
  // A sparse MMA reads twice as deep into B.
  std::array<uint32_t, MmaOperand::kMaxRows * 2 * kDepthBytes / ShadowMemory::kChunkBytes> addresses;
  check_chunks(cta, matrix, type, corner, access, operand, addresses.data());
  const std::span cells = std::span(addresses).first(operand.rows * operand.depth * stored_bits(type) / kChunkBits);
  cta.operand_checks->read_shared(access.actor, {name, matrix, type, corner.row, operand.rows, operand.depth, cells});
  if (type.bits / type.count < 8) return unpack_chunks(cta, type, matrix.mn_major, addresses.data(), operand);

  const int rows = operand.rows;
  const int depth = operand.depth;
  with_widener(type, [&]<class Element>(Element, const auto& widen) {
    run_vectorised([&] {
      constexpr int kRun = ShadowMemory::kChunkBytes / sizeof(Element);
      const uint32_t* address = addresses.data();
      const auto next_run = [&] { return widened<Element, kRun>(cta.shared.at(*address++), widen); };
      if (matrix.mn_major) {
        for (int i = 0; i < rows * depth; i += kRun)
          std::memcpy(&operand.values[i], next_run().data(), kRun * sizeof(float));
        return;
      }
      for (int k = 0; k < depth; k += kRun) {
        for (int row = 0; row < rows; ++row) {
          const std::array<float, kRun> values = next_run();
#pragma GCC unroll 16
          for (int i = 0; i < kRun; ++i) operand.values[(k + i) * rows + row] = values[i];
        }
      }
    });
  });
}

}  // namespace fmha::sim
