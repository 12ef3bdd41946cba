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
    case HazardKind::kLayoutMismatch: return "layout-mismatch";
    case HazardKind::kTypeMismatch: return "type-mismatch";
    case HazardKind::kUnread: return "unread";
    case HazardKind::kNonFinite: return "non-finite";
  }
  return "";
}

bool HazardLog::is_new(HazardClass type, Actor actor, std::optional<Actor> other) {
  constexpr int kMaxOfAClass = 64;
  int count = 0;
  for (size_t i = 0; i < hazards_.size(); ++i) {
    Hazard& known = hazards_[i];
    if (known.type != type) continue;
    if (known.actor.pc == actor.pc && known.other.value_or(known.actor).pc == other.value_or(actor).pc) {
      known.count += std::exchange(last_seen_[i], instructions_) != instructions_ ? 1 : 0;
      return false;
    }
    ++count;
  }
  return count < kMaxOfAClass;
}

}  // namespace fmha::sim
