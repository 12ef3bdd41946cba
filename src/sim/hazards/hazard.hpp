#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/error.hpp"

namespace fmha::sim {

enum class HazardKind : uint8_t {
  kDeadlock,
  kHang,
  kRace,
  kMissingProxyFence,
  kOutOfBounds,
  kMisaligned,
  kUninitialized,
  kBadDescriptor,
  kBarrierMisuse,
  kTmemMisuse,
  kUnsupportedInstruction,
  kTrap,
};

/// The `kind` of a finding.
std::string_view name_of(HazardKind kind);

/// An instruction, and the warp that executed it.
struct Actor {
  uint32_t pc = 0;
  uint16_t cta_rank = 0;
  uint16_t warp = 0;
};

/// A finding as the machine knows it, without source lines.
struct Hazard {
  HazardKind kind;
  std::string message;
  Actor actor;
  std::optional<Actor> other;
};

/// What a kernel did that it cannot run on from. The scheduler adds who did it.
class KernelFault : public Error {
 public:
  template <class... Args>
  KernelFault(HazardKind kind, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), kind_(kind) {}

  HazardKind kind() const { return kind_; }

 private:
  HazardKind kind_;
};

/// The hazards of one cluster that do not stop it. A mistake in a loop is logged once.
class HazardLog {
 public:
  /// `describe` is called only for a hazard that is new.
  template <class Describe>
  void report(HazardKind kind, Actor actor, std::optional<Actor> other, const Describe& describe) {
    if (wants(kind, actor, other)) hazards_.push_back({kind, describe(), actor, other});
  }

  const std::vector<Hazard>& hazards() const { return hazards_; }

 private:
  bool wants(HazardKind kind, Actor actor, std::optional<Actor> other) const;

  std::vector<Hazard> hazards_;
};

}  // namespace fmha::sim
