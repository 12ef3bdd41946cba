#include "sim/provenance/register_types.hpp"

#include <algorithm>
#include <initializer_list>
#include <span>
#include <string_view>

namespace fmha::sim {
namespace {

/// How an instruction's results get their type.
enum class TypeRule : uint8_t {
  kOwn,       ///< from the instruction alone
  kSlotwise,  ///< a move
  kChoice,    ///< from its first `inputs` slots, whole
  kPack,      ///< the same, unless one is a literal: `{0, half}` widens a bf16
  kUnpack,    ///< the same, unless that cuts an f32
  kPermute,   ///< the same, only for bytes
};

struct TypeFlow {
  TypeRule rule = TypeRule::kOwn;
  size_t inputs = 0;
  ValueOrigin own;
};

bool is_any_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::find(words, word) != words.end();
}

struct Mnemonic {
  explicit Mnemonic(std::string_view whole) : text(whole), opcode(whole.substr(0, whole.find('.'))) {
    for (size_t dot = whole.find('.'); dot != std::string_view::npos;) {
      const size_t start = dot + 1;
      dot = whole.find('.', start);
      if (const std::optional<Type> type = type_named(whole.substr(start, dot - start))) types.push_back(*type);
    }
  }

  bool starts_with_any(std::initializer_list<std::string_view> names) const {
    return std::ranges::any_of(names, [&](std::string_view name) { return text.starts_with(name); });
  }
  ValueType type(size_t index) const {
    return types.empty() ? ValueType::kUnknown : value_type_of(types[std::min(index, types.size() - 1)]);
  }

  std::string_view text;
  std::string_view opcode;
  std::vector<Type> types;
};

InstructionRole role_of(const Mnemonic& name) {
  using enum InstructionRole;
  if (name.starts_with_any({"mma.", "wgmma.mma_async", "tcgen05.mma"})) return kMma;
  if (is_any_of(name.opcode, {"ld", "ldu", "ldmatrix"}) || name.starts_with_any({"tcgen05.ld"})) return kLoad;
  if (is_any_of(name.opcode, {"st", "stmatrix", "atom", "red"}) || name.starts_with_any({"tcgen05.st"})) return kStore;
  if (name.starts_with_any({"cp.async.commit", "cp.async.wait", "cp.async.mbarrier", "cp.async.bulk.commit",
                            "cp.async.bulk.wait", "cp.async.bulk.prefetch"}))
    return kOther;
  if (name.opcode == "cp" || name.starts_with_any({"tcgen05.cp", "tcgen05.shift"})) return kCopy;
  const bool computes =
      is_any_of(name.opcode, {"cvt", "add", "sub", "mul", "fma",   "mad",  "div",  "neg", "abs", "min",
                              "max", "ex2", "lg2", "rcp", "rsqrt", "sqrt", "tanh", "sin", "cos", "copysign"});
  return computes && name.type(0) != ValueType::kUnknown ? kArithmetic : kOther;
}

TypeFlow flow_of(const Mnemonic& name, const Instruction& instruction, const InstructionTypes& types, uint32_t pc) {
  const size_t sources = instruction.flow.sources.size();
  const size_t destinations = instruction.flow.destinations.size();
  if (sources > 0 && (instruction.flow.is_copy || name.opcode == "mov")) {
    if (sources == destinations) return {TypeRule::kSlotwise};
    return {sources > destinations ? TypeRule::kPack : TypeRule::kUnpack, sources};
  }
  if (sources >= 3 && name.opcode == "selp") return {TypeRule::kChoice, sources - 1};
  if (sources >= 1 && is_any_of(name.opcode, {"shfl", "movmatrix"})) return {TypeRule::kChoice, 1};
  if (sources >= 2 && name.opcode == "prmt") return {TypeRule::kPermute, 2};
  if (types.role == InstructionRole::kLoad)
    return {.own = {pc, ValueType::kUnknown, !name.starts_with_any({"ld.global", "ld.param", "ld.const", "ld.local"})}};
  const bool makes_floats = types.role == InstructionRole::kArithmetic || types.role == InstructionRole::kMma;
  return {.own = {pc, makes_floats ? types.result : ValueType::kUnknown}};
}

/// A literal goes with any type.
ValueOrigin common_origin(ValueOrigin a, ValueOrigin b) {
  if (a.pc == kNoPc) return b;
  return b.pc == kNoPc || (a.type == b.type && a.is_loaded == b.is_loaded) ? a : ValueOrigin{a.pc};
}

class TypeSolver {
 public:
  TypeSolver(const Program& program, std::vector<TypeFlow> flows) : program_(program), flows_(std::move(flows)) {
    // Only after the first round is it known which registers hold nothing but literals.
    for (const bool knows_literals : {false, true})
      while (pass(knows_literals)) continue;
  }

  ValueOrigin of(uint32_t slot) const { return slot < slots_.size() ? slots_[slot] : ValueOrigin{}; }
  ValueOrigin of(std::span<const uint32_t> slots) const {
    ValueOrigin all;
    for (const uint32_t slot : slots) all = common_origin(all, of(slot));
    return all;
  }

 private:
  bool pass(bool knows_literals) {
    bool changed = false;
    const auto add = [&](uint32_t slot, ValueOrigin origin) {
      if (slot >= slots_.size()) slots_.resize(slot + 1);
      const ValueOrigin both = common_origin(slots_[slot], origin);
      changed |= std::exchange(slots_[slot], both) != both;
    };
    for (size_t pc = 0; pc < flows_.size(); ++pc) {
      const Instruction& instruction = program_.instructions[pc];
      const DataFlow& data = instruction.flow;
      const ValueOrigin origin = result_of(flows_[pc], data, knows_literals);
      for (size_t i = 0; i < data.destinations.size(); ++i)
        add(data.destinations[i], flows_[pc].rule == TypeRule::kSlotwise ? of(data.sources[i]) : origin);
      for (const Reg sum : instruction.sums) add(sum.slot, origin);
    }
    return changed;
  }

  ValueOrigin result_of(const TypeFlow& flow, const DataFlow& data, bool knows_literals) const {
    if (flow.rule == TypeRule::kOwn) return flow.own;
    const std::span inputs = std::span(data.sources).first(flow.inputs);
    const ValueOrigin origin = of(inputs);
    const bool has_literal =
        knows_literals && std::ranges::any_of(inputs, [&](uint32_t slot) { return of(slot).pc == kNoPc; });
    const bool loses_type = (flow.rule == TypeRule::kPack && has_literal) ||
                            (flow.rule == TypeRule::kUnpack && (origin.is_loaded || origin.type == ValueType::kFp32)) ||
                            (flow.rule == TypeRule::kPermute && (has_literal || bytes_of(origin.type) != 1));
    return loses_type ? ValueOrigin{origin.pc} : origin;
  }

  const Program& program_;
  std::vector<TypeFlow> flows_;
  std::vector<ValueOrigin> slots_;
};

}  // namespace

ValueOrigin InstructionTypes::origin_of(const Instruction& mma, Reg reg) const {
  const size_t index = std::ranges::find(mma.flow.sources, reg.slot) - mma.flow.sources.begin();
  return index < operands.size() ? operands[index] : ValueOrigin{};
}

RegisterTypes::RegisterTypes(const Program& program) {
  std::vector<TypeFlow> flows;
  for (const Instruction& instruction : program.instructions) {
    const Mnemonic name(instruction.mnemonic);
    const auto pc = static_cast<uint32_t>(instructions_.size());
    InstructionTypes& types = instructions_.emplace_back(InstructionTypes{
        .role = role_of(name),
        .result = name.type(0),
        .source = name.type(1),
        .crosses_lanes = is_any_of(name.opcode, {"shfl", "redux", "movmatrix", "ldmatrix", "stmatrix", "tcgen05"})});
    if (types.role == InstructionRole::kLoad) types.load_index = loads_++;
    flows.push_back(flow_of(name, instruction, types, pc));
  }

  const TypeSolver solver(program, std::move(flows));
  for (uint32_t pc = 0; pc < instructions_.size(); ++pc) {
    InstructionTypes& types = instructions_[pc];
    const Instruction& instruction = program.instructions[pc];
    if (types.role == InstructionRole::kMma)
      for (const uint32_t slot : instruction.flow.sources) types.operands.push_back(solver.of(slot));
    if (types.role != InstructionRole::kStore) continue;
    types.stored = solver.of(instruction.flow.sources);
    // A narrow store takes a part of an f32.
    const Mnemonic name(instruction.mnemonic);
    if (name.opcode == "st" && !name.types.empty() && name.types[0].bytes() < bytes_of(types.stored.type))
      types.stored = {types.stored.pc};
  }
}

}  // namespace fmha::sim
