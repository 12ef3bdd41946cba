#include "expression/arithmetic.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <optional>

#include "core/text.hpp"

namespace fmha {
namespace {

using Values = std::vector<Value>;
using Wide = __int128_t;

constexpr int64_t kMaxShift = 62;

double real_of(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) throw ExpressionError("'{}' is not a number", *text);
  return std::holds_alternative<double>(value) ? std::get<double>(value) : static_cast<double>(integer_of(value));
}

int64_t narrowed(Wide value) {
  if (value < std::numeric_limits<int64_t>::min() || value > std::numeric_limits<int64_t>::max())
    throw ExpressionError("the value does not fit 64 bits");
  return static_cast<int64_t>(value);
}

template <class T>
std::optional<int64_t> compared(std::string_view symbol, const T& left, const T& right) {
  if (symbol == "==") return left == right;
  if (symbol == "!=") return left != right;
  if (symbol == "<") return left < right;
  if (symbol == "<=") return left <= right;
  if (symbol == ">") return left > right;
  if (symbol == ">=") return left >= right;
  return std::nullopt;
}

Wide on_integers(std::string_view symbol, Wide left, Wide right) {
  if (const auto truth = compared(symbol, left, right)) return *truth;
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "&") return left & right;
  if (symbol == "|") return left | right;
  if (symbol == "/" || symbol == "%") {
    if (right == 0) throw ExpressionError("it divides by zero");
    return symbol == "/" ? left / right : left % right;
  }
  if (right < 0 || right > kMaxShift) throw ExpressionError("a shift must be from 0 to {}", kMaxShift);
  return symbol == "<<" ? left << right : left >> right;
}

Value on_reals(std::string_view symbol, double left, double right) {
  if (const auto truth = compared(symbol, left, right)) return *truth;
  if (symbol == "+") return left + right;
  if (symbol == "-") return left - right;
  if (symbol == "*") return left * right;
  if (symbol == "/") return left / right;
  throw ExpressionError("'{}' takes whole numbers", symbol);
}

int64_t quotient_rounded_up(const Values& values) {
  const int64_t left = integer_of(values[0]);
  const int64_t right = integer_of(values[1]);
  if (right <= 0) throw ExpressionError("the divisor must be positive, not {}", right);
  return left / right + (left % right > 0 ? 1 : 0);
}

Value truncated(const Values& values) {
  if (std::holds_alternative<int64_t>(values[0])) return values[0];
  const double real = real_of(values[0]);
  if (std::abs(real) < std::ldexp(1.0, kMaxShift)) return static_cast<int64_t>(real);
  throw ExpressionError("{} does not fit 64 bits", real);
}

Value next_power_of_two(const Values& values) {
  return narrowed(std::bit_ceil(static_cast<uint64_t>(std::max<int64_t>(1, integer_of(values[0])))));
}

struct Function {
  std::string_view name;
  size_t arguments;
  Value (*apply)(const Values&);
};

constexpr std::array<Function, 13> kFunctions{{
    {"min", 2, [](const Values& v) { return is_true(apply_operator("<", v[1], v[0])) ? v[1] : v[0]; }},
    {"max", 2, [](const Values& v) { return is_true(apply_operator(">", v[1], v[0])) ? v[1] : v[0]; }},
    {"ceil_div", 2, [](const Values& v) -> Value { return quotient_rounded_up(v); }},
    {"round_up", 2, [](const Values& v) { return apply_operator("*", quotient_rounded_up(v), v[1]); }},
    {"next_pow2", 1, next_power_of_two},
    {"sqrt", 1, [](const Values& v) -> Value { return std::sqrt(real_of(v[0])); }},
    {"log2", 1, [](const Values& v) -> Value { return std::log2(real_of(v[0])); }},
    {"abs", 1, [](const Values& v) { return real_of(v[0]) < 0 ? apply_operator("*", int64_t{-1}, v[0]) : v[0]; }},
    {"exp2", 1, [](const Values& v) -> Value { return std::exp2(real_of(v[0])); }},
    {"pow", 2, [](const Values& v) -> Value { return std::pow(real_of(v[0]), real_of(v[1])); }},
    {"tanh", 1, [](const Values& v) -> Value { return std::tanh(real_of(v[0])); }},
    {"float", 1, [](const Values& v) -> Value { return real_of(v[0]); }},
    {"int", 1, truncated},
}};

const Function& function_named(std::string_view name) {
  std::vector<std::string> names;
  for (const Function& function : kFunctions) {
    if (function.name == name) return function;
    names.emplace_back(function.name);
  }
  throw ExpressionError("there is no function '{}'; {}", name, suggest(name, names));
}

}  // namespace

Value apply_operator(std::string_view symbol, const Value& left, const Value& right) {
  const auto both_are = [&]<class T>(const T&) {
    return std::holds_alternative<T>(left) && std::holds_alternative<T>(right);
  };
  if (both_are(int64_t{})) return narrowed(on_integers(symbol, integer_of(left), integer_of(right)));
  if (both_are(std::string()) && (symbol == "==" || symbol == "!="))
    return int64_t{(left == right) == (symbol == "==")};
  return on_reals(symbol, real_of(left), real_of(right));
}

void require_function(std::string_view name, size_t arguments) {
  if (const size_t wanted = function_named(name).arguments; wanted != arguments)
    throw ExpressionError("{}() takes {} argument{}, not {}", name, wanted, wanted == 1 ? "" : "s", arguments);
}

Value apply_function(std::string_view name, const Values& arguments) { return function_named(name).apply(arguments); }

}  // namespace fmha
