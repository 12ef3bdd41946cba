#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>

#include "core/error.hpp"

namespace fmha {

/// Truth is the integer 1 or 0.
using Value = std::variant<int64_t, double, std::string>;

/// The expression is malformed, or has no value. The message does not say where it stands.
class ExpressionError : public Error {
 public:
  using Error::Error;
};

/// Evaluates an expression with C's operators (docs/manifests.md). `look_up` throws for an unknown name.
Value evaluate(std::string_view text, const std::function<Value(const std::string& name)>& look_up);

/// Such as "4k" or "1.5f": no expression, but a number as a config or a compiler spells it.
bool is_literal(std::string_view text);

/// As C would read it back: a real keeps its point, and text has no quotes.
std::string text_of(const Value& value);

/// These throw ExpressionError for another kind of value.
int64_t integer_of(const Value& value);
bool is_true(const Value& value);

}  // namespace fmha
