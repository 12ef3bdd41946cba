#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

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

  std::vector<DescriptorField> fields() const;
  /// Why the hardware, or else the simulator, cannot use it.
  std::optional<std::string> fault() const;
};

/// The `.kind` of a `tcgen05.mma`.
enum class MmaKind : uint8_t { kF16, kTf32, kF8f6f4 };

/// The shape and types of a `tcgen05.mma`.
struct InstructionDescriptor {
  uint32_t bits = 0;
  MmaKind kind = MmaKind::kF16;

  int m() const;
  int n() const;
  /// Absent for a code that the kind lacks, and for the 4- and 6-bit types.
  std::optional<Type> type_a() const;
  std::optional<Type> type_b() const;
  bool has_half_result() const;
  bool negates() const;
  bool a_is_mn_major() const;
  bool b_is_mn_major() const;

  std::vector<DescriptorField> fields() const;
  /// Why an instruction of `cta_group` CTAs, with or without `.ws`, cannot use it.
  std::optional<std::string> fault(int cta_group = 1, bool weight_stationary = false) const;
};

}  // namespace fmha::sim
