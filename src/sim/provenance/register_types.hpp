#pragma once

#include <cstdint>
#include <vector>

#include "sim/machine/program.hpp"
#include "sim/provenance/value_type.hpp"

/// PTX stores bits, so the type of what a store or an MMA takes is that of the instruction which computed it.
namespace fmha::sim {

struct ValueOrigin {
  uint32_t pc = kNoPc;  ///< stays so for a literal
  ValueType type = ValueType::kUnknown;
  bool is_loaded = false;  ///< from shared or tensor memory, whose cells know the type when the kernel runs

  bool operator==(const ValueOrigin&) const = default;
};

enum class InstructionRole : uint8_t {
  kOther,
  kArithmetic,  ///< its result is a float
  kLoad,        ///< into registers
  kStore,       ///< from registers; also an atomic
  kCopy,        ///< between memories
  kMma,
};

struct InstructionTypes {
  InstructionRole role = InstructionRole::kOther;
  ValueType result = ValueType::kUnknown;  ///< of arithmetic, of an MMA's registers, or as a load or a store names it
  ValueType source = ValueType::kUnknown;  ///< of arithmetic, or of an MMA's A
  bool crosses_lanes = false;
  uint32_t load_index = 0;            ///< among the loads
  ValueOrigin stored;                 ///< what all the values of a store have in common
  std::vector<ValueOrigin> operands;  ///< of an MMA, for each of `DataFlow::sources`

  ValueOrigin origin_of(const Instruction& mma, Reg reg) const;
};

class RegisterTypes {
 public:
  /// Of a program in which each register has its own slot. Compilers write most registers once, so a register gets
  /// what all its writers agree on, wherever they are.
  explicit RegisterTypes(const Program& program);

  const InstructionTypes& operator[](uint32_t pc) const { return instructions_[pc]; }
  uint32_t loads() const { return loads_; }

 private:
  std::vector<InstructionTypes> instructions_;
  uint32_t loads_ = 0;
};

}  // namespace fmha::sim
