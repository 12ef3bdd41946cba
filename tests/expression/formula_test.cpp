#include "expression/formula.hpp"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <optional>
#include <random>

namespace fmha {
namespace {

const std::vector<int32_t> kTable{3, -1, 4, 1, -5, 9};

Formula formula_of(const std::string& text) {
  return {text,
          {.variables = {{"a"}, {"b"}, {"x", true}},
           .constant = [](const std::string& name) -> Value { throw ExpressionError("no {}", name); },
           .table = [](const std::string& name) { return Formula::Table{name, kTable}; }},
          Formula::Gives::kReal};
}

std::optional<double> value_at(const Formula& formula, const std::vector<double>& point) try {
  return formula.at(point);
} catch (const ExpressionError&) {
  return std::nullopt;
}

std::string random_text(std::mt19937& random, int depth, bool is_real) {
  const auto pick = [&](std::initializer_list<const char*> words) { return words.begin()[random() % words.size()]; };
  const auto part = [&](bool real) { return random_text(random, depth - 1, real); };
  if (depth == 0) return is_real ? pick({"x", "x", "0.5", "float(a)"}) : pick({"a", "b", "a", "b", "2", "3", "7"});
  const std::string first = part(is_real), second = part(is_real);
  switch (random() % 6) {
    case 0: return fmt::format("({} ? {} : {})", part(false), first, second);
    case 1: return fmt::format("{}({}, {})", pick({"min", "max", is_real ? "pow" : "ceil_div"}), first, second);
    case 2:
      if (is_real) return fmt::format("{}({})", pick({"abs", "tanh", "sqrt", "log2", "exp2", "-"}), first);
      return fmt::format(fmt::runtime(pick({"abs({})", "table[{}]", "!({})", "next_pow2({})"})), first);
    case 3:
      if (!is_real) return fmt::format("int({})", part(true));
      [[fallthrough]];
    default:
      return fmt::format("({} {} {})", first,
                         is_real
                             ? pick({"+", "-", "*", "/"})
                             : pick({"+", "-", "*", "/", "%", "&", "|", "<<", ">>", "<", ">=", "==", "!=", "&&", "||"}),
                         second);
  }
}

TEST(Formula, ItsRangeHoldsEveryValueAndForeseesEveryFailure) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 20000; ++trial) {
    const std::string text = random_text(random, 1 + trial % 3, trial % 2 == 0);
    std::optional<Formula> formula;
    try {
      formula = formula_of(text);
    } catch (const ExpressionError&) {
      continue;  // its constants alone fail
    }
    std::vector<Interval> ranges;
    for (int i = 0; i < 3; ++i) {
      const double low = static_cast<double>(random() % 16) - 6;
      ranges.push_back({low, low + static_cast<double>(random() % 4)});
    }
    const Interval exact = formula->over(ranges), rounded = formula->rounded_over(ranges);
    for (int sample = 0; sample < 64 && !exact.may_fail; ++sample) {
      const std::optional<double> value =
          value_at(*formula, {std::min(ranges[0].low + sample % 4, ranges[0].high),
                              std::min(ranges[1].low + (sample >> 2) % 4, ranges[1].high),
                              std::lerp(ranges[2].low, ranges[2].high, (sample >> 4) / 3.0)});
      ASSERT_TRUE(value && exact.holds(*value) && (rounded.may_fail || rounded.holds(*value))) << text;
    }
  }
}

TEST(Formula, ALeftSideGuardsTheRight) {
  EXPECT_EQ(value_at(formula_of("a != 0 && 6 / a == 2"), {0, 0, 0}), 0);
  EXPECT_EQ(value_at(formula_of("a > 5 ? x : table[a]"), {9, 0, 0.5}), 0.5);
  EXPECT_EQ(value_at(formula_of("table[a]"), {6, 0, 0}), std::nullopt);
}

TEST(Formula, ItsSourceHasNoneOfTheText) {
  EXPECT_EQ(formula_of("my_table[a + 2 * 3] * x").source(), "times(to_real(look_up(look_ups,0,6,plus(a,whole(6)))),x)");
  for (const char* text : {"a); asm(", "a /* */", "x % 2", "table[x]", "a = 1"})
    EXPECT_THROW(formula_of(text), ExpressionError) << text;
}

}  // namespace
}  // namespace fmha
