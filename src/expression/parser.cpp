#include "expression/parser.hpp"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <utility>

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

/// Folds constants as it parses. A branch that is known not to be taken is parsed too, and its value is 0.
class Parser {
 public:
  Parser(std::string_view text, Terms& terms) : rest_(trim(text)), terms_(terms) {}

  Term whole() {
    Term term = conditional(true);
    if (!rest_.empty()) fail("an operator");
    return term;
  }

 private:
  static bool may_be(const Term& condition, bool truth) { return condition.node || is_true(condition.value) == truth; }

  Term applied(std::string_view symbol, const Term& left, const Term& right) {
    if (left.node || right.node) return terms_.combine(symbol, {left, right});
    return {apply_operator(symbol, left.value, right.value)};
  }

  Term chosen(const Term& condition, const Term& yes, const Term& no) {
    if (condition.node) return terms_.combine("?", {condition, yes, no});
    return is_true(condition.value) ? yes : no;
  }

  /// 1 if the term has this truth, and else 0.
  Term tested(const Term& term, bool truth) {
    if (term.node) return applied(truth ? "!=" : "==", term, {});
    return {int64_t{is_true(term.value) == truth}};
  }

  Term conditional(bool live) {
    Term condition = binary(1, live);
    if (!accept("?")) return condition;
    const Term yes = nested(live && may_be(condition, true));
    expect(":");
    const Term no = nested(live && may_be(condition, false));
    return live ? chosen(condition, yes, no) : Term();
  }

  Term nested(bool live, Term (Parser::*parse)(bool) = &Parser::conditional) {
    const Level level;
    return (this->*parse)(live);
  }

  Term binary(int min_precedence, bool live) {
    Term left = unary(live);
    for (const Operator* op = next_operator(); op != nullptr && op->precedence >= min_precedence;
         op = next_operator()) {
      expect(op->symbol);
      const bool is_and = op->symbol == "&&", is_logic = is_and || op->symbol == "||";
      const bool needs_right = live && (!is_logic || may_be(left, is_and));
      const Term right = binary(op->precedence + 1, needs_right);
      if (!live) continue;
      if (!is_logic) {
        left = applied(op->symbol, left, right);
        continue;
      }
      const Term truth = needs_right ? tested(right, true) : Term();
      left = is_and ? chosen(left, truth, {}) : chosen(left, {int64_t{1}}, truth);
    }
    return left;
  }

  Term unary(bool live) {
    if (accept("!")) {
      const Term term = nested(live, &Parser::unary);
      return live ? tested(term, false) : Term();
    }
    if (accept("-")) {
      const Term term = nested(live, &Parser::unary);
      return live ? applied("*", {int64_t{-1}}, term) : Term();
    }
    if (accept("(")) {
      Term term = nested(live);
      expect(")");
      return term;
    }
    if (rest_.starts_with('\'') || rest_.starts_with('"')) return {quoted()};
    if (rest_.empty() || !is_in_name(rest_.front())) fail("a number or a name");
    return std::isdigit(static_cast<unsigned char>(rest_.front())) != 0 || rest_.front() == '.' ? Term{number()}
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

  Term named(bool live) {
    const std::string name(take(std::ranges::find_if_not(rest_, is_in_name) - rest_.begin()));
    if (accept("[")) {
      const Term index = nested(live);
      expect("]");
      return live ? terms_.element(name, index) : Term();
    }
    if (!accept("(")) return live ? terms_.name(name) : Term();
    std::vector<Term> arguments{nested(live)};
    while (accept(",")) arguments.push_back(nested(live));
    expect(")");
    require_function(name, arguments.size());
    if (!live) return {};
    std::vector<Value> values;
    for (const Term& argument : arguments) {
      if (argument.node) return terms_.combine(name, arguments);
      values.push_back(argument.value);
    }
    return {apply_function(name, values)};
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
  Terms& terms_;
};

}  // namespace

bool is_in_name(unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; }

Term parse_expression(std::string_view text, Terms& terms) { return Parser(text, terms).whole(); }

}  // namespace fmha
