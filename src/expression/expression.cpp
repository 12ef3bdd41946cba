#include "expression/expression.hpp"

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "expression/parser.hpp"

namespace fmha {
namespace {

/// Every name has a value, so the parser folds the whole expression.
class KnownNames final : public Terms {
 public:
  explicit KnownNames(const std::function<Value(const std::string&)>& look_up) : look_up_(look_up) {}

  Term name(const std::string& name) override { return {look_up_(name)}; }
  Term element(const std::string& table, const Term& /*index*/) override {
    throw ExpressionError("'{}[...]' looks into a tensor, which only --mask-expr and --score-expr can", table);
  }
  Term combine(std::string_view /*operation*/, const std::vector<Term>& /*operands*/) override {
    throw std::logic_error("an expression of constants has a variable");
  }

 private:
  const std::function<Value(const std::string&)>& look_up_;
};

}  // namespace

Value evaluate(std::string_view text, const std::function<Value(const std::string&)>& look_up) {
  KnownNames names(look_up);
  return parse_expression(text, names).value;
}

bool is_literal(std::string_view text) {
  return text.empty() || text == "nan" ||
         (std::isdigit(static_cast<unsigned char>(text.front())) != 0 && std::ranges::all_of(text, is_in_name));
}

std::string text_of(const Value& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return *text;
  if (const auto* whole = std::get_if<int64_t>(&value)) return std::to_string(*whole);
  const std::string real = fmt::format("{}", std::get<double>(value));
  return real.find_first_not_of("-0123456789") == std::string::npos ? real + ".0" : real;
}

int64_t integer_of(const Value& value) {
  if (const auto* whole = std::get_if<int64_t>(&value)) return *whole;
  throw ExpressionError("expected a whole number, not '{}'", text_of(value));
}

bool is_true(const Value& value) {
  return std::holds_alternative<double>(value) ? std::get<double>(value) != 0 : integer_of(value) != 0;
}

}  // namespace fmha
