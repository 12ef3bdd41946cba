#include "probes/nearest_answer.hpp"

#include <gmock/gmock.h>

#include <cmath>

#include "probes/probe.hpp"

namespace fmha {
namespace {

using testing::HasSubstr;

class NearestAnswer : public testing::Test {
 protected:
  std::string of(const Values::Formula& got) const { return nearest_wrong_answer({128, 128, got}, in.probs, in.v); }

  const ProbeInputs in = make_inputs({abi::Stage::kTwoMma, 128}, ProbeData::kGauss);
  const Values right = in.probs * in.v;
};

TEST_F(NearestAnswer, PrintsAPermutation) {
  EXPECT_THAT(of([&](int i, int j) { return right(i, j < 16 ? j ^ 8 : j); }),
              testing::EndsWith("columns permuted: 0-7 hold 8-15, 8-15 hold 0-7"));
  EXPECT_THAT(of([&](int i, int j) { return right(i == 5 ? 9 : i, j); }),
              testing::EndsWith("rows permuted: 5 holds 9"));
}

TEST_F(NearestAnswer, NamesSimpleMistakes) {
  EXPECT_THAT(nearest_wrong_answer(in.probs * in.v.transposed(), in.probs, in.v), HasSubstr("B transposed"));
  EXPECT_EQ(of([&](int i, int j) { return 0.5 * right(i, j); }), "the product times 0.5");
  EXPECT_THAT(of([&](int i, int j) { return i == 0 ? NAN : right(i, j); }), HasSubstr("128 elements unwritten"));
}

TEST_F(NearestAnswer, DoesNotGuessAtNoise) {
  EXPECT_THAT(of([&](int i, int j) { return right(i, j) + 8 * in.q(i, j); }), testing::StartsWith("unknown"));
}

}  // namespace
}  // namespace fmha
