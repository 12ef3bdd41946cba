#include "sim/hazards/hazard.hpp"

namespace fmha::sim {

std::string_view name_of(HazardKind kind) {
  switch (kind) {
    case HazardKind::kDeadlock: return "deadlock";
    case HazardKind::kHang: return "hang";
    case HazardKind::kRace: return "race";
    case HazardKind::kMissingProxyFence: return "missing-proxy-fence";
    case HazardKind::kOutOfBounds: return "out-of-bounds";
    case HazardKind::kMisaligned: return "misaligned";
    case HazardKind::kUninitialized: return "uninitialized";
    case HazardKind::kBadDescriptor: return "bad-descriptor";
    case HazardKind::kBarrierMisuse: return "barrier-misuse";
    case HazardKind::kTmemMisuse: return "tmem-misuse";
    case HazardKind::kUnsupportedInstruction: return "unsupported-instruction";
    case HazardKind::kTrap: return "trap";
  }
  return "";
}

bool HazardLog::wants(HazardKind kind, Actor actor, std::optional<Actor> other) const {
  constexpr int kMaxOfAKind = 64;
  int count = 0;
  for (const Hazard& known : hazards_) {
    if (known.kind != kind) continue;
    const bool same_other = known.other.value_or(known.actor).pc == other.value_or(actor).pc;
    if ((known.actor.pc == actor.pc && same_other) || ++count == kMaxOfAKind) return false;
  }
  return true;
}

}  // namespace fmha::sim
