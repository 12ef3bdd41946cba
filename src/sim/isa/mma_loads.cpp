#include "sim/isa/mma_loads.hpp"

#include <algorithm>
#include <cstring>

#include "sim/machine/cluster.hpp"
#include "sim/numerics/vector_code.hpp"
#include "sim/numerics/widen.hpp"

namespace fmha::sim {
namespace {

constexpr uint32_t kChunkBytes = ShadowMemory::kChunkBytes;
constexpr uint32_t kAtomRows = 8;

/// The address of every chunk, and the race checks. Chunks are listed along the rows, then along the depth.
void check_chunks(Cta& cta, const SharedMatrix& matrix, uint32_t element_bytes, int first_row, const Access& access,
                  MmaOperand& operand, uint32_t* addresses) {
  const int run = static_cast<int>(kChunkBytes / element_bytes);
  for (int k = 0; k < operand.depth; k += matrix.mn_major ? 1 : run) {
    for (int row = 0; row < operand.rows; row += matrix.mn_major ? run : 1) {
      const uint32_t address = *addresses++ = matrix.chunk_address(first_row + row, k, element_bytes);
      if (!cta.shared.contains(address, kChunkBytes))
        throw KernelFault(HazardKind::kBadDescriptor,
                          "a matrix descriptor (start {:#x}, leading offset {}, stride {}, {}-major) puts row {} at "
                          "{:#x}, outside the block's shared memory",
                          matrix.start, matrix.leading_bytes, matrix.stride_bytes, matrix.mn_major ? "MN" : "K",
                          first_row + row, address);
      const Undefined undefined = cta.shared.shadow.read(address, kChunkBytes, access);
      if (undefined.bytes == 0) continue;
      operand.origin_pc = undefined.origin_pc;
      for (const int byte : EachLane(undefined.bytes))
        operand.undefined_rows.set(row + (matrix.mn_major ? byte / element_bytes : 0));
    }
  }
}

}  // namespace

Type take_mma_type(Decoder& decoder) {
  const Type type = decoder.take_type();
  if (type.format == nullptr || type.count != 1) throw Refusal("it is not modelled for .{}", type.name);
  return type;
}

void load_fragments(const Warp& warp, std::span<const Reg> registers, const Type& type, MmaOperand& operand) {
  constexpr int kQuad = 4;
  const int row_groups = operand.rows / static_cast<int>(kAtomRows);
  with_widener(type.format, [&]<class Element>(Element, const auto& widen) {
    constexpr int kRun = sizeof(uint32_t) / sizeof(Element);
    for (int i = 0; i < static_cast<int>(registers.size()); ++i) {
      const int first_row = i % row_groups * static_cast<int>(kAtomRows);
      const auto values = widened<Element, kWarpSize * kRun>(warp.registers.words(registers[i]).data(), widen);
      float* out = &operand.at(i / row_groups * kQuad * kRun, first_row);
      for (int k = 0; k < kQuad * kRun; ++k, out += operand.rows)
        for (int row = 0; row < static_cast<int>(kAtomRows); ++row) out[row] = values[row * kQuad * kRun + k];
      for (const int lane : EachLane(warp.shadow.taint(registers[i]).any())) {
        operand.undefined_rows.set(first_row + lane / kQuad);
        operand.origin_pc = warp.shadow.origin_pc(registers[i]);
      }
    }
  });
}

SharedMatrix SharedMatrix::of(const MatrixDescriptor& descriptor, bool mn_major) {
  if (const std::optional<std::string> fault = descriptor.fault())
    throw KernelFault(HazardKind::kBadDescriptor, "the matrix descriptor {:#018x}: {}", descriptor.bits, *fault);
  return {descriptor.start(), descriptor.leading_bytes(), descriptor.stride_bytes(), descriptor.swizzle_bytes(),
          mn_major};
}

uint32_t SharedMatrix::chunk_address(uint32_t row, uint32_t k, uint32_t element_bytes) const {
  const uint32_t width = swizzle_bytes;
  const bool plain = width == kChunkBytes;
  if (!mn_major) {
    const uint32_t along = plain ? k * element_bytes / kChunkBytes * leading_bytes : k * element_bytes;
    return swizzled(start + row / kAtomRows * stride_bytes + row % kAtomRows * width + along, width);
  }
  // With a swizzle, the two offsets trade roles.
  const uint32_t along = row * element_bytes;
  const uint32_t panel = along >> std::countr_zero(width);
  return swizzled(start + panel * (plain ? stride_bytes : leading_bytes) + (along & (width - 1)) +
                      k % kAtomRows * width + k / kAtomRows * (plain ? leading_bytes : stride_bytes),
                  width);
}

void load_shared_matrix(Cta& cta, const SharedMatrix& matrix, const Type& type, int first_row, const Access& access,
                        MmaOperand& operand) {
  std::array<uint32_t, MmaOperand::kMaxRows * kDepthBytes / kChunkBytes> addresses;
  check_chunks(cta, matrix, type.bytes(), first_row, access, operand, addresses.data());

  const int rows = operand.rows;
  const int depth = operand.depth;
  with_widener(type.format, [&]<class Element>(Element, const auto& widen) {
    run_vectorised([&] {
      constexpr int kRun = kChunkBytes / sizeof(Element);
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
