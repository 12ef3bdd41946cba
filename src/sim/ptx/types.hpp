#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "sim/numerics/float_format.hpp"

namespace fmha::sim {

/// A PTX type, such as `.u32` or `.bf16x2`.
struct Type {
  enum class Kind : uint8_t { kBits, kUnsigned, kSigned, kFloat, kPredicate };

  std::string_view name;
  Kind kind = Kind::kBits;
  int bits = 0;                         ///< of the whole value
  const FloatFormat* format = nullptr;  ///< of a float narrower than `.f32`
  int count = 1;                        ///< the values packed in it

  constexpr uint32_t bytes() const { return static_cast<uint32_t>(bits) / 8; }
  constexpr bool is_float() const { return kind == Kind::kFloat; }
  constexpr bool is_signed() const { return kind == Kind::kSigned; }
  constexpr bool is_wide() const { return bits >= 64; }
  constexpr bool operator==(const Type& other) const { return name == other.name; }
};

inline constexpr Type kPred{"pred", Type::Kind::kPredicate, 1};
inline constexpr Type kB16{"b16", Type::Kind::kBits, 16};
inline constexpr Type kB32{"b32", Type::Kind::kBits, 32};
inline constexpr Type kB64{"b64", Type::Kind::kBits, 64};
inline constexpr Type kB128{"b128", Type::Kind::kBits, 128};
inline constexpr Type kF32{"f32", Type::Kind::kFloat, 32};
inline constexpr Type kF64{"f64", Type::Kind::kFloat, 64};
inline constexpr Type kE2m1x2{"e2m1x2", Type::Kind::kFloat, 8, &kE2m1, 2};

/// `name` has no leading dot.
std::optional<Type> type_named(std::string_view name);

/// A state space. `kShared` is the CTA's own memory, and `kSharedCluster` that of any CTA of the cluster.
enum class Space : uint8_t { kGeneric, kRegister, kGlobal, kConst, kShared, kSharedCluster, kLocal, kParam };

std::optional<Space> space_named(std::string_view name);

}  // namespace fmha::sim
