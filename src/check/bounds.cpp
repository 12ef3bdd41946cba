#include "check/bounds.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "check/exponential.hpp"
#include "check/matrix.hpp"
#include "core/math.hpp"
#include "core/number_format.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

/// `kept` is the least that the kernel's sum of weights may be.
FMHA_VECTORISED void bound_columns(const RowSums sums, double kept, bool tight, Precision output, RowAnswer& answer) {
  const double* o = answer.o.data();
  double* bound = answer.o_bound.data();
  const size_t columns = answer.o.size();
#pragma omp simd
  for (size_t d = 0; d < columns; ++d) {
    const double hard = sums.absolute_errors[d];
    const double likely = kDeviations * std::sqrt(sums.squared_errors[d]) + std::abs(sums.signed_errors[d]);
    const double numerator = sums.value_scale * (tight && likely < hard ? likely : hard);
    const double size = std::abs(o[d]);
    const double stored = output.unit_roundoff * (size + output.smallest_normal) + kFlushed;
    bound[d] = kSafety * ((numerator + sums.error * size) / kept + stored);
  }
}

}  // namespace

std::vector<double> scaled_query(const Problem& problem, const Inputs& inputs, int64_t row, bool prescaled) {
  std::vector<double> query(problem.hd);
  inputs.q.read_row(row, query.data());
  const double scale = problem.softmax_scale() * inputs.scales.of_logits();
  const auto scale_log2 = static_cast<float>(scale * std::numbers::log2e);
  for (double& value : query)
    value =
        prescaled ? round_to(static_cast<float>(value) * scale_log2, problem.dtype) * std::numbers::ln2 : value * scale;
  return query;
}

double capped(const Problem& problem, double product) {
  return problem.softcap ? *problem.softcap * std::tanh(product / *problem.softcap) : product;
}

double norm_of(std::span<const double> values) { return std::sqrt(dot(values, values.data())); }

WeightError::WeightError(const Problem& problem, Bounds bounds, double key_error)
    : roundoff_(precision_of(problem.dtype).unit_roundoff),
      underflow_step_(roundoff_ * precision_of(problem.dtype).smallest_normal),
      dot_error_(dot_error(problem, bounds) + key_error),
      cap_(problem.softcap.value_or(0)),
      min_drift_(kExpError + kTanhError * cap_ + key_error) {}

Weights WeightError::of_sink(double sink, double maximum, double keys) const {
  constexpr double kMaxExponent = 300;                           // past this, O is zero in any type
  const double exponent = sink == maximum ? 0 : sink - maximum;  // both may be infinite
  const double weight = exponent > 0 ? std::exp(std::min(exponent, kMaxExponent)) : exp_nonpositive(exponent);
  return {weight, std::isinf(sink) ? 0 : (*this)(weight, sink, std::abs(sink), keys)};
}

/// Hopper's fp8 MMA adds 32 products to its sum by cutting each, the old sum and the new one to 13 bits below the
/// largest of them, which is at most `norms`. A cut has its term's sign, so on random data they add as a random walk.
double WeightError::dot_error(const Problem& problem, Bounds bounds) {
  constexpr double kFp8Cut = 0x1p-13;
  constexpr int64_t kFp8Products = 32;
  const auto terms = static_cast<double>(problem.hd);
  if (problem.dtype != DType::kFp8) return fp32_dot_error(problem.hd);
  const double likely = kDeviations / kSafety * std::sqrt(terms / 3);  // a uniform cut's mean square is a third
  const double product_cuts = bounds == Bounds::kTight ? std::min(terms, likely) : terms;
  return kFp8Cut * (product_cuts + 2 * static_cast<double>(ceil_div(problem.hd, kFp8Products)));
}

void finish_row(const RowSums& sums, Bounds bounds, DType output_dtype, RowAnswer& answer) {
  RowSums of_o = sums;
  of_o.weight += sums.sink_outside_lse.sum;
  of_o.error += sums.sink_outside_lse.error;
  const bool sees_keys = sums.weight > 0;
  const double factor = sees_keys ? sums.value_scale / of_o.weight : 0;
  std::transform(sums.values, sums.values + answer.o.size(), answer.o.begin(),
                 [&](double sum) { return sum * factor; });
  answer.lse = sees_keys ? sums.maximum + std::log(sums.weight) : -std::numeric_limits<double>::infinity();
  if (bounds == Bounds::kNone) return;

  const auto kept = [](const RowSums& of) { return std::max(of.weight - of.error, 0.5); };  // the largest weight is 1
  bound_columns(of_o, kept(of_o), bounds == Bounds::kTight, precision_of(output_dtype), answer);
  answer.lse_bound = sees_keys ? kSafety * sums.error / kept(sums) + kLseSteps * std::abs(answer.lse) : 0;
}

}  // namespace fmha
