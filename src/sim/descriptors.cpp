#include "sim/descriptors.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace fmha::sim {
namespace {

struct BitField {
  std::string_view name;
  int first_bit;
  int bits;

  constexpr uint64_t mask() const { return ((uint64_t{1} << bits) - 1) << first_bit; }
  constexpr uint32_t of(uint64_t word) const { return static_cast<uint32_t>((word & mask()) >> first_bit); }
  DescriptorField described(uint64_t word, std::string meaning) const {
    return {name, first_bit, bits, of(word), std::move(meaning)};
  }
};

constexpr uint32_t kUnitBytes = 16;
constexpr BitField kStart{"start address", 0, 14};
constexpr BitField kLeading{"leading byte offset", 16, 14};
constexpr BitField kStride{"stride byte offset", 32, 14};
constexpr BitField kVersion{"version", 46, 3};
constexpr BitField kBaseOffset{"base offset", 49, 3};
constexpr BitField kLeadingMode{"leading offset mode", 52, 1};
constexpr BitField kSwizzle{"swizzle", 62, 2};
constexpr BitField kWideSwizzle{"swizzle", 61, 3};  ///< tcgen05's, whose even codes are wgmma's

constexpr BitField kSelector{"sparsity selector", 0, 2};
constexpr BitField kSparsity{"sparsity", 2, 1};
constexpr BitField kSaturate{"saturate", 3, 1};
constexpr BitField kTypeD{"D type", 4, 2};
constexpr BitField kTypeA{"A type", 7, 3};
constexpr BitField kTypeB{"B type", 10, 3};
/// The 4-bit kinds leave bit 12 to later cards. The CuTe DSL sets it, and says that it has no effect on sm_100.
constexpr BitField kPackedTypeB{"B type", 10, 2};
constexpr BitField kNegateA{"negate A", 13, 1};
constexpr BitField kNegateB{"negate B", 14, 1};
constexpr BitField kMajorA{"A major", 15, 1};
constexpr BitField kMajorB{"B major", 16, 1};
constexpr BitField kN{"N / 8", 17, 6};
constexpr BitField kM{"M / 16", 24, 5};
constexpr BitField kMaxShift{"maximum shift", 30, 2};
constexpr BitField kScaleByteB{"B scale id", 4, 2};
constexpr BitField kScaleType{"scale type", 23, 1};
constexpr BitField kScaleByteA{"A scale id", 29, 2};
constexpr BitField kK96{"K", 31, 1};

constexpr BitField kFirstSpans{"first spans", 32, 4};
constexpr BitField kMasksColumns{"non-zero mask", 39, 1};
constexpr BitField kSkipSpan{"skip span", 40, 8};
constexpr BitField kUseSpan{"use span", 48, 8};
constexpr BitField kColumnShift{"column shift", 56, 6};

const BitField& type_b_field(MmaKind kind) { return is_packed(kind) ? kPackedTypeB : kTypeB; }

uint32_t reserved_instruction_bits(MmaKind kind) {
  if (!is_block_scaled(kind)) return 1U << 6 | 1U << 23 | 1U << 29;
  return 1U << 3 | 1U << 6 | (is_packed(kind) ? 0 : 1U << 31);
}

std::string_view type_name(MmaKind kind, uint32_t code) {
  using Names = std::array<std::string_view, 8>;
  constexpr Names kNarrow{"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"};
  constexpr std::array<Names, kMmaKindNames.size()> kNames{{
      {"f16", "bf16"},
      {"", "", "tf32"},
      kNarrow,
      {"u8", "s8"},
      kNarrow,
      {"", "e2m1"},
      {"", "e2m1"},
  }};
  const std::string_view name = kNames[static_cast<size_t>(kind)][code];
  return name.empty() ? "invalid for this kind" : name;
}

std::optional<Type> operand_type(MmaKind kind, uint32_t code) {
  const std::optional<Type> type = type_named(type_name(kind, code));
  return type && is_packed(kind) ? kE2m1x2 : type;
}

bool is_legal_shape(const InstructionDescriptor& shape, int cta_group, bool weight_stationary) {
  const int m = shape.m();
  const int n = shape.n();
  if (weight_stationary)
    return cta_group == 1 && (m == 32 || m == 64 || m == 128) &&
           (n == 64 || n == 128 || (n == 256 && !shape.is_sparse()));
  const bool needs_all_lanes = is_block_scaled(shape.kind) && (cta_group == 1 || shape.is_sparse());
  const int step = 8 * cta_group * (shape.kind == MmaKind::kI8 && (cta_group == 2 || n > 32) ? 2 : 1);
  return (m == 128 * cta_group || (m == 64 * cta_group && !needs_all_lanes)) && n > 0 && n <= 256 && n % step == 0;
}

std::optional<std::string> fault_in_types(const InstructionDescriptor& shape) {
  const auto [bits, kind] = shape;
  const std::optional<Type> a = shape.type_a();
  const std::optional<Type> b = shape.type_b();
  if (!a || !b)
    return fmt::format("the type of A is {}, and that of B is {}", type_name(kind, kTypeA.of(bits)),
                       type_name(kind, type_b_field(kind).of(bits)));
  if (kind == MmaKind::kF16 && a != b) return "A and B must both be f16, or both bf16";
  if (kind == MmaKind::kI8) {
    if (kTypeD.of(bits) != 2) return "integer operands need an s32 D";
    if (kNegateA.of(bits) != 0 || kNegateB.of(bits) != 0) return "integer operands cannot be negated";
  } else if (is_block_scaled(kind)) {
    if (kind != MmaKind::kMxf4nvf4 && &shape.scale_format() != &kUe8m0)
      return "only kind::mxf4nvf4 has ue4m3 scales: set bit 23";
  } else {
    if (kSaturate.of(bits) != 0) return "only an integer MMA saturates";
    if (kTypeD.of(bits) > 1 || (kTypeD.of(bits) == 0 && (a->format == &kBfloat || kind == MmaKind::kTf32)))
      return fmt::format("{} operands need an f32 D", a->name);
  }
  return std::nullopt;
}

}  // namespace

uint32_t MatrixDescriptor::start() const { return kStart.of(bits) * kUnitBytes; }
uint32_t MatrixDescriptor::leading_bytes() const { return kLeading.of(bits) * kUnitBytes; }
uint32_t MatrixDescriptor::stride_bytes() const { return kStride.of(bits) * kUnitBytes; }
uint32_t MatrixDescriptor::swizzle_bytes() const {
  return swizzles_32_byte_units() ? 128 : std::array<uint32_t, 4>{16, 128, 64, 32}[kSwizzle.of(bits)];
}
bool MatrixDescriptor::swizzles_32_byte_units() const {
  return format == DescriptorFormat::kTcgen05 && kWideSwizzle.of(bits) == 1;
}
uint32_t MatrixDescriptor::base_offset() const { return kBaseOffset.of(bits); }
bool MatrixDescriptor::has_absolute_leading_address() const { return kLeadingMode.of(bits) != 0; }

std::vector<DescriptorField> MatrixDescriptor::fields() const {
  const bool is_tcgen05 = format == DescriptorFormat::kTcgen05;
  std::string swizzle = swizzle_bytes() == kUnitBytes ? "none" : fmt::format("{} bytes", swizzle_bytes());
  if (is_tcgen05 && kWideSwizzle.of(bits) % 2 != 0)
    swizzle = kWideSwizzle.of(bits) == 1 ? "128 bytes, in units of 32" : "invalid";

  std::vector fields{kStart.described(bits, fmt::format("{:#x}", start())),
                     kLeading.described(bits, fmt::format("{} bytes", leading_bytes())),
                     kStride.described(bits, fmt::format("{} bytes", stride_bytes()))};
  if (is_tcgen05)
    fields.push_back(kVersion.described(bits, kVersion.of(bits) == 1 ? "tcgen05" : "invalid: it must be 1"));
  fields.push_back(kBaseOffset.described(bits, fmt::format("{} rows of 128 bytes", kBaseOffset.of(bits))));
  if (is_tcgen05) fields.push_back(kLeadingMode.described(bits, kLeadingMode.of(bits) == 0 ? "relative" : "absolute"));
  fields.push_back((is_tcgen05 ? kWideSwizzle : kSwizzle).described(bits, swizzle));
  return fields;
}

std::optional<std::string> MatrixDescriptor::fault() const {
  uint64_t known = kStart.mask() | kLeading.mask() | kStride.mask() | kBaseOffset.mask() | kSwizzle.mask();
  if (format == DescriptorFormat::kTcgen05) {
    if (kVersion.of(bits) != 1) return "bits 46 to 48 must hold 1: a wgmma descriptor needs bit 46 set";
    if (has_absolute_leading_address() && (kWideSwizzle.of(bits) != 2 || base_offset() != 0))
      return "an absolute leading address needs the plain 128-byte swizzle, and no base offset";
    if (swizzles_32_byte_units() && base_offset() != 0)
      return "a base offset is not modelled for the swizzle in units of 32 bytes";
    known |= kVersion.mask() | kLeadingMode.mask() | (swizzles_32_byte_units() ? kWideSwizzle.mask() : 0);
  }
  if ((bits & ~known) != 0) return fmt::format("it sets the reserved bits {:#x}", bits & ~known);
  if (base_offset() != 0 && swizzle_bytes() == kUnitBytes) return "a base offset needs a swizzle";
  return std::nullopt;
}

int InstructionDescriptor::m() const { return static_cast<int>(kM.of(bits)) * 16; }
int InstructionDescriptor::n() const { return static_cast<int>(kN.of(bits)) * 8; }
int InstructionDescriptor::k() const {
  constexpr std::array<int, kMmaKindNames.size()> kDense{16, 8, 32, 32, 32, 64, 64};
  return has_k96() ? 96 : kDense[static_cast<size_t>(kind)] * (is_sparse() ? 2 : 1);
}
std::optional<Type> InstructionDescriptor::type_a() const { return operand_type(kind, kTypeA.of(bits)); }
std::optional<Type> InstructionDescriptor::type_b() const { return operand_type(kind, type_b_field(kind).of(bits)); }
SumType InstructionDescriptor::sum_type() const {
  if (kind == MmaKind::kI8) return kSaturate.of(bits) != 0 ? SumType::kSaturatedS32 : SumType::kS32;
  return !is_block_scaled(kind) && kTypeD.of(bits) == 0 ? SumType::kHalfFloat : SumType::kFloat;
}
bool InstructionDescriptor::negates() const { return kNegateA.of(bits) != kNegateB.of(bits); }
bool InstructionDescriptor::a_is_mn_major() const { return kMajorA.of(bits) != 0; }
bool InstructionDescriptor::b_is_mn_major() const { return kMajorB.of(bits) != 0; }
bool InstructionDescriptor::is_sparse() const { return kSparsity.of(bits) != 0; }
uint32_t InstructionDescriptor::sparsity_selector() const { return is_block_scaled(kind) ? 0 : kSelector.of(bits); }
bool InstructionDescriptor::has_k96() const { return is_packed(kind) && kK96.of(bits) != 0; }
const FloatFormat& InstructionDescriptor::scale_format() const { return kScaleType.of(bits) != 0 ? kUe8m0 : kE4m3; }
uint32_t InstructionDescriptor::scale_byte_a() const { return kScaleByteA.of(bits); }
uint32_t InstructionDescriptor::scale_byte_b() const { return kScaleByteB.of(bits); }

std::vector<DescriptorField> InstructionDescriptor::fields() const {
  const auto flag = [&](const BitField& field, const char* off, const char* on) {
    return field.described(bits, field.of(bits) == 0 ? off : on);
  };
  const auto type = [&](const BitField& field) {
    return field.described(bits, std::string(type_name(kind, field.of(bits))));
  };
  const auto numbered = [&](const BitField& field, const char* unit) {
    return field.described(bits, fmt::format("{} {}", unit, field.of(bits)));
  };
  std::vector fields{flag(kSparsity, "dense", "sparse"),
                     type(kTypeA),
                     type(type_b_field(kind)),
                     flag(kNegateA, "no", "yes"),
                     flag(kNegateB, "no", "yes"),
                     flag(kMajorA, "K", "MN"),
                     flag(kMajorB, "K", "MN"),
                     kN.described(bits, fmt::format("N = {}", n())),
                     kM.described(bits, fmt::format("M = {}", m()))};
  if (is_block_scaled(kind))
    fields.insert(fields.end(), {numbered(kScaleByteB, "byte"), flag(kScaleType, "ue4m3", "ue8m0"),
                                 numbered(kScaleByteA, "byte"), kK96.described(bits, fmt::format("K = {}", k()))});
  else
    fields.insert(fields.end(), {numbered(kSelector, "column"), flag(kSaturate, "no", "yes"),
                                 kTypeD.described(bits, std::array{"f16", "f32", "s32", "invalid"}[kTypeD.of(bits)]),
                                 flag(kMaxShift, "none", "for .ws")});
  std::ranges::sort(fields, {}, &DescriptorField::first_bit);
  return fields;
}

std::optional<std::string> InstructionDescriptor::fault(int cta_group, bool weight_stationary) const {
  if (const uint32_t reserved = bits & reserved_instruction_bits(kind))
    return fmt::format("it sets the reserved bits {:#x}", reserved);
  if (sparsity_selector() > (is_sparse() && kind <= MmaKind::kTf32 ? 1 : 0))
    return "the sparsity selector must be 0, or 1 in a sparse MMA of kind f16 or tf32";
  if (std::optional<std::string> fault = fault_in_types(*this)) return fault;
  if (!is_legal_shape(*this, cta_group, weight_stationary))
    return fmt::format("M = {}, N = {} is no shape of kind::{} with cta_group::{}{}", m(), n(),
                       kMmaKindNames[static_cast<size_t>(kind)], cta_group, weight_stationary ? " and .ws" : "");
  if (is_packed(kind) && (a_is_mn_major() || b_is_mn_major())) return "packed 4-bit operands must be K-major";
  if (kind > MmaKind::kTf32 && b_is_mn_major() && n() % (16 * cta_group) != 0)
    return fmt::format("an 8-bit MN-major B needs N to be a multiple of {}", 16 * cta_group);
  if (has_k96() && is_sparse()) return "only a dense MMA has K = 96";
  return std::nullopt;
}

int ColumnMask::shift() const { return static_cast<int>(kColumnShift.of(bits)); }

/// Each part of N has runs of zeros and of used columns in turn, and may start inside its first run. The manual's table
/// swaps the meanings of the two spans; this follows its examples.
bool ColumnMask::zeroes(int column, int m, int n) const {
  if (kMasksColumns.of(bits) == 0) return false;
  const int part_columns = n * m / 128;
  const int part = column / part_columns;
  const uint32_t skipped = kSkipSpan.of(bits) + 1;
  const uint32_t used = kUseSpan.of(bits) + 1;
  const bool starts_with_zeros = (kFirstSpans.of(bits) >> part & 1) != 0;
  const uint32_t first_run = starts_with_zeros ? skipped : used;
  const uint32_t start = std::min<uint32_t>(bits >> 8 * part & 0xff, first_run - 1);
  return ((start + column % part_columns) % (skipped + used) < first_run) == starts_with_zeros;
}

std::optional<std::string> ColumnMask::fault(int m) const {
  constexpr uint64_t kReserved = uint64_t{3} << 62 | uint64_t{7} << 36;
  if ((bits & kReserved) != 0) return fmt::format("it sets the reserved bits {:#x}", bits & kReserved);
  const int most = m == 32 ? 16 : 32;
  if (shift() > most) return fmt::format("it shifts by {} columns, where M = {} allows {}", shift(), m, most);
  return std::nullopt;
}

}  // namespace fmha::sim
