#include "check/backward/compare.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "core/math.hpp"
#include "core/number_format.hpp"
#include "core/parallel.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

struct GradientTally {
  double worst = 0;
  int64_t worst_row = -1;
  double got_expected = 0, got_got = 0, expected_expected = 0, bound_bound = 0;
  int64_t compared = 0, total = 0, nans = 0;

  void add(const GradientTally& more) {
    if (more.worst_row >= 0 && (more.worst > worst || worst_row < 0))
      std::tie(worst, worst_row) = std::pair(more.worst, more.worst_row);
    got_expected += more.got_expected;
    got_got += more.got_got;
    expected_expected += more.expected_expected;
    bound_bound += more.bound_bound;
    compared += more.compared;
    total += more.total;
    nans += more.nans;
  }
};

FMHA_VECTORISED GradientTally tally_gradient_row(const float* got, const float* values, const float* bounds,
                                                 int64_t columns) {
  float worst = 0;
  int nans = 0, others = 0;
#pragma omp simd reduction(+ : nans, others)
  for (int64_t d = 0; d < columns; ++d) {
    nans += std::isnan(got[d]) ? 1 : 0;
    others += std::abs(got[d]) <= std::numeric_limits<float>::max() ? 0 : 1;
  }
  double got_expected = 0, got_got = 0, expected_expected = 0, bound_bound = 0;
  const int64_t compared = values != nullptr ? columns : 0;
#pragma omp simd reduction(max : worst) reduction(+ : got_expected, got_got, expected_expected, bound_bound)
  for (int64_t d = 0; d < compared; ++d) {
    const float ratio = std::abs(got[d] - values[d]) / bounds[d];
    worst = ratio > worst ? ratio : worst;
    got_expected += double{got[d]} * values[d];
    got_got += double{got[d]} * got[d];
    expected_expected += double{values[d]} * values[d];
    bound_bound += double{bounds[d]} * bounds[d];
  }
  return {others > 0 ? std::numeric_limits<double>::infinity() : worst,
          -1,
          got_expected,
          got_got,
          expected_expected,
          bound_bound,
          compared,
          columns,
          nans};
}

/// Chunks are merged in order, so the figures do not depend on the number of cores.
GradientTally tally_gradient(const GradientEvidence& evidence, Gradient gradient) {
  const ExpectedGradient& expected = evidence.expected[gradient];
  const GradientShape& shape = expected.shape();
  const int64_t chunk = ceil_div(int64_t{1} << 19, shape.columns);
  std::vector<GradientTally> parts(ceil_div(shape.rows(), chunk));
  parallel_chunks(shape.rows(), chunk, [&](int64_t begin, int64_t end) {
    std::vector<float> got(shape.columns);
    GradientTally part;
    for (int64_t row = begin; row < end; ++row) {
      if (shape.is_padding(shape.row_at(row))) continue;
      evidence.read(gradient, row, got.data());
      GradientTally one = tally_gradient_row(got.data(), expected.covers(row) ? expected.values(row) : nullptr,
                                             expected.bounds(row), shape.columns);
      one.worst_row = row;
      part.add(one);
    }
    parts[begin / chunk] = part;
  });
  GradientTally total;
  for (const GradientTally& part : parts) total.add(part);
  return total;
}

Element worst_element(const GradientEvidence& evidence, Gradient gradient, int64_t row) {
  const ExpectedGradient& expected = evidence.expected[gradient];
  const std::vector<double> ratios = evidence.ratios(gradient, row);
  const int64_t column = std::ranges::max_element(ratios) - ratios.begin();
  std::vector<float> got(ratios.size());
  evidence.read(gradient, row, got.data());
  const RowId id = expected.shape().row_at(row);
  const bool covers = expected.covers(row);
  return {std::string(kind_of(gradient).name),
          id.batch,
          id.head,
          id.token,
          column,
          got[column],
          covers ? expected.values(row)[column] : 0,
          covers ? expected.bounds(row)[column] : std::numeric_limits<double>::infinity()};
}

std::string describe_gradient(Gradient gradient, const Element& element, double ratio) {
  const std::string place = gradient == kDsinks
                                ? fmt::format("head {}", element.head)
                                : fmt::format("batch {}, head {}, {} {}, column {}", element.batch, element.head,
                                              gradient == kDq ? "row" : "key", element.row, element.column);
  std::string text = fmt::format("{} is {:.6g} at {}", kind_of(gradient).title,
                                 std::isnan(element.got) ? std::abs(element.got) : element.got, place);
  if (!std::isinf(element.bound)) text += fmt::format(" and should be {:.6g}", element.expected);
  if (!std::isinf(ratio)) text += fmt::format(": {:.3g} times the bound", ratio);
  return text;
}

}  // namespace

void GradientEvidence::read(Gradient gradient, int64_t row, float* to) const {
  if (gradient == kDsinks)
    *to = got[gradient].value().at(0, row);
  else
    got[gradient].value().read_row(row, to);
}

std::vector<double> GradientEvidence::ratios(Gradient gradient, int64_t row) const {
  const ExpectedGradient& answers = expected[gradient];
  std::vector<float> values(answers.shape().columns);
  read(gradient, row, values.data());
  std::vector<double> all(values.size());
  for (size_t d = 0; d < all.size(); ++d)
    all[d] = answers.covers(row) ? error_ratio(values[d], answers.values(row)[d], answers.bounds(row)[d])
                                 : error_ratio(values[d], 0, std::numeric_limits<double>::infinity());
  return all;
}

Comparison compare_gradients(const GradientEvidence& evidence, const Criteria& criteria) {
  // A gradient that nearly cancels, as dQ does over one key, is mostly rounding and has no cosine to speak of.
  constexpr double kMinSquaresOverBounds = 16;
  Comparison comparison{.inputs = criteria.inputs, .cosine = 1};
  for (const Gradient gradient : kGradients) {
    if (!evidence.got[gradient]) continue;
    const GradientTally tally = tally_gradient(evidence, gradient);
    comparison.gradient_ratios[std::string(kind_of(gradient).name)] = tally.worst;
    comparison.compared_elements += tally.compared;
    comparison.total_elements += tally.total;
    comparison.nan_count += tally.nans;
    if (tally.expected_expected > kMinSquaresOverBounds * tally.bound_bound) {
      const double cosine = tally.got_expected / std::sqrt(tally.got_got) / std::sqrt(tally.expected_expected);
      comparison.cosine = std::min(comparison.cosine, std::isfinite(cosine) ? cosine : 0);
    }
    if (tally.worst_row < 0 || (comparison.worst && tally.worst <= comparison.worst_ratio)) continue;
    comparison.worst_ratio = tally.worst;
    comparison.worst = worst_element(evidence, gradient, tally.worst_row);
    if (tally.worst > 1) comparison.reason = describe_gradient(gradient, *comparison.worst, tally.worst);
  }
  if (comparison.reason.empty() && criteria.min_cosine && comparison.cosine < *criteria.min_cosine)
    comparison.reason = fmt::format("the cosine is {:.7f}, below {}", comparison.cosine, *criteria.min_cosine);
  comparison.passed = comparison.reason.empty();
  return comparison;
}

}  // namespace fmha
