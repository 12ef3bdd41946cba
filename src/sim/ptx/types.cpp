#include "sim/ptx/types.hpp"

#include <array>
#include <utility>

namespace fmha::sim {
namespace {

using enum Type::Kind;

constexpr auto kTypes = std::to_array<Type>({
    kPred,
    {"b8", kBits, 8},
    kB16,
    kB32,
    kB64,
    kB128,
    {"u8", kUnsigned, 8},
    {"u16", kUnsigned, 16},
    {"u32", kUnsigned, 32},
    {"u64", kUnsigned, 64},
    {"s8", kSigned, 8},
    {"s16", kSigned, 16},
    {"s32", kSigned, 32},
    {"s64", kSigned, 64},
    kF32,
    kF64,
    {"f32x2", kFloat, 64, nullptr, 2},
    {"f16", kFloat, 16, &kHalf},
    {"f16x2", kFloat, 32, &kHalf, 2},
    {"bf16", kFloat, 16, &kBfloat},
    {"bf16x2", kFloat, 32, &kBfloat, 2},
    {"tf32", kFloat, 32, &kTensorFloat},
    {"e4m3", kFloat, 8, &kE4m3},
    {"e4m3x2", kFloat, 16, &kE4m3, 2},
    {"e5m2", kFloat, 8, &kE5m2},
    {"e5m2x2", kFloat, 16, &kE5m2, 2},
    {"e4m3x4", kFloat, 32, &kE4m3, 4},
    {"e5m2x4", kFloat, 32, &kE5m2, 4},
    {"e2m3", kFloat, 6, &kE2m3},
    {"e2m3x2", kFloat, 16, &kE2m3, 2},
    {"e2m3x4", kFloat, 32, &kE2m3, 4},
    {"e3m2", kFloat, 6, &kE3m2},
    {"e3m2x2", kFloat, 16, &kE3m2, 2},
    {"e3m2x4", kFloat, 32, &kE3m2, 4},
    {"e2m1", kFloat, 4, &kE2m1},
    kE2m1x2,
    {"e2m1x4", kFloat, 16, &kE2m1, 4},
    {"ue8m0x2", kFloat, 16, &kUe8m0, 2},
});

constexpr auto kSpaces = std::to_array<std::pair<std::string_view, Space>>({
    {"reg", Space::kRegister},
    {"global", Space::kGlobal},
    {"const", Space::kConst},
    {"shared", Space::kShared},
    {"shared::cta", Space::kShared},
    {"shared::cluster", Space::kSharedCluster},
    {"local", Space::kLocal},
    {"param", Space::kParam},
    {"param::entry", Space::kParam},
    {"param::func", Space::kParam},
});

}  // namespace

std::optional<Type> type_named(std::string_view name) {
  for (const Type& type : kTypes)
    if (type.name == name) return type;
  return std::nullopt;
}

std::optional<Space> space_named(std::string_view name) {
  for (const auto& [spelling, space] : kSpaces)
    if (spelling == name) return space;
  return std::nullopt;
}

}  // namespace fmha::sim
