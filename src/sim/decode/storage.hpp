#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "core/error.hpp"
#include "sim/decode/slot_sharing.hpp"
#include "sim/machine/program.hpp"
#include "sim/ptx/syntax.hpp"

namespace fmha::sim {

/// Why an instruction cannot be executed. It becomes a finding when a warp gets there.
class Refusal : public Error {
 public:
  using Error::Error;
};

/// Where a module's global and constant variables lie.
using GlobalAddresses = ptx::ByName<uint64_t>;

/// Gives out a program's register slots, and places its variables as they are first named.
class Storage {
 public:
  using Base = uint64_t (*)(const Warp&, int lane);

  /// `slots` is from `share_slots`, for the same kernel. If it is empty, each register gets its own.
  Storage(Program& program, const GlobalAddresses& globals, std::vector<uint32_t> slots)
      : program_(program), globals_(globals), slots_(std::move(slots)) {}

  Reg new_register(bool wide);
  /// The instruction that is being decoded names this register.
  void note_use(Reg reg);
  const std::vector<RegisterUse>& uses() const { return uses_; }
  Reg constant(uint64_t value, bool wide, Base base = nullptr);
  /// The carry flag of `add.cc`.
  Reg carry();

  /// A constant that holds the variable's address in its own state space, plus `offset`.
  Reg address_of_shared(const ptx::Variable& variable, uint64_t offset, bool wide);
  uint64_t address_of_global(const ptx::Variable& variable) const { return globals_.at(variable.name); }
  /// A fresh range of every thread's local memory.
  uint64_t place_local(const ptx::Variable& variable);
  uint64_t place_parameter(const ptx::Variable& variable);

  /// Places the dynamic shared array, after all the others.
  void finish();

 private:
  Program& program_;
  const GlobalAddresses& globals_;
  const std::vector<uint32_t> slots_;
  std::vector<RegisterUse> uses_;  ///< in the order of `new_register`
  std::map<std::tuple<uint64_t, bool, uintptr_t>, Reg> constants_;
  std::map<const ptx::Variable*, uint32_t> shared_offsets_;
  std::optional<Reg> carry_;
  std::optional<std::string> dynamic_name_;
  uint32_t dynamic_alignment_ = 16;
};

}  // namespace fmha::sim
