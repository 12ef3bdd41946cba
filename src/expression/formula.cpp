#include "expression/formula.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "expression/arithmetic.hpp"
#include "expression/parser.hpp"

namespace fmha {
namespace {

using Op = Formula::Op;

/// This bounds the depth of each walk too.
constexpr size_t kMaxNodes = 400;

/// What an operation takes and gives.
enum class Typing : uint8_t { kEither, kComparison, kWhole, kReal };

struct Spelling {
  Op op;
  std::string_view written;
  std::string_view compiled;
  Typing typing;
};

constexpr auto kSpellings = std::to_array<Spelling>({
    {Op::kChoose, "?", "choose", Typing::kEither},
    {Op::kAdd, "+", "plus", Typing::kEither},
    {Op::kSubtract, "-", "minus", Typing::kEither},
    {Op::kMultiply, "*", "times", Typing::kEither},
    {Op::kDivide, "/", "quotient", Typing::kEither},
    {Op::kMin, "min", "minimum", Typing::kEither},
    {Op::kMax, "max", "maximum", Typing::kEither},
    {Op::kAbs, "abs", "magnitude", Typing::kEither},
    {Op::kEqual, "==", "equal", Typing::kComparison},
    {Op::kUnequal, "!=", "unequal", Typing::kComparison},
    {Op::kLess, "<", "below", Typing::kComparison},
    {Op::kLessOrEqual, "<=", "at_most", Typing::kComparison},
    {Op::kGreater, ">", "above", Typing::kComparison},
    {Op::kGreaterOrEqual, ">=", "at_least", Typing::kComparison},
    {Op::kModulo, "%", "modulo", Typing::kWhole},
    {Op::kAnd, "&", "bit_and", Typing::kWhole},
    {Op::kOr, "|", "bit_or", Typing::kWhole},
    {Op::kShiftLeft, "<<", "shift_left", Typing::kWhole},
    {Op::kShiftRight, ">>", "shift_right", Typing::kWhole},
    {Op::kCeilDiv, "ceil_div", "quotient_up", Typing::kWhole},
    {Op::kRoundUp, "round_up", "rounded_up", Typing::kWhole},
    {Op::kNextPow2, "next_pow2", "next_power", Typing::kWhole},
    {Op::kToWhole, "int", "to_whole", Typing::kEither},
    {Op::kToReal, "float", "to_real", Typing::kEither},
    {Op::kSqrt, "sqrt", "square_root", Typing::kReal},
    {Op::kLog2, "log2", "log_2", Typing::kReal},
    {Op::kExp2, "exp2", "exp_2", Typing::kReal},
    {Op::kPow, "pow", "power", Typing::kReal},
    {Op::kTanh, "tanh", "tanh_of", Typing::kReal},
});

const Spelling& spelling_of(Op op) { return *std::ranges::find(kSpellings, op, &Spelling::op); }

bool is_comparison(Op op) { return op >= Op::kEqual && op <= Op::kGreaterOrEqual; }

template <class T>
int64_t truth_of(Op comparison, T left, T right) {
  switch (comparison) {
    case Op::kEqual: return left == right;
    case Op::kUnequal: return left != right;
    case Op::kLess: return left < right;
    case Op::kLessOrEqual: return left <= right;
    case Op::kGreater: return left > right;
    default: return left >= right;
  }
}

/// The usual cases are worked out here for speed. The others, and every error, come from the arithmetic of constants.
int64_t whole_of(Op op, int64_t a, int64_t b) {
  constexpr int64_t kSafe = int64_t{1} << 31;
  const bool is_small = a > -kSafe && a < kSafe && b > -kSafe && b < kSafe;
  if (op == Op::kAnd || op == Op::kOr) return op == Op::kAnd ? a & b : a | b;
  if (op == Op::kMin || op == Op::kMax) return op == Op::kMin ? std::min(a, b) : std::max(a, b);
  if (is_small) {
    if (op == Op::kAdd || op == Op::kSubtract) return op == Op::kAdd ? a + b : a - b;
    if (op == Op::kMultiply) return a * b;
    if (op == Op::kAbs) return std::abs(a);
    if ((op == Op::kDivide || op == Op::kModulo) && b != 0) return op == Op::kDivide ? a / b : a % b;
    if ((op == Op::kShiftLeft || op == Op::kShiftRight) && b >= 0 && b < 32)
      return op == Op::kShiftLeft ? a << b : a >> b;
  }
  const std::string_view written = spelling_of(op).written;
  return integer_of(is_in_name(written.front()) ? apply_function(written, {a, b}) : apply_operator(written, a, b));
}

double real_result(Op op, double a, double b) {
  switch (op) {
    case Op::kAdd: return a + b;
    case Op::kSubtract: return a - b;
    case Op::kMultiply: return a * b;
    case Op::kDivide: return b != 0 ? a / b : throw ExpressionError("it divides by zero");
    case Op::kMin: return std::min(a, b);
    case Op::kMax: return std::max(a, b);
    case Op::kAbs: return std::abs(a);
    case Op::kSqrt: return std::sqrt(a);
    case Op::kLog2: return std::log2(a);
    case Op::kExp2: return std::exp2(a);
    case Op::kPow: return std::pow(a, b);
    default: return std::tanh(a);
  }
}

}  // namespace

class Formula::Builder final : public Terms {
 public:
  Builder(Formula& formula, const Names& names) : formula_(formula), names_(names) {}

  Term name(const std::string& name) override {
    const auto found = std::ranges::find(names_.variables, name, &Variable::name);
    if (found == names_.variables.end()) return {names_.constant(name)};
    return {.node = add({.op = Op::kVariable, .is_real = found->is_real, .whole = found - names_.variables.begin()})};
  }

  Term element(const std::string& table, const Term& index) override {
    if (is_real(index)) throw ExpressionError("an index of '{}' must be a whole number", table);
    formula_.tables_.push_back(names_.table(table));
    return {.node = add({Op::kLookUp, false, {node_of(index, false)}, std::ssize(formula_.tables_) - 1})};
  }

  Term combine(std::string_view operation, const std::vector<Term>& operands) override {
    const Spelling& spelling = *std::ranges::find(kSpellings, operation, &Spelling::written);
    const auto values = std::span(operands).subspan(spelling.op == Op::kChoose ? 1 : 0);
    const bool on_reals = spelling.typing == Typing::kReal ||
                          std::ranges::any_of(values, [&](const Term& term) { return is_real(term); });
    if (on_reals && spelling.typing == Typing::kWhole) throw ExpressionError("'{}' takes whole numbers", operation);
    if (spelling.op == Op::kToReal) return {.node = node_of(operands[0], true)};
    if (spelling.op == Op::kToWhole && !on_reals) return operands[0];
    Node node{spelling.op, on_reals && spelling.typing != Typing::kComparison && spelling.op != Op::kToWhole};
    if (spelling.op == Op::kChoose) node.operands.push_back(truth_node(operands[0]));
    for (const Term& term : values) node.operands.push_back(node_of(term, on_reals));
    return {.node = add(std::move(node))};
  }

  /// A whole number that is 0 where the term is.
  int truth_node(const Term& term) {
    if (!term.node) return node_of({int64_t{is_true(term.value)}}, false);
    return is_real(term) ? add({Op::kUnequal, false, {*term.node, node_of({}, true)}}) : *term.node;
  }

  int node_of(const Term& term, bool as_real) {
    if (term.node) return as_real && !is_real(term) ? add({Op::kToReal, true, {*term.node}}) : *term.node;
    if (!as_real) return add({.op = Op::kConstant, .is_real = false, .whole = integer_of(term.value)});
    const double real = std::get<double>(apply_function("float", {term.value}));
    if (!std::isfinite(static_cast<float>(real))) throw ExpressionError("{} is no finite fp32 number", real);
    return add({.op = Op::kConstant, .is_real = true, .real = real});
  }

 private:
  bool is_real(const Term& term) const {
    return term.node ? formula_.nodes_[*term.node].is_real : std::holds_alternative<double>(term.value);
  }

  int add(Node node) {
    if (formula_.nodes_.size() == kMaxNodes) throw ExpressionError("it has more than {} parts", kMaxNodes);
    formula_.nodes_.push_back(std::move(node));
    return static_cast<int>(formula_.nodes_.size()) - 1;
  }

  Formula& formula_;
  const Names& names_;
};

Formula::Formula(std::string_view text, const Names& names, Gives gives) : variables_(names.variables) {
  Builder builder(*this, names);
  const Term whole = parse_expression(text, builder);
  root_ = gives == Gives::kReal ? builder.node_of(whole, true) : builder.truth_node(whole);
}

double Formula::at(std::span<const double> point) const {
  const Node& root = nodes_[root_];
  return root.is_real ? real_at(root, point) : static_cast<double>(whole_at(root, point));
}

int64_t Formula::whole_at(const Node& node, std::span<const double> point) const {
  const auto whole = [&](size_t i) { return whole_at(nodes_[node.operands[i]], point); };
  const auto real = [&](size_t i) { return real_at(nodes_[node.operands[i]], point); };
  switch (node.op) {
    case Op::kConstant: return node.whole;
    case Op::kVariable: return static_cast<int64_t>(point[node.whole]);
    case Op::kChoose: return whole(whole(0) != 0 ? 1 : 2);
    case Op::kToWhole: return integer_of(apply_function("int", {real(0)}));
    case Op::kLookUp: {
      const Table& table = tables_[node.whole];
      const int64_t index = whole(0);
      if (index < 0 || index >= std::ssize(table.values))
        throw ExpressionError("it reads {}[{}], and that tensor has {} elements", table.name, index,
                              table.values.size());
      return table.values[index];
    }
    default: break;
  }
  if (nodes_[node.operands[0]].is_real) return truth_of(node.op, real(0), real(1));
  const int64_t first = whole(0), second = node.operands.size() > 1 ? whole(1) : 0;
  return is_comparison(node.op) ? truth_of(node.op, first, second) : whole_of(node.op, first, second);
}

double Formula::real_at(const Node& node, std::span<const double> point) const {
  const auto real = [&](size_t i) { return real_at(nodes_[node.operands[i]], point); };
  switch (node.op) {
    case Op::kConstant: return node.real;
    case Op::kVariable: return point[node.whole];
    case Op::kChoose: return real(whole_at(nodes_[node.operands[0]], point) != 0 ? 1 : 2);
    case Op::kToReal: return static_cast<double>(whole_at(nodes_[node.operands[0]], point));
    default: break;
  }
  const double first = real(0), result = real_result(node.op, first, node.operands.size() > 1 ? real(1) : 0);
  if (!std::isfinite(static_cast<float>(result)))
    throw ExpressionError("'{}' gives {}, which is no finite fp32 number", spelling_of(node.op).written, result);
  return result;
}

bool Formula::uses(size_t variable) const {
  return std::ranges::any_of(
      nodes_, [&](const Node& node) { return node.op == Op::kVariable && std::cmp_equal(node.whole, variable); });
}

bool Formula::has_reals() const { return std::ranges::any_of(nodes_, &Node::is_real); }

std::string Formula::source_of(int index) const {
  const Node& node = nodes_[index];
  if (node.op == Op::kConstant)
    return node.is_real ? fmt::format("real({})", text_of(node.real)) : fmt::format("whole({})", node.whole);
  if (node.op == Op::kVariable) return std::string(variables_[node.whole].name);
  if (node.op == Op::kLookUp)
    return fmt::format("look_up(look_ups,{},{},{})", tables_[node.whole].first, tables_[node.whole].values.size(),
                       source_of(node.operands[0]));
  std::string call(node.op == Op::kDivide && node.is_real ? "ratio" : spelling_of(node.op).compiled);
  for (size_t i = 0; i < node.operands.size(); ++i) call += (i == 0 ? "(" : ",") + source_of(node.operands[i]);
  return call + ")";
}

}  // namespace fmha
