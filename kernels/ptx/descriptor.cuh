#pragma once

#include "abi/panels.hpp"
#include "ptx/base.cuh"

namespace fmha {

/// Which dimension of an operand is contiguous in shared memory: the summed one (K), or the other.
enum class Major : int { kK, kMn };

/// Where wgmma or tcgen05.mma finds a matrix that is stored as Panels, or as strips.
/// PTX ISA, "Matrix Descriptor Format" for wgmma and "Shared memory descriptor" for tcgen05.
struct MatrixDescriptor {
  u32 low;  ///< the start address and the leading offset; the high word is the same for all Panels
  bool swizzled = true;

  /// Q and K: the summed dimension runs along a row.
  static constexpr MatrixDescriptor k_major(SharedAddress start) { return {field(start)}; }
  /// V: the summed dimension runs down the rows, and a row continues in the next panel.
  static constexpr MatrixDescriptor mn_major(SharedAddress start, u32 panel_bytes) {
    return {field(start) | field(panel_bytes) << kLeadingOffsetShift};
  }

  /// With no swizzle: a strip holds 16 bytes of the summed dimension for every row, row after row.
  static constexpr MatrixDescriptor of_strips(SharedAddress start, u32 strip_bytes) {
    return {field(start) | field(strip_bytes) << kLeadingOffsetShift, false};
  }

  constexpr MatrixDescriptor advanced(u32 bytes) const { return {low + bytes / kUnitBytes, swizzled}; }
  constexpr u64 wgmma_bits() const {
    if (!swizzled) return u64{field(Panels::kSwizzleRows * kUnitBytes)} << kStrideOffsetShift | low;
    return kSwizzle128 | u64{field(Panels::kSwizzleRows * Panels::kRowBytes)} << kStrideOffsetShift | low;
  }
  constexpr u64 umma_bits() const { return wgmma_bits() | kUmmaVersion; }
  /// For strips of an MN-major matrix, which lie `stride_bytes` apart.
  constexpr u64 umma_bits(u32 stride_bytes) const {
    return kUmmaVersion | u64{field(stride_bytes)} << kStrideOffsetShift | low;
  }
  /// For panels whose rows are half as long, under the 64-byte swizzle.
  constexpr u64 narrow_umma_bits() const {
    return kSwizzle64 | kUmmaVersion | u64{field(Panels::kAlignmentBytes / 2)} << kStrideOffsetShift | low;
  }

 private:
  static constexpr u32 kUnitBytes = 16;
  static constexpr u32 kFieldMask = 0x3fff;
  static constexpr int kLeadingOffsetShift = 16;
  static constexpr int kStrideOffsetShift = 32;
  static constexpr u64 kUmmaVersion = u64{1} << 46;
  static constexpr u64 kSwizzle128 = u64{1} << 62;
  static constexpr u64 kSwizzle64 = u64{1} << 63;

  static constexpr u32 field(u32 bytes) { return bytes / kUnitBytes & kFieldMask; }
};
static_assert(MatrixDescriptor::mn_major(0x400, 0x4000).wgmma_bits() == 0x4000'0040'0400'0040);
static_assert(MatrixDescriptor::k_major(0x400).umma_bits() == 0x4000'4040'0000'0040);
static_assert(MatrixDescriptor::k_major(0x400).narrow_umma_bits() == 0x8000'4020'0000'0040);

}  // namespace fmha
