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
  kLayoutMismatch,
  kTypeMismatch,
  kUnread,
  kNonFinite,
};

/// The `kind` of a finding.
std::string_view name_of(HazardKind kind);

/// An instruction, and the warp that executed it.
struct Actor {
  uint32_t pc = 0;
  uint16_t cta_rank = 0;
  uint16_t warp = 0;
};

/// What a card makes of a mistake, which decides its severity and its place among the findings.
enum class Harm : uint8_t {
  kRootCause,  ///< an error that brings others about, so it comes first
  kSuspect,    ///< as `kRootCause` if the launch has an error; otherwise as `kTolerated`
  kReal,       ///< it can give a wrong result or a hang
  kTolerated,  ///< the PTX ISA forbids it, but kernels that ship rely on it: an error only under `strict`
  kDoubtful,   ///< always a warning
};

struct HazardClass {
  // NOLINTNEXTLINE(google-explicit-constructor): most hazards are real
  constexpr HazardClass(HazardKind its_kind, Harm its_harm = Harm::kReal) : kind(its_kind), harm(its_harm) {}
  bool operator==(const HazardClass&) const = default;

  HazardKind kind;
  Harm harm;
};

/// A finding as the machine knows it, without source lines.
struct Hazard {
  HazardClass type;
  std::string message;
  Actor actor;
  std::optional<Actor> other;
  int64_t count = 1;
  bool is_effect = false;  ///< of the first hazard in its list
};

/// What a kernel did that it cannot run on from. The scheduler adds who did it.
class KernelFault : public Error {
 public:
  template <class... Args>
  KernelFault(HazardKind kind, fmt::format_string<Args...> format, Args&&... args)
      : Error(format, std::forward<Args>(args)...), kind_(kind) {}

  HazardKind kind() const { return kind_; }

  /// With the second side of the conflict.
  KernelFault involving(Actor second) const {
    KernelFault fault = *this;
    fault.other_ = second;
    return fault;
  }
  std::optional<Actor> other() const { return other_; }

 private:
  HazardKind kind_;
  std::optional<Actor> other_;
};

/// The hazards of one cluster that do not stop it. A mistake in a loop is logged once, and counted.
class HazardLog {
 public:
  /// `instructions` counts those of the cluster. A hazard counts once for an instruction, however many bytes it hits.
  explicit HazardLog(const int64_t& instructions) : instructions_(instructions) {}

  /// `describe` is called only for a hazard that is new.
  template <class Describe>
  void report(HazardClass type, Actor actor, std::optional<Actor> other, const Describe& describe) {
    if (!is_new(type, actor, other)) return;
    hazards_.push_back({type, describe(), actor, other});
    last_seen_.push_back(instructions_);
  }

  const std::vector<Hazard>& hazards() const { return hazards_; }

 private:
  /// Counts one that is not.
  bool is_new(HazardClass type, Actor actor, std::optional<Actor> other);

  const int64_t& instructions_;
  std::vector<Hazard> hazards_;
  std::vector<int64_t> last_seen_;
};

}  // namespace fmha::sim
