#include "expression/expression.hpp"

#include <gmock/gmock.h>

#include <array>

#include "core/random.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

std::string value_of(const std::string& text) {
  return text_of(evaluate(text, [](const std::string& name) -> Value {
    if (name == "q.stride") return int64_t{96};
    if (name == "dtype") return std::string("bf16");
    throw ExpressionError("no {}", name);
  }));
}

TEST(Expression, FollowsC) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"1 + 2 * 3 - 4 - 5", "-2"},
      {"7 / 2 + -7 / 2 + -7 % 4", "-3"},
      {"7 / 2.0", "3.5"},
      {"float(4)", "4.0"},
      {"1 << 2 + 1 | 0x10 & 0x30", "24"},
      {"1 < 2 == 2 >= 2", "1"},
      {"0 && 1 || !0 && 3", "1"},
      {"0 ? 1 : 0 ? 2 : 3", "3"},
      {"1e-3 < .5", "1"},
      {"dtype == 'bf16' ? \"a b\" : ''", "a b"},
      {"ceil_div(q.stride, 64) + round_up(q.stride, 64) + ceil_div(-3, 2)", "129"},
      {"min(3, 2.5) + max(1, 2) + next_pow2(5) + int(log2(8) + sqrt(0.25))", "15.5"},
      {"0 && 1 / 0 || (1 ? 2 : unknown)", "1"},
  };
  for (const auto& [text, value] : cases) EXPECT_EQ(value_of(text), value) << text;
}

TEST(Expression, SaysWhatIsWrong) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "expected a number or a name at the end"},
      {"(1 + 2", "expected ')'"},
      {"1 = 1", "expected an operator at '= 1'"},
      {"4k + 1", "expected a number at '4k + 1'"},
      {"1 % 0", "divides by zero"},
      {"(1 << 62) * 2", "does not fit"},
      {"99999999999999999999", "expected a number"},
      {"1 << 64", "a shift must be"},
      {"1.5 % 2", "takes whole numbers"},
      {"dtype + 1", "'bf16' is not a number"},
      {"0 && ceildiv(1, 2)", "did you mean 'ceil_div'?"},
      {"min(1)", "takes 2 arguments"},
      {"int(1e30)", "does not fit"},
      {"'open", "not closed"},
      {std::string(5000, '('), "too deeply"},
      {std::string(5000, '-'), "too deeply"},
  };
  for (const auto& one : cases)
    EXPECT_THAT([&] { value_of(one.first); }, ThrowsMessage<ExpressionError>(HasSubstr(one.second))) << one.first;
}

TEST(Expression, DepthIsCountedThroughNames) {
  const std::function<Value(const std::string&)> look_up = [&](const std::string&) { return evaluate("-x", look_up); };
  EXPECT_THAT([&] { look_up("x"); }, ThrowsMessage<ExpressionError>(HasSubstr("too deeply")));
  EXPECT_EQ(value_of("(1)"), "1");
}

TEST(Expression, RandomTextHasAValueThatReadsBackOrAnError) {
  constexpr std::array kPieces{
      "1", "0", "63",   "0x7fffffffffffffff", "-",        "!", "+", "*", "/", "%", "<<", "==", "&&", "?", ":", "(",
      ")", ",", "min(", "next_pow2(",         "q.stride", " "};
  Random random(1);
  int valid = 0;
  for (int i = 0; i < 20000; ++i) {
    std::string text;
    for (auto count = 1 + random.below(7); count > 0; --count) text += kPieces.at(random.below(kPieces.size()));
    try {
      const std::string value = value_of(text);
      ++valid;
      ASSERT_EQ(value_of("(" + text + ") * 1"), value) << text;
    } catch (const ExpressionError&) {
      continue;
    }
  }
  EXPECT_GT(valid, 500);
}

}  // namespace
}  // namespace fmha
