#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sim/numerics/mma_operand.hpp"
#include "sim/ptx/types.hpp"

/// The descriptors of the tensor cores, read as the PTX ISA lays them out. The kernels have their own encoders.
namespace fmha::sim {

/// One field of a descriptor, for people.
struct DescriptorField {
  std::string_view name;
  int first_bit = 0;
  int bits = 0;
  uint64_t value = 0;
  std::string meaning;  ///< "1024 bytes", "bf16"
};

enum class DescriptorFormat : uint8_t { kWgmma, kTcgen05 };

/// Where an operand lies in shared memory.
struct MatrixDescriptor {
  uint64_t bits = 0;
  DescriptorFormat format = DescriptorFormat::kTcgen05;

  uint32_t start() const;
  uint32_t leading_bytes() const;
  uint32_t stride_bytes() const;
  /// 16 stands for no swizzle.
  uint32_t swizzle_bytes() const;
  /// tcgen05's 128-byte swizzle that moves 32 bytes at a time.
  bool swizzles_32_byte_units() const;
  /// The row of 128 bytes, among eight, at which the swizzle's pattern starts.
  uint32_t base_offset() const;
  /// The leading offset is then the address at which a row goes on after 128 bytes.
  bool has_absolute_leading_address() const;

  std::vector<DescriptorField> fields() const;
  /// Why the hardware, or else the simulator, cannot use it.
  std::optional<std::string> fault() const;
};

/// The `.kind` of a `tcgen05.mma`.
enum class MmaKind : uint8_t { kF16, kTf32, kF8f6f4, kI8, kMxf8f6f4, kMxf4, kMxf4nvf4 };
inline constexpr auto kMmaKindNames =
    std::to_array<std::string_view>({"f16", "tf32", "f8f6f4", "i8", "mxf8f6f4", "mxf4", "mxf4nvf4"});

constexpr bool is_block_scaled(MmaKind kind) { return kind >= MmaKind::kMxf8f6f4; }
/// Whether two elements share a byte.
constexpr bool is_packed(MmaKind kind) { return kind >= MmaKind::kMxf4; }

/// The shape and types of a `tcgen05.mma`.
struct InstructionDescriptor {
  uint32_t bits = 0;
  MmaKind kind = MmaKind::kF16;

  int m() const;
  int n() const;
  /// With the zeros that a sparse A leaves out.
  int k() const;
  /// Absent for a code that the kind lacks. The packed kinds have `.e2m1x2`.
  std::optional<Type> type_a() const;
  std::optional<Type> type_b() const;
  SumType sum_type() const;
  bool negates() const;
  bool a_is_mn_major() const;
  bool b_is_mn_major() const;
  bool is_sparse() const;
  /// The column of the metadata, from its address.
  uint32_t sparsity_selector() const;
  bool has_k96() const;

  /// Of the block-scaled kinds: the scales' format, and the byte of a cell at which a row's scales start.
  const FloatFormat& scale_format() const;
  uint32_t scale_byte_a() const;
  uint32_t scale_byte_b() const;

  std::vector<DescriptorField> fields() const;
  /// Why an instruction of `cta_group` CTAs, with or without `.ws`, cannot use it.
  std::optional<std::string> fault(int cta_group = 1, bool weight_stationary = false) const;
};

/// The zero-column mask descriptor of `tcgen05.mma.ws`.
struct ColumnMask {
  uint64_t bits = 0;

  /// The column of B in shared memory at which the MMA starts.
  int shift() const;
  /// Whether an MMA of this M and N takes zeros for one of its N columns.
  bool zeroes(int column, int m, int n) const;
  std::optional<std::string> fault(int m) const;
};

}  // namespace fmha::sim
