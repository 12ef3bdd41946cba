// The bounds, against models of the coarse arithmetic that right kernels use.

#include <gtest/gtest.h>

#include <cmath>
#include <span>

#include "check/trial.hpp"
#include "core/number_format.hpp"
#include "support/plain_attention.hpp"

namespace fmha {
namespace {

constexpr size_t kMmaDepth = 32;
constexpr int kKeptBits = 13;

double cut(double value, int exponent) {
  return std::ldexp(std::trunc(std::ldexp(value, kKeptBits - exponent)), exponent - kKeptBits);
}

/// Hopper's fp8 MMA: 32 products and the sum so far are cut to the largest one's 13 bits, and so is the new sum.
double coarse_sum(std::span<const double> products) {
  double sum = 0;
  for (size_t first = 0; first < products.size(); first += kMmaDepth) {
    const auto step = products.subspan(first, std::min(kMmaDepth, products.size() - first));
    double largest = std::abs(sum);
    for (const double product : step) largest = std::max(largest, std::abs(product));
    if (largest == 0) continue;
    sum = cut(sum, std::ilogb(largest));
    for (const double product : step) sum += cut(product, std::ilogb(largest));
    if (sum != 0) sum = cut(sum, std::ilogb(sum));
  }
  return sum;
}

/// One unmasked head in fp8, which moves O out of the MMA's accumulator after every `run` keys.
Outputs fp8_kernel(const Problem& problem, const Inputs& inputs, int64_t run) {
  Outputs outputs(problem);
  for (int64_t token = 0; token < problem.sq; ++token) {
    std::vector<double> weights(problem.sk), products(problem.hd);
    for (int64_t key = 0; key < problem.sk; ++key) {
      for (int64_t d = 0; d < problem.hd; ++d) products[d] = inputs.q.at(token, d) * inputs.k.at(key, d);
      weights[key] = coarse_sum(products) * problem.softmax_scale() * inputs.scales.of_logits();
    }
    const double maximum = std::ranges::max(weights);
    double total = 0;
    for (double& weight : weights) {
      total += std::exp(weight - maximum);
      weight = round_to(static_cast<float>(std::exp(weight - maximum)), DType::kFp8);
    }
    PlainRow row{std::vector<double>(problem.hdv), maximum + std::log(total)};
    products.resize(problem.sk);
    for (int64_t d = 0; d < problem.hdv; ++d) {
      for (int64_t key = 0; key < problem.sk; ++key) products[key] = weights[key] * inputs.v.at(key, d);
      for (int64_t first = 0; first < problem.sk; first += run)
        row.o[d] +=
            coarse_sum(std::span(products).subspan(first, std::min(run, problem.sk - first))) * inputs.scales.v / total;
    }
    store_row(problem, {.token = token}, row, outputs);
  }
  return outputs;
}

TEST(Fp8Bounds, AdmitHoppersAccumulatorOnOrdinaryRows) {
  for (const Problem& problem : {Problem{.sq = 64, .sk = 2, .hd = 256, .hdv = 8, .dtype = DType::kFp8},
                                 Problem{.sq = 32, .sk = 100, .hd = 64, .hdv = 8, .dtype = DType::kFp8},
                                 Problem{.sq = 2, .sk = 2000, .hd = 128, .hdv = 16, .dtype = DType::kFp8}}) {
    Inputs inputs(problem);
    for (const Pattern pattern : patterns_named(pattern_names())) {
      Trial trial = Trial::of_pattern(pattern, problem, {}, inputs);
      const Comparison comparison = trial.judge(fp8_kernel(problem, inputs, problem.sk), false);
      EXPECT_TRUE(comparison.passed) << id_of(problem) << ", " << name_of(pattern) << ": " << comparison.reason;
    }
  }
}

TEST(Fp8Bounds, TheFlatPatternShowsAnAccumulatorThatStopsGrowing) {
  const Problem problem{.sk = 32768, .hd = 16, .hdv = 1, .dtype = DType::kFp8};
  Inputs inputs(problem);
  Trial trial = Trial::of_pattern(Pattern::kFlat, problem, {}, inputs);
  EXPECT_TRUE(trial.judge(fp8_kernel(problem, inputs, 128), false).passed);
  EXPECT_GT(trial.judge(fp8_kernel(problem, inputs, problem.sk), false).worst_ratio, 2);
}

TEST(SoftcapBounds, AdmitTheErrorOfTanhApproxAndNotEightTimesThat) {
  const Problem problem{.sq = 8, .sk = 100, .dtype = DType::kFp16, .softcap = 50};
  Inputs inputs(problem);
  Trial trial = Trial::of_pattern(Pattern::kOffset, problem, {}, inputs);
  const auto passes_with = [&](double relative_error) {
    Problem inexact = problem;  // the same argument of tanh, and a result that much larger
    inexact.softcap = 50 * (1 + relative_error);
    inexact.scale = problem.softmax_scale() * (1 + relative_error);
    return trial.judge(plain_attention(inexact, inputs), false).passed;
  };
  EXPECT_TRUE(passes_with(0x1p-11));
  EXPECT_FALSE(passes_with(0x1p-8));
}

}  // namespace
}  // namespace fmha
