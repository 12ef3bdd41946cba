#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "expression/expression.hpp"

namespace fmha {

/// A part of an expression: a constant, or one that depends on a variable.
struct Term {
  Value value;
  std::optional<int> node;  ///< of the second kind: the number that Terms gave it
};

/// What the parser asks for all that it cannot work out.
class Terms {
 public:
  virtual ~Terms() = default;

  virtual Term name(const std::string& name) = 0;
  /// `table[index]`
  virtual Term element(const std::string& table, const Term& index) = 0;
  /// An operator, a function or "?", on operands of which some are no constants. "&&", "||" and "!" come as others.
  virtual Term combine(std::string_view operation, const std::vector<Term>& operands) = 0;
};

/// Throws ExpressionError.
Term parse_expression(std::string_view text, Terms& terms);

bool is_in_name(unsigned char c);

}  // namespace fmha
