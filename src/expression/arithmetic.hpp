#pragma once

#include <string_view>
#include <vector>

#include "expression/expression.hpp"

// The operators and functions of expressions. All throw ExpressionError rather than overflow or divide by zero.

namespace fmha {

Value apply_operator(std::string_view symbol, const Value& left, const Value& right);

/// Throws unless there is such a function, taking so many arguments.
void require_function(std::string_view name, size_t arguments);
Value apply_function(std::string_view name, const std::vector<Value>& arguments);

}  // namespace fmha
