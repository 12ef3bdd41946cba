#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "sim/machine/program.hpp"

/// What a kernel's text says of the instructions that lie ahead of a warp. It only sharpens findings.
namespace fmha::sim {

enum class Reach : uint8_t { kNever, kMaybe, kAlways };

/// Whether the ways from `pc` to the kernel's exit pass an instruction for which `is_goal(pc)` holds.
Reach reach_from(const Program& program, uint32_t pc, const std::function<bool(uint32_t)>& is_goal);

/// The value of an operand of the instruction at `pc`, if it is a literal or was last copied from one.
std::optional<uint64_t> literal_at(const Program& program, uint32_t pc, Reg operand);

/// Whether any instruction reads the result of the one at `pc`.
bool is_result_used(const Program& program, uint32_t pc);

/// Whether the load at `pc` reads a flag: it acquires, or its result is soon compared.
bool is_polling(const Program& program, uint32_t pc);

/// Whether the instruction at `pc` is a compare-and-swap, or an atomic maximum or minimum.
bool is_conditional_atomic(const Program& program, uint32_t pc);

/// Whether the load at `pc` may be stale with no harm: it starts a compare-and-swap loop, or only decides whether an
/// atomic maximum or minimum is worth trying.
bool is_guess_for_atomic(const Program& program, uint32_t pc);

}  // namespace fmha::sim
