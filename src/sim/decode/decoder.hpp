#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "device/arch.hpp"
#include "sim/decode/frame.hpp"
#include "sim/machine/address.hpp"
#include "sim/machine/program.hpp"

namespace fmha::sim {

/// Turns one statement into an instruction. A family takes the modifiers that it knows and then the operands, in
/// order; whatever is left over refuses the instruction. Every method throws Refusal for what does not fit.
class Decoder {
 public:
  Decoder(const ptx::Statement& statement, size_t first_modifier, Frame& names, Program& program, Instruction& result,
          const ArchSpec& arch);

  /// For a form that only some architectures have.
  void require_feature(ArchFeature feature) const;

  // Modifiers, without their dots.
  bool take(std::string_view modifier);
  void require(std::string_view modifier);
  /// The position among `choices` of the one that is there.
  std::optional<size_t> take_one_of(std::initializer_list<std::string_view> choices);
  size_t require_one_of(std::initializer_list<std::string_view> choices);
  /// What follows `prefix` in the first modifier that has it.
  std::optional<std::string_view> take_prefixed(std::string_view prefix);
  void ignore(std::initializer_list<std::string_view> modifiers);
  Type take_type();
  /// Generic if none is named.
  Space take_space();
  /// `.v2`, `.v4` or `.v8`; otherwise 1.
  size_t take_vector_length();
  std::optional<Rounding> take_rounding();

  // Operands. A register must be as wide as its type, unless it is asked for as "loose".
  size_t operands_left() const { return statement_.operands.size() - next_; }
  bool has_operand() const { return operands_left() > 0; }
  const ptx::Operand& peek() const;
  const ptx::Operand& take_operand();

  Reg source(const Type& type) { return source(take_operand(), type); }
  Reg source(const ptx::Operand& operand, const Type& type);
  Reg loose_source(const ptx::Operand& operand, const Type& type);
  Reg destination(const Type& type) { return destination(take_operand(), type); }
  Reg destination(const ptx::Operand& operand, const Type& type);
  Reg loose_destination(const ptx::Operand& operand, const Type& type);
  /// `d|p`, or `d` alone.
  std::pair<Reg, std::optional<Reg>> destination_pair(const Type& type);
  /// `{a, b, ...}`, or one operand alone. A `.b128` register gives its two wide halves.
  std::vector<Reg> sources(const Type& type, size_t count);
  std::vector<Reg> destinations(const Type& type, size_t count);
  Predicate predicate() { return predicate(take_operand()); }
  Predicate predicate(const ptx::Operand& operand);
  uint64_t immediate();
  Address address(Space space) { return address(take_operand(), space); }
  Address address(const ptx::Operand& operand, Space space);
  /// The index of the statement that a label names.
  uint32_t label(const ptx::Operand& operand) const;

  /// For the result of an MMA, whose handler follows its data itself.
  std::vector<Reg> untracked_registers(size_t count);
  /// The accumulators of an MMA start undefined.
  void declare_accumulators(const std::vector<Reg>& registers);

  /// For an instruction through which clusters may affect each other.
  void order_among_clusters() { instruction.is_ordered = program_.has_ordered_instructions = true; }
  void order_if_global(Space space) {
    if (space == Space::kGlobal || space == Space::kGeneric) order_among_clusters();
  }

  /// `body(Warp&)` returns a Step, or nothing for Step::kNext.
  template <class Body>
  void emit(Body body) {
    instruction.operation = std::make_unique<Handler<Body>>(std::move(body));
  }
  /// A decoded operation, whose handler is `execute(const Op&, Warp&)`.
  template <class Op>
  void emit_op(Op op) {
    emit([op = std::move(op)](Warp& warp) { return execute(op, warp); });
  }
  /// Puts `body(const Operation& inner, Warp&)` around what was emitted.
  template <class Body>
  void wrap(Body body) {
    emit([inner = std::move(instruction.operation), body](Warp& warp) { return body(*inner, warp); });
  }
  /// For hints, which change nothing that a kernel can see.
  void emit_nothing();

  void require_all_taken() const;

  Frame& frame;
  Instruction& instruction;
  const size_t scope;

 private:
  template <class Body>
  class Handler final : public Operation {
   public:
    explicit Handler(Body body) : body_(std::move(body)) {}
    Step execute(Warp& warp) const override {
      if constexpr (std::is_void_v<decltype(body_(warp))>) {
        body_(warp);
        return Step::kNext;
      } else {
        return body_(warp);
      }
    }

   private:
    Body body_;
  };

  std::vector<Reg> halves_of(const ptx::Operand& operand, std::vector<uint32_t>& slots);
  Reg resolve(const ptx::Operand& operand, const Type& type);
  Reg resolve_register(const ptx::Operand& operand, const Type& type);

  const ptx::Statement& statement_;
  Program& program_;
  const ArchSpec& arch_;
  std::vector<std::string_view> modifiers_;
  size_t next_ = 0;
};

/// The items of a vector operand, or the operand alone. Throws Refusal unless there are `count`.
std::span<const ptx::Operand> items_of(const ptx::Operand& operand, size_t count);

}  // namespace fmha::sim
