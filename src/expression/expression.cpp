#include "expression/expression.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "expression/arithmetic.hpp"

namespace fmha {
namespace {

constexpr int kMaxDepth = 200;

struct Operator {
  std::string_view symbol;
  int precedence;
};

/// A symbol stands before the shorter ones that begin it.
constexpr std::array<Operator, 17> kOperators{{{"||", 1},
                                               {"&&", 2},
                                               {"|", 3},
                                               {"&", 4},
                                               {"==", 5},
                                               {"!=", 5},
                                               {"<<", 7},
                                               {">>", 7},
                                               {"<=", 6},
                                               {">=", 6},
                                               {"<", 6},
                                               {">", 6},
                                               {"+", 8},
                                               {"-", 8},
                                               {"*", 9},
                                               {"/", 9},
                                               {"%", 9}}};

bool is_in_name(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; }

/// One level of nesting. The count is the thread's, since looking up a name may evaluate another expression.
class Level {
 public:
  Level() {
    if (depth_ == kMaxDepth) throw ExpressionError("it is nested too deeply");
    ++depth_;
  }
  Level(const Level&) = delete;
  Level& operator=(const Level&) = delete;
  ~Level() { --depth_; }

 private:
  static inline thread_local int depth_ = 0;
};

/// Evaluates as it parses. A branch that is not taken is parsed too, and its value is 0.
class Evaluator {
 public:
  Evaluator(std::string_view text, const std::function<Value(const std::string&)>& look_up)
      : rest_(trim(text)), look_up_(look_up) {}

  Value whole() {
    Value value = conditional(true);
    if (!rest_.empty()) fail("an operator");
    return value;
  }

 private:
  Value conditional(bool live) {
    Value condition = binary(1, live);
    if (!accept("?")) return condition;
    const bool holds = live && is_true(condition);
    Value yes = nested(holds);
    expect(":");
    Value no = nested(live && !holds);
    return holds ? yes : no;
  }

  Value nested(bool live, Value (Evaluator::*parse)(bool) = &Evaluator::conditional) {
    const Level level;
    return (this->*parse)(live);
  }

  Value binary(int min_precedence, bool live) {
    Value left = unary(live);
    for (const Operator* op = next_operator(); op != nullptr && op->precedence >= min_precedence;
         op = next_operator()) {
      expect(op->symbol);
      if (op->symbol == "&&" || op->symbol == "||") {
        const bool is_decided = live && is_true(left) == (op->symbol == "||");
        const Value right = binary(op->precedence + 1, live && !is_decided);
        left = int64_t{live && is_true(is_decided ? left : right)};
      } else if (const Value right = binary(op->precedence + 1, live); live) {
        left = apply_operator(op->symbol, left, right);
      }
    }
    return left;
  }

  Value unary(bool live) {
    if (accept("!")) {
      const Value value = nested(live, &Evaluator::unary);
      return int64_t{live && !is_true(value)};
    }
    if (accept("-")) {
      const Value value = nested(live, &Evaluator::unary);
      return live ? apply_operator("*", int64_t{-1}, value) : value;
    }
    if (accept("(")) {
      Value value = nested(live);
      expect(")");
      return value;
    }
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return quoted();
    if (rest_.empty() || !is_in_name(rest_.front())) fail("a number or a name");
    return std::isdigit(static_cast<unsigned char>(rest_.front())) != 0 || rest_.front() == '.' ? number()
                                                                                                : named(live);
  }

  Value quoted() {
    const size_t end = rest_.find(rest_.front(), 1);
    if (end == std::string_view::npos) throw ExpressionError("the quote is not closed");
    return std::string(take(end + 1).substr(1, end - 1));
  }

  Value number() {
    const char* const end = rest_.data() + rest_.size();
    const bool is_hex = rest_.starts_with("0x");
    int64_t whole = 0;
    double real = 0;
    const auto as_whole = std::from_chars(rest_.data() + (is_hex ? 2 : 0), end, whole, is_hex ? 16 : 10);
    const auto as_real = std::from_chars(rest_.data(), end, real);
    const bool is_real = !is_hex && as_real.ptr > as_whole.ptr;
    const auto& [stop, failure] = is_real ? as_real : as_whole;
    if (failure != std::errc() || (stop != end && is_in_name(*stop))) fail("a number");
    take(stop - rest_.data());
    return is_real ? Value(real) : Value(whole);
  }

  Value named(bool live) {
    const std::string name(take(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
    if (!accept("(")) return live ? look_up_(name) : Value();
    std::vector<Value> arguments{nested(live)};
    while (accept(",")) arguments.push_back(nested(live));
    expect(")");
    require_function(name, arguments.size());
    return live ? apply_function(name, arguments) : Value();
  }

  const Operator* next_operator() const {
    const auto* found =
        std::ranges::find_if(kOperators, [&](const Operator& op) { return rest_.starts_with(op.symbol); });
    return found == kOperators.end() ? nullptr : found;
  }

  std::string_view take(size_t size) { return std::exchange(rest_, trim(rest_.substr(size))).substr(0, size); }
  bool accept(std::string_view symbol) { return rest_.starts_with(symbol) && !take(symbol.size()).empty(); }
  void expect(std::string_view symbol) {
    if (!accept(symbol)) fail(fmt::format("'{}'", symbol));
  }
  [[noreturn]] void fail(std::string_view wanted) const {
    throw ExpressionError("expected {} at {}", wanted, rest_.empty() ? "the end" : fmt::format("'{}'", rest_));
  }

  std::string_view rest_;
  const std::function<Value(const std::string&)>& look_up_;
};

}  // namespace

Value evaluate(std::string_view text, const std::function<Value(const std::string&)>& look_up) {
  return Evaluator(text, look_up).whole();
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
