#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "sim/machine/program.hpp"
#include "sim/provenance/value_type.hpp"

namespace fmha::sim {

/// 0 for a value that is finite, or a literal.
using BirthId = uint32_t;

/// Where a NaN or an infinity first appeared.
struct Birth {
  /// Of two that may have led to a value, the later kind is blamed.
  enum class Kind : uint8_t { kNone, kLoaded, kInfinity, kNan };

  Kind kind = Kind::kNone;
  Actor actor;
  BirthId cause = 0;  ///< of a NaN: the infinity that it came from
  std::string how;    ///< "from inf and 0"; for a load, its buffer
  std::string advice;
};

class Births {
 public:
  /// One for each instruction, kind and cause. `describe(Birth&)` fills in a new one.
  template <class Describe>
  BirthId add(Birth::Kind kind, Actor actor, BirthId cause, const Describe& describe) {
    const auto [entry, is_new] = ids_.try_emplace({actor.pc, kind, cause}, static_cast<BirthId>(births_.size()));
    if (is_new) describe(births_.emplace_back(Birth{kind, actor, cause}));
    return entry->second;
  }

  const Birth& operator[](BirthId id) const { return births_[id]; }
  BirthId worse(BirthId a, BirthId b) const { return births_[b].kind > births_[a].kind ? b : a; }

  /// The finding for a value that `store` writes to `place`.
  Hazard hazard(BirthId id, Finiteness value, Actor store, std::string_view place, const Program& program) const;

 private:
  std::vector<Birth> births_{1};
  std::map<std::tuple<uint32_t, Birth::Kind, BirthId>, BirthId> ids_;
};

/// What usually makes this instruction give a NaN or an infinity from these operands.
std::string advice_for(const Instruction& instruction, std::span<const float> operands);

}  // namespace fmha::sim
