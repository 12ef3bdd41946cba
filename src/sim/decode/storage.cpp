#include "sim/decode/storage.hpp"

#include <algorithm>

#include "core/math.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/ptx/names.hpp"

namespace fmha::sim {
namespace {

using namespace address_map;

constexpr uint32_t kMaxSlots = 1 << 18;
constexpr uint64_t kMaxStaticSharedBytes = 1 << 20;
constexpr uint64_t kMaxLocalBytes = 512 << 10;
constexpr uint64_t kMaxParameterBytes = 32764;

uint64_t own_shared_base(const Warp& warp, int /*lane*/) { return shared_address(warp.cta.rank, 0); }

uint64_t dynamic_shared_base(const Warp& warp, int /*lane*/) {
  return shared_address(warp.cta.rank, warp.cluster.grid.program.dynamic_shared_offset);
}

/// The offset of `variable` in a memory that is full up to `end`.
uint32_t offset_after(uint64_t end, const ptx::Variable& variable, uint64_t limit) {
  const uint64_t offset = round_up(end, variable.alignment);
  if (offset + variable.bytes() > limit)
    throw InputError("'{}' does not fit: its state space holds at most {} bytes", variable.name, limit);
  return static_cast<uint32_t>(offset);
}

}  // namespace

Reg Storage::new_register(bool wide) {
  if (program_.slots > kMaxSlots) throw InputError("the kernel uses over {} virtual registers", kMaxSlots);
  const Reg reg{slots_.empty() ? program_.slots : slots_.at(uses_.size()), wide};
  program_.slots = std::max(program_.slots, reg.slot + (wide ? 2 : 1));
  uses_.push_back({reg});
  return reg;
}

void Storage::note_use(Reg reg) {
  if (!slots_.empty()) return;
  RegisterUse& use =
      *std::ranges::lower_bound(uses_, reg.slot, {}, [](const RegisterUse& each) { return each.reg.slot; });
  use.last_pc = static_cast<uint32_t>(program_.instructions.size());
  use.first_pc = std::min(use.first_pc, use.last_pc);
}

Reg Storage::constant(uint64_t value, bool wide, Base base) {
  const auto [entry, is_new] = constants_.try_emplace({value, wide, reinterpret_cast<uintptr_t>(base)});
  if (is_new) {
    entry->second = new_register(wide);
    program_.constants.push_back({entry->second, value, base});
  }
  return entry->second;
}

Reg Storage::carry() {
  if (!carry_) carry_ = new_register(false);
  return *carry_;
}

Reg Storage::address_of_shared(const ptx::Variable& variable, uint64_t offset, bool wide) {
  if (variable.elements == 0) {
    dynamic_name_ = dynamic_name_.value_or(ptx::source_name(variable.name));
    dynamic_alignment_ = std::max(dynamic_alignment_, variable.alignment);
    return constant(offset, wide, dynamic_shared_base);
  }
  const auto [entry, is_new] = shared_offsets_.try_emplace(&variable);
  if (is_new) {
    entry->second = offset_after(kReservedSharedBytes + program_.static_shared_bytes, variable, kMaxStaticSharedBytes);
    const auto bytes = static_cast<uint32_t>(variable.bytes());
    program_.shared_symbols.push_back({ptx::source_name(variable.name), entry->second, bytes});
    program_.static_shared_bytes = entry->second + bytes - kReservedSharedBytes;
  }
  return constant(entry->second + offset, wide, own_shared_base);
}

uint64_t Storage::place_local(const ptx::Variable& variable) {
  const uint32_t offset = offset_after(program_.local_bytes, variable, kMaxLocalBytes);
  program_.local_bytes = offset + static_cast<uint32_t>(variable.bytes());
  return offset;
}

uint64_t Storage::place_parameter(const ptx::Variable& variable) {
  const Symbol last = program_.parameters.empty() ? Symbol{} : program_.parameters.back();
  const uint32_t offset = offset_after(last.offset + last.bytes, variable, kMaxParameterBytes);
  program_.parameters.push_back({variable.name, offset, static_cast<uint32_t>(variable.bytes())});
  return kParamBase + offset;
}

void Storage::finish() {
  program_.dynamic_shared_offset = round_up(kReservedSharedBytes + program_.static_shared_bytes, dynamic_alignment_);
  if (dynamic_name_) program_.shared_symbols.push_back({*dynamic_name_, program_.dynamic_shared_offset});
}

}  // namespace fmha::sim
