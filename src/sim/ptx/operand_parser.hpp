#pragma once

#include <cstdint>

#include "sim/ptx/lexer.hpp"
#include "sim/ptx/syntax.hpp"

namespace fmha::sim::ptx {

/// An operand or an initializer. In a `call`, parentheses make a list; elsewhere they group arithmetic.
Operand parse_operand(Lexer& lexer, bool in_call = false);

/// One integer literal, no greater than `limit`.
uint64_t parse_count(Lexer& lexer, uint64_t limit);

}  // namespace fmha::sim::ptx
