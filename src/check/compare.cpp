#include "check/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>
#include <vector>

#include "check/bounds.hpp"
#include "core/math.hpp"
#include "core/number_format.hpp"
#include "core/parallel.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int64_t kElementsPerChunk = 1 << 19;
constexpr int64_t kMinGainRows = 32;

struct Products {
  double got_expected = 0;
  double got_got = 0;
  double expected_expected = 0;
};

struct RowScore {
  float worst_ratio;  ///< of the elements that are not NaN
  Products products;
};

FMHA_VECTORISED RowScore score_row(const float* got, const ExpectedRow expected, int64_t columns) {
  float worst = 0;
#pragma omp simd reduction(max : worst)
  for (int64_t d = 0; d < columns; ++d) {
    const float ratio = std::abs(got[d] * expected.signs[d] - expected.o[d]) / expected.o_bound[d];
    worst = ratio > worst ? ratio : worst;
  }
  double got_expected = 0, got_got = 0, expected_expected = 0;
#pragma omp simd reduction(+ : got_expected, got_got, expected_expected)
  for (int64_t d = 0; d < columns; ++d) {
    const double value = got[d] * expected.signs[d];
    const double exact = expected.o[d];
    got_expected += value * exact;
    got_got += value * value;
    expected_expected += exact * exact;
  }
  return {worst, {got_expected, got_got, expected_expected}};
}

FMHA_VECTORISED bool all_finite(const float* values, int64_t count) {
  int others = 0;
#pragma omp simd reduction(+ : others)
  for (int64_t d = 0; d < count; ++d) others += std::abs(values[d]) <= std::numeric_limits<float>::max() ? 0 : 1;
  return others == 0;
}

/// The first row with the largest ratio.
struct WorstRow {
  double ratio = 0;
  int64_t index = -1;

  void consider(const WorstRow& other) {
    if (other.ratio > ratio || index < 0) *this = other;
  }
};

struct Tally {
  WorstRow o;
  WorstRow lse;
  Products products;
  int64_t compared_rows = 0;
  int64_t nan_count = 0;
  int64_t gain_rows = 0;
  double gain_sum = 0;
  double gain_squares = 0;

  void add(const Products& more) {
    products.got_expected += more.got_expected;
    products.got_got += more.got_got;
    products.expected_expected += more.expected_expected;
  }

  void add(const Tally& more) {
    o.consider(more.o);
    lse.consider(more.lse);
    add(more.products);
    compared_rows += more.compared_rows;
    nan_count += more.nan_count;
    gain_rows += more.gain_rows;
    gain_sum += more.gain_sum;
    gain_squares += more.gain_squares;
  }
};

class Comparer {
 public:
  Comparer(const Problem& problem, const Inputs& inputs, const Expectation& expectation, const Outputs& outputs)
      : problem_(problem), inputs_(inputs), expectation_(expectation), outputs_(outputs) {}

  /// Chunks are merged in order, so the figures do not depend on the number of cores.
  Tally tally() const {
    const int64_t chunk = ceil_div(kElementsPerChunk, problem_.hdv);
    std::vector<Tally> parts(ceil_div(row_count(problem_), chunk));
    parallel_chunks(row_count(problem_), chunk, [&](int64_t begin, int64_t end) {
      Tally part;
      std::vector<float> got(problem_.hdv);
      for (int64_t index = begin; index < end; ++index) {
        if (is_padding(row_at(index, problem_), problem_)) continue;
        outputs_.o.read_row(index, got.data());
        tally_o(index, got, part);
        if (outputs_.lse) tally_lse(index, part);
      }
      parts[begin / chunk] = part;
    });
    Tally total;
    for (const Tally& part : parts) total.add(part);
    return total;
  }

  Element worst_of_o(int64_t index) const {
    const RowId row = row_at(index, problem_);
    Element worst;
    double worst_ratio = -1;
    for (int64_t d = 0; d < problem_.hdv; ++d) {
      Element element{"o", row.batch, row.head, row.token, d, outputs_.o.at(index, d), 0, kInfinity};
      if (expectation_.covers(index)) {
        const ExpectedRow expected = expectation_.row(index);
        element.expected = expected.o[d] * expected.signs[d];
        element.bound = expected.o_bound[d];
      }
      const double ratio = error_ratio(element.got, element.expected, element.bound);
      if (ratio > worst_ratio) std::tie(worst, worst_ratio) = std::pair(element, ratio);
    }
    return worst;
  }

  Element lse_at(int64_t index) const {
    const RowId row = row_at(index, problem_);
    const ExpectedRow expected =
        expectation_.covers(index) ? expectation_.row(index) : ExpectedRow{.lse_bound = kInfinity};
    return {"lse", row.batch, row.head, row.token, 0, outputs_.lse_of(row), expected.lse, expected.lse_bound};
  }

 private:
  /// Over very few keys of an fp8 cache, O is a scale times one of eight mantissas, which always rounds the same way.
  bool rounds_at_random(const RowId& row) const {
    constexpr int64_t kMinKeys = 8;
    const std::span<const int32_t> list = inputs_.indices_of(row);
    if (!problem_.fp8_cache && !problem_.nvfp4_cache) return true;
    return !problem_.has_pair_rules() &&
           keys_of(row, problem_).size() + std::ssize(list) - std::ranges::count(list, kNoKey) >= kMinKeys;
  }

  void tally_o(int64_t index, const std::vector<float>& got, Tally& tally) const {
    if (!all_finite(got.data(), problem_.hdv)) {
      tally.nan_count += std::ranges::count_if(got, [](float value) { return std::isnan(value); });
      tally.o.consider({kInfinity, index});
    }
    if (!expectation_.covers(index)) return;
    const RowScore score = score_row(got.data(), expectation_.row(index), problem_.hdv);
    ++tally.compared_rows;
    tally.o.consider({score.worst_ratio, index});
    tally.add(score.products);
    if (underflows(score.products) || !rounds_at_random(row_at(index, problem_))) return;
    const double gain = score.products.got_expected / score.products.expected_expected - 1;
    ++tally.gain_rows;
    tally.gain_sum += gain;
    tally.gain_squares += gain * gain;
  }

  /// A sink can leave a row so small that it rounds to zero, which is no random error.
  bool underflows(const Products& row) const {
    const Precision output = precision_of(problem_.o_dtype());
    const double smallest = output.smallest_normal + kFlushed / output.unit_roundoff;
    return row.expected_expected < smallest * smallest * static_cast<double>(problem_.hdv);
  }

  void tally_lse(int64_t index, Tally& tally) const {
    const RowId row = row_at(index, problem_);
    const double got = outputs_.lse_of(row);
    tally.nan_count += std::isnan(got) ? 1 : 0;
    if (expectation_.covers(index))
      tally.lse.consider({lse_error_ratio(got, expectation_.row(index)), index});
    else if (problem_.has_pair_mask() && std::isfinite(got))
      return;  // proving that each row has a key would cost as much as the sample
    else if (is_empty(row, problem_, inputs_, outputs_.lse_without_sink) ? !std::isinf(got) : !std::isfinite(got))
      tally.lse.consider({kInfinity, index});
  }

  const Problem& problem_;
  const Inputs& inputs_;
  const Expectation& expectation_;
  const Outputs& outputs_;
};

/// 0 where it is undefined, unless both sides are zero.
double cosine_of(const Products& products) {
  if (products.got_got == 0 && products.expected_expected == 0) return 1;
  const double cosine = products.got_expected / std::sqrt(products.got_got) / std::sqrt(products.expected_expected);
  return std::isfinite(cosine) ? std::clamp(cosine, -1.0, 1.0) : 0;
}

/// The rows' mean gain, over what rounding and chance allow it to be.
std::optional<double> gain_ratio_of(const Tally& tally, int64_t independent_rows, DType dtype) {
  constexpr double kGainDeviations = 6;
  const int64_t rows = std::min(tally.gain_rows, independent_rows);
  if (rows < kMinGainRows) return std::nullopt;
  const double mean = tally.gain_sum / static_cast<double>(tally.gain_rows);
  const double variance = std::max(0.0, tally.gain_squares / static_cast<double>(tally.gain_rows) - mean * mean);
  const double allowed =
      precision_of(dtype).unit_roundoff / 4 + kGainDeviations * std::sqrt(variance / static_cast<double>(rows));
  return error_ratio(mean, 0, allowed);
}

std::string describe(const Element& element, double ratio) {
  const std::string column = element.tensor == "o" ? fmt::format(", column {}", element.column) : "";
  const std::string what = fmt::format(
      "{} is {:.6g} at batch {}, head {}, row {}{}", element.tensor == "o" ? "O" : "LSE",
      std::isnan(element.got) ? std::abs(element.got) : element.got, element.batch, element.head, element.row, column);
  if (std::isinf(element.bound)) return what;
  if (std::isinf(ratio)) return fmt::format("{} and should be {:.6g}", what, element.expected);
  return fmt::format("{} and should be {:.6g}: {:.3g} times the bound", what, element.expected, ratio);
}

std::string reason_for(const Comparison& comparison, const Criteria& criteria, double mean_gain) {
  if (comparison.worst_ratio > 1) return describe(*comparison.worst, comparison.worst_ratio);
  if (comparison.lse_worst_ratio > 1) return describe(*comparison.worst, comparison.lse_worst_ratio);
  if (comparison.gain_ratio > 1)
    return fmt::format("O is {:.2g}% too {} on average: {:.3g} times the bound", 100 * std::abs(mean_gain),
                       mean_gain < 0 ? "small" : "large", *comparison.gain_ratio);
  if (criteria.min_cosine && comparison.cosine < *criteria.min_cosine)
    return fmt::format("the cosine is {:.7f}, below {}", comparison.cosine, *criteria.min_cosine);
  return "";
}

}  // namespace

double error_ratio(double got, double expected, double bound) {
  const double ratio = std::abs(got - expected) / bound;
  return std::isnan(ratio) ? kInfinity : ratio;
}

double lse_error_ratio(double got, const ExpectedRow& expected) {
  if (std::isinf(expected.lse)) return std::isinf(got) ? 0 : kInfinity;
  return error_ratio(got, expected.lse, expected.lse_bound);
}

Comparison compare(const Problem& problem, const Inputs& inputs, const Expectation& expectation, const Outputs& outputs,
                   const Criteria& criteria) {
  const Comparer comparer(problem, inputs, expectation, outputs);
  const Tally tally = comparer.tally();
  const int64_t per_row = problem.hdv + (outputs.lse ? 1 : 0);
  // A wrong O says more than a wrong LSE does.
  const bool lse_is_worst = tally.o.ratio <= 1 && tally.lse.ratio > tally.o.ratio;
  Comparison comparison{.inputs = criteria.inputs,
                        .method = std::string(name_of(expectation.method())),
                        .cosine = cosine_of(tally.products),
                        .worst_ratio = tally.o.ratio,
                        .lse_worst_ratio = tally.lse.ratio,
                        .compared_elements = tally.compared_rows * per_row,
                        .total_elements = real_row_count(problem) * per_row,
                        .nan_count = tally.nan_count,
                        .worst = lse_is_worst ? comparer.lse_at(tally.lse.index) : comparer.worst_of_o(tally.o.index)};
  if (criteria.gain_test) comparison.gain_ratio = gain_ratio_of(tally, expectation.answer_count(), problem.dtype);
  comparison.reason = reason_for(comparison, criteria, tally.gain_sum / static_cast<double>(tally.gain_rows));
  comparison.passed = comparison.reason.empty();
  return comparison;
}

void add_comparison(Verdict& verdict, Comparison comparison) {
  verdict.cosine = verdict.comparisons.empty() ? comparison.cosine : std::min(verdict.cosine, comparison.cosine);
  verdict.worst_ratio = std::max(verdict.worst_ratio, comparison.worst_ratio);
  verdict.lse_worst_ratio = std::max(verdict.lse_worst_ratio, comparison.lse_worst_ratio);
  verdict.comparisons.push_back(std::move(comparison));
}

}  // namespace fmha
