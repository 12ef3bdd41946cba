#include "probes/judge.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "probes/nearest_answer.hpp"

namespace fmha {
namespace {

using abi::Stage;

constexpr double kMinCosine = 0.9999;

/// A matrix that a kernel wrote, and the two whose product it should be.
struct Product {
  std::string_view name;
  const Values& got;
  Values a;
  Values b;
};

std::vector<Product> products_of(Stage stage, const ProbeInputs& inputs, const ProbeOutputs& outputs) {
  std::vector<Product> products;
  if (stage != Stage::kSharedP) products.push_back({"S", outputs.scores, inputs.q, inputs.k.transposed()});
  if (stage == Stage::kQk || stage == Stage::kHandoff) return products;
  const bool probs_are_scores = stage == Stage::kIdentitySoftmax || stage == Stage::kSharedKv;
  products.push_back({"O", outputs.output,
                      probs_are_scores ? (inputs.q * inputs.k.transposed()).rounded_to_bf16() : inputs.probs,
                      stage == Stage::kSharedKv ? inputs.k : inputs.v});
  return products;
}

Comparison compare(const Product& product, bool exact, std::string inputs) {
  const Values right = product.a * product.b;
  const std::vector<float>& got = product.got.elements();
  Comparison comparison{
      .inputs = std::move(inputs),
      .method = "full",
      .cosine = dot(product.got, right) / std::sqrt(dot(product.got, product.got) * dot(right, right)),
      .compared_elements = std::ssize(got),
      .total_elements = std::ssize(got),
      .nan_count = std::ranges::count_if(got, [](float value) { return std::isnan(value); })};
  comparison.passed = exact ? got == right.elements() : comparison.cosine > kMinCosine;
  if (!comparison.passed)
    comparison.reason = fmt::format("{} is {}. Nearest wrong answer: {}", comparison.inputs,
                                    exact ? "not exact" : fmt::format("not above a cosine of {}", kMinCosine),
                                    nearest_wrong_answer(product.got, product.a, product.b));
  return comparison;
}

std::string summarise(const Comparison& comparison, const Values& got) {
  float min = HUGE_VALF, max = -HUGE_VALF;
  for (const float value : got.elements()) {
    min = std::fmin(min, value);
    max = std::fmax(max, value);
  }
  return fmt::format("{}: {}, cosine {:.6f}, {} NaN, range [{:g}, {:g}]", comparison.inputs,
                     comparison.passed ? "right" : "WRONG", comparison.cosine, comparison.nan_count, min, max);
}

/// Each coded score says which cell the MMA put it in, and its place in `scores` which thread and register got it.
void describe_tmem(const ProbeKernel& kernel, const ProbeOutputs& outputs, std::vector<std::string>& notes) {
  const auto span = [&](int matrix, int width) {
    const double first = outputs.columns(0, matrix);
    return fmt::format("{:g}-{:g}", first, first + width - 1);
  };
  notes.push_back(fmt::format("columns: S {} (fp32), P {} (packed pairs), O {} (fp32)", span(0, abi::kUmmaKeys),
                              span(1, abi::kUmmaKeys / 2), span(2, kernel.hd)));
  for (const int thread : {0, 1, 31, 32, 64, 96, 127}) {
    std::string line = fmt::format("thread {:>3}:", thread);
    for (const int index : {0, 1, 32, 127}) {
      const float code = outputs.scores(thread, index);
      line += fmt::format("  r{} = lane {:>3g}, column {:g}", index, std::floor(code / abi::kUmmaKeys),
                          std::fmod(code, abi::kUmmaKeys));
    }
    notes.push_back(std::move(line));
  }
}

}  // namespace

void judge_probe(const ProbeKernel& kernel, ProbeData data, const ProbeInputs& inputs, const ProbeOutputs& outputs,
                 Verdict& verdict, std::vector<std::string>& notes) {
  if (data == ProbeData::kScoreCodes) describe_tmem(kernel, outputs, notes);
  for (const Product& product : products_of(kernel.stage, inputs, outputs)) {
    Comparison comparison =
        compare(product, data != ProbeData::kGauss, fmt::format("{} ({})", product.name, describe(kernel, data)));
    notes.push_back(summarise(comparison, product.got));
    if (verdict.comparisons.empty() || !(comparison.cosine >= verdict.cosine)) verdict.cosine = comparison.cosine;
    verdict.comparisons.push_back(std::move(comparison));
  }
}

}  // namespace fmha
