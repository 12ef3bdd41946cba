#include "sim/descriptors.hpp"

#include <fmt/core.h>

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

constexpr BitField kSparsity{"sparsity", 0, 3};
constexpr BitField kSaturate{"saturate", 3, 1};
constexpr BitField kTypeD{"D type", 4, 2};
constexpr BitField kTypeA{"A type", 7, 3};
constexpr BitField kTypeB{"B type", 10, 3};
constexpr BitField kNegateA{"negate A", 13, 1};
constexpr BitField kNegateB{"negate B", 14, 1};
constexpr BitField kMajorA{"A major", 15, 1};
constexpr BitField kMajorB{"B major", 16, 1};
constexpr BitField kN{"N / 8", 17, 6};
constexpr BitField kM{"M / 16", 24, 5};
constexpr BitField kMaxShift{"maximum shift", 30, 2};
constexpr uint32_t kReservedInstructionBits = 1U << 6 | 1U << 23 | 1U << 29;

std::string_view type_name(MmaKind kind, uint32_t code) {
  constexpr std::array<std::array<std::string_view, 8>, 3> kNames{{
      {"f16", "bf16"},
      {"", "", "tf32"},
      {"e4m3", "e5m2", "", "e2m3", "e3m2", "e2m1"},
  }};
  const std::string_view name = kNames[static_cast<size_t>(kind)][code];
  return name.empty() ? "invalid for this kind" : name;
}

bool is_legal_shape(int m, int n, int cta_group, bool weight_stationary) {
  if (weight_stationary) return cta_group == 1 && (m == 32 || m == 64 || m == 128) && (n == 64 || n == 128 || n == 256);
  return (m == 64 * cta_group || m == 128 * cta_group) && n > 0 && n <= 256 && n % (8 * cta_group) == 0;
}

}  // namespace

uint32_t MatrixDescriptor::start() const { return kStart.of(bits) * kUnitBytes; }
uint32_t MatrixDescriptor::leading_bytes() const { return kLeading.of(bits) * kUnitBytes; }
uint32_t MatrixDescriptor::stride_bytes() const { return kStride.of(bits) * kUnitBytes; }
uint32_t MatrixDescriptor::swizzle_bytes() const { return std::array<uint32_t, 4>{16, 128, 64, 32}[kSwizzle.of(bits)]; }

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
    if (kWideSwizzle.of(bits) == 1)
      return "the swizzle in units of 32 bytes is not modelled; the plain 128-byte one has code 2";
    if (kLeadingMode.of(bits) != 0) return "an absolute leading offset is not modelled";
    known |= kVersion.mask();
  }
  if ((bits & ~known) != 0) return fmt::format("it sets the reserved bits {:#x}", bits & ~known);
  if (kBaseOffset.of(bits) != 0) return "a base offset is not modelled: align the tile to 1024 bytes";
  return std::nullopt;
}

int InstructionDescriptor::m() const { return static_cast<int>(kM.of(bits)) * 16; }
int InstructionDescriptor::n() const { return static_cast<int>(kN.of(bits)) * 8; }
std::optional<Type> InstructionDescriptor::type_a() const { return type_named(type_name(kind, kTypeA.of(bits))); }
std::optional<Type> InstructionDescriptor::type_b() const { return type_named(type_name(kind, kTypeB.of(bits))); }
bool InstructionDescriptor::has_half_result() const { return kTypeD.of(bits) == 0; }
bool InstructionDescriptor::negates() const { return kNegateA.of(bits) != kNegateB.of(bits); }
bool InstructionDescriptor::a_is_mn_major() const { return kMajorA.of(bits) != 0; }
bool InstructionDescriptor::b_is_mn_major() const { return kMajorB.of(bits) != 0; }

std::vector<DescriptorField> InstructionDescriptor::fields() const {
  const auto flag = [&](const BitField& field, const char* off, const char* on) {
    return field.described(bits, field.of(bits) == 0 ? off : on);
  };
  const auto type = [&](const BitField& field) {
    return field.described(bits, std::string(type_name(kind, field.of(bits))));
  };
  return {flag(kSparsity, "dense", "sparse"),
          flag(kSaturate, "no", "yes"),
          kTypeD.described(bits, std::array{"f16", "f32", "s32", "invalid"}[kTypeD.of(bits)]),
          type(kTypeA),
          type(kTypeB),
          flag(kNegateA, "no", "yes"),
          flag(kNegateB, "no", "yes"),
          flag(kMajorA, "K", "MN"),
          flag(kMajorB, "K", "MN"),
          kN.described(bits, fmt::format("N = {}", n())),
          kM.described(bits, fmt::format("M = {}", m())),
          flag(kMaxShift, "none", "for .ws")};
}

std::optional<std::string> InstructionDescriptor::fault(int cta_group, bool weight_stationary) const {
  if ((bits & kReservedInstructionBits) != 0)
    return fmt::format("it sets the reserved bits {:#x}", bits & kReservedInstructionBits);
  if (kSparsity.of(bits) != 0 || kSaturate.of(bits) != 0)
    return "sparsity and saturation do not go with a dense floating-point MMA";
  const std::optional<Type> a = type_a();
  const std::optional<Type> b = type_b();
  if (!a || !b)
    return fmt::format("the types of A ({}) and B ({}) are not modelled", type_name(kind, kTypeA.of(bits)),
                       type_name(kind, kTypeB.of(bits)));
  if (kind == MmaKind::kF16 && a != b) return "A and B must both be f16, or both bf16";
  if (kTypeD.of(bits) > 1 || (has_half_result() && (a->format == &kBfloat || kind == MmaKind::kTf32)))
    return fmt::format("{} operands need an f32 D", a->name);
  if (!is_legal_shape(m(), n(), cta_group, weight_stationary))
    return fmt::format("M = {}, N = {} is no shape of cta_group::{}{}", m(), n(), cta_group,
                       weight_stationary ? " with .ws" : "");
  if (b->bits == 8 && b_is_mn_major() && n() % (16 * cta_group) != 0)
    return fmt::format("an 8-bit MN-major B needs N to be a multiple of {}", 16 * cta_group);
  if (kind == MmaKind::kTf32 && (a_is_mn_major() || b_is_mn_major())) return "an MN-major tf32 operand is not modelled";
  return std::nullopt;
}

}  // namespace fmha::sim
