#include "sim/non_finite/births.hpp"

#include <algorithm>
#include <cmath>

#include "sim/provenance/wording.hpp"

namespace fmha::sim {

Hazard Births::hazard(BirthId id, Finiteness value, Actor store, std::string_view place, const Program& program) const {
  const Birth& last = births_[id];
  const Birth& first = last.cause != 0 ? births_[last.cause] : last;
  const bool is_nan = &first == &last && (first.kind == Birth::Kind::kLoaded ? value == Finiteness::kNan
                                                                             : first.kind == Birth::Kind::kNan);
  const std::string message = fmt::format(
      "this {} {} {}{}, which {} stores to {}. {}", first.kind == Birth::Kind::kLoaded ? "loads" : "makes",
      is_nan ? "a NaN" : "an infinity", first.how,
      &first == &last ? "" : fmt::format(". Then {} makes a NaN {}", mention(program, last.actor.pc), last.how),
      mention(program, store.pc), place, first.advice);
  return {{HazardKind::kNonFinite, Harm::kDoubtful}, message, first.actor, store};
}

std::string advice_for(const Instruction& instruction, std::span<const float> operands) {
  const std::string name = short_name(instruction);
  const auto has = [&](const auto& test) { return std::ranges::any_of(operands, test); };
  const bool has_infinity = has([](float value) { return std::isinf(value); });
  const bool has_zero = has([](float value) { return value == 0; });
  if (name == "ex2") return "Subtract a maximum before the exponential, or check the one that is subtracted";
  if (name == "cvt") return "Scale the value down, or convert with .satfinite";
  if (name == "sqrt" || name == "rsqrt" || name == "lg2") return "Keep its operand above 0";
  if (has_zero && (name == "rcp" || name == "div")) return "Where the divisor can be 0, select 1 in its place";
  if (has_infinity && has_zero && name == "mul")
    return "Multiplying by 0 does not discard an infinity: select in its place";
  if (has_infinity) return "Where a maximum can still be -inf, subtract 0 in its place";
  return "Its operands are too large: check where they come from";
}

}  // namespace fmha::sim
