#include "sim/ptx/operand_parser.hpp"

#include <array>
#include <bit>
#include <charconv>
#include <optional>

namespace fmha::sim::ptx {
namespace {

using Kind = Operand::Kind;

constexpr int kDeepestNesting = 32;

template <class T, class... Base>
std::optional<T> whole_number(std::string_view text, Base... base) {
  T value{};
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value, base...);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

std::optional<Operand> literal(std::string_view text) {
  const auto make = [](Kind kind, std::optional<uint64_t> value) -> std::optional<Operand> {
    if (!value) return std::nullopt;
    return Operand{.kind = kind, .value = *value};
  };
  if (text.ends_with('U')) text.remove_suffix(1);
  const char prefix = text.size() > 2 && text[0] == '0' ? static_cast<char>(text[1] | ('a' ^ 'A')) : '\0';
  switch (prefix) {
    case 'f': return make(Kind::kFloat32, whole_number<uint32_t>(text.substr(2), 16));
    case 'd': return make(Kind::kFloat64, whole_number<uint64_t>(text.substr(2), 16));
    case 'x': return make(Kind::kInteger, whole_number<uint64_t>(text.substr(2), 16));
    case 'b': return make(Kind::kInteger, whole_number<uint64_t>(text.substr(2), 2));
    default: break;
  }
  if (text.find_first_of(".eE") == std::string_view::npos)
    return make(Kind::kInteger, whole_number<uint64_t>(text, text.starts_with('0') ? 8 : 10));
  const std::optional<double> real = whole_number<double>(text);
  return real ? make(Kind::kFloat64, std::bit_cast<uint64_t>(*real)) : std::nullopt;
}

Operand parse_literal(Lexer& lexer) {
  const std::optional<Operand> value = lexer.at(Token::Kind::kNumber) ? literal(lexer.peek().text) : std::nullopt;
  if (!value) throw lexer.unexpected("an operand");
  lexer.next();
  return *value;
}

struct BinaryOperator {
  std::string_view text;
  int precedence;
  uint64_t (*apply)(uint64_t, uint64_t);
};

constexpr auto kOperators = std::to_array<BinaryOperator>({
    {"|", 1, [](uint64_t a, uint64_t b) { return a | b; }},
    {"^", 2, [](uint64_t a, uint64_t b) { return a ^ b; }},
    {"&", 3, [](uint64_t a, uint64_t b) { return a & b; }},
    {"<<", 4, [](uint64_t a, uint64_t b) { return a << (b % 64); }},
    {">>", 4, [](uint64_t a, uint64_t b) { return static_cast<uint64_t>(static_cast<int64_t>(a) >> (b % 64)); }},
    {"+", 5, [](uint64_t a, uint64_t b) { return a + b; }},
    {"-", 5, [](uint64_t a, uint64_t b) { return a - b; }},
    {"*", 6, [](uint64_t a, uint64_t b) { return a * b; }},
});

class OperandParser {
 public:
  OperandParser(Lexer& lexer, bool in_call) : lexer_(lexer), in_call_(in_call) {}

  Operand operand(int depth) {
    check_depth(depth);
    if (lexer_.accept("[")) return group(Kind::kAddress, "]", depth);
    if (lexer_.accept("{")) return group(Kind::kVector, "}", depth);
    if (in_call_ && lexer_.accept("(")) return group(Kind::kList, ")", depth);
    if (lexer_.at("WARP_SZ") || !(lexer_.at("!") || lexer_.at(Token::Kind::kWord))) return expression(0, depth);

    Operand first = name(depth);
    if (!lexer_.accept("|")) return first;
    return {.kind = Kind::kPair, .items = {first, name(depth)}};
  }

 private:
  void check_depth(int depth) const {
    if (depth > kDeepestNesting) throw lexer_.unexpected("fewer nested brackets");
  }

  Operand group(Kind kind, std::string_view closer, int depth) {
    Operand result{.kind = kind};
    while (!lexer_.accept(closer)) {
      if (!result.items.empty()) lexer_.expect(",");
      result.items.push_back(operand(depth + 1));
    }
    return result;
  }

  Operand name(int depth) {
    Operand result{.kind = Kind::kName, .negated = lexer_.accept("!")};
    result.name = lexer_.expect(Token::Kind::kWord, "a name");
    if (result.name == "generic" && lexer_.accept("(")) {
      result.name = lexer_.expect(Token::Kind::kWord, "a variable");
      lexer_.expect(")");
    }
    while (lexer_.at(Token::Kind::kDotWord)) result.name += lexer_.next().text;
    if (lexer_.at("+") || lexer_.at("-")) result.value = integer(expression(0, depth));
    return result;
  }

  uint64_t integer(const Operand& value) const {
    if (value.kind != Kind::kInteger) throw lexer_.unexpected("an integer before this");
    return value.value;
  }

  const BinaryOperator* operator_above(int precedence) const {
    for (const BinaryOperator& candidate : kOperators)
      if (candidate.precedence > precedence && lexer_.at(candidate.text)) return &candidate;
    return nullptr;
  }

  Operand expression(int precedence, int depth) {
    Operand left = unary(depth);
    while (const BinaryOperator* binary = operator_above(precedence)) {
      lexer_.next();
      left.value = binary->apply(integer(left), integer(expression(binary->precedence, depth + 1)));
    }
    return left;
  }

  Operand unary(int depth) {
    check_depth(depth);
    if (lexer_.accept("WARP_SZ")) return {.value = 32};
    if (lexer_.accept("+")) return unary(depth + 1);
    if (lexer_.accept("~")) return {.value = ~integer(unary(depth + 1))};
    if (lexer_.accept("-")) return negative(unary(depth + 1));
    if (!lexer_.accept("(")) return parse_literal(lexer_);
    Operand inner = expression(0, depth + 1);
    lexer_.expect(")");
    return inner;
  }

  static Operand negative(Operand value) {
    if (value.kind == Kind::kInteger)
      value.value = -value.value;
    else
      value.value ^= uint64_t{1} << (value.kind == Kind::kFloat32 ? 31 : 63);
    return value;
  }

  Lexer& lexer_;
  bool in_call_;
};

}  // namespace

Operand parse_operand(Lexer& lexer, bool in_call) { return OperandParser(lexer, in_call).operand(0); }

uint64_t parse_count(Lexer& lexer, uint64_t limit) {
  const std::optional<Operand> value = lexer.at(Token::Kind::kNumber) ? literal(lexer.peek().text) : std::nullopt;
  if (!value || value->kind != Kind::kInteger || value->value > limit)
    throw lexer.unexpected(fmt::format("an integer up to {}", limit));
  lexer.next();
  return value->value;
}

}  // namespace fmha::sim::ptx
