#include "check/backward/head.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "check/matrix.hpp"
#include "core/number_format.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

/// The largest element and the longest row of a matrix.
struct Extent {
  double element = 0;
  double row = 0;

  void add(std::span<const double> values) {
    for (const double value : values) element = std::max(element, std::abs(value));
    row = std::max(row, norm_of(values));
  }
};

struct ColumnBound {
  bool is_tight;
  double scale;
  double of_value;
  double floor;
  double d_error;
};

FMHA_VECTORISED void bound_gradient(const ColumnBound bound, const double* sums, const double* errors,
                                    const double* drifts, int64_t columns, float* answer) {
#pragma omp simd
  for (int64_t i = 0; i < columns; ++i) {
    const double spread = bound.is_tight ? kDeviations * std::sqrt(std::abs(errors[i])) : errors[i];
    const double error = spread + bound.d_error * std::abs(drifts[i]) + bound.of_value * std::abs(sums[i]);
    answer[i] = static_cast<float>(bound.scale * sums[i]);
    answer[columns + i] = static_cast<float>(kSafety * (std::abs(bound.scale) * error + bound.floor));
  }
}

}  // namespace

GradientHead::GradientHead(const Problem& head_problem, const BackwardInputs& head_inputs, int64_t index,
                           const ReferenceOptions& options)
    : problem(&head_problem),
      inputs(&head_inputs),
      batch(index / problem->kv_heads),
      kv_head(index % problem->kv_heads),
      group(problem->group()),
      sequence(problem->sequence(batch)),
      is_tight(options.bounds == Bounds::kTight),
      roundoff(precision_of(problem->dtype).unit_roundoff) {
  std::vector<double> first(problem->hd), second(problem->hdv), o(problem->hdv);
  Extent q, d_o, k, v;
  double largest_lse = 0;
  for (int64_t row = 0; row < sequence.sq * group; ++row) {
    read_query(row, first.data(), second.data());
    q.add(first);
    d_o.add(second);
    inputs->given.o.read_row(index_of(query_row(row), *problem), o.data());
    const double sum = d.emplace_back(dot(o, second.data()));
    double terms = 0;
    for (size_t i = 0; i < o.size(); ++i)
      terms += is_tight ? o[i] * second[i] * o[i] * second[i] : std::abs(o[i] * second[i]);
    const double tiny = precision_of(problem->dtype).smallest_normal * norm_of(second);
    d_error.push_back(roundoff * (is_tight ? std::sqrt(4 * terms + 2 * sum * sum) + tiny
                                           : 2 * terms + std::abs(sum) + tiny * std::sqrt(problem->hdv)));
    const double given = inputs->given.lse_of(query_row(row));
    lse.push_back(std::isinf(given) ? std::numeric_limits<double>::infinity() : given);
    if (!std::isinf(given)) largest_lse = std::max(largest_lse, std::abs(given));
  }
  for (int64_t key = sequence.seen_keys().begin; key < sequence.seen_keys().end; ++key) {
    read_key(key, first.data(), second.data());
    k.add(first);
    v.add(second);
  }

  const double scale = std::abs(problem->softmax_scale());
  const double norms = scale * q.row * k.row;
  const auto keys = static_cast<double>(sequence.sk), rows = static_cast<double>(lse.size());
  drift = WeightError(*problem, options.bounds).drift(norms, norms, std::max(keys, rows)) + kLseSteps * largest_lse +
          (options.prescaled_q ? roundoff * norms : 0);
  // A bias that leaves any weight is within this of the LSE and the logit.
  constexpr double kBiasError = 0x1p-20, kLogitsOfWeight = 20;
  if (problem->alibi) drift += kBiasError * (largest_lse + norms + kLogitsOfWeight);
  relative = is_tight ? std::sqrt(2 * roundoff * roundoff + drift * drift) : 2 * roundoff + drift;
  dp_error = WeightError::fp32_dot_error(problem->hdv) * d_o.row * v.row;
  slope_error = problem->softcap ? 2 * WeightError::kTanhRelativeError : 0;

  // A kernel may scale dS before it rounds it, or after.
  const double step = roundoff * precision_of(problem->dtype).smallest_normal;
  const auto added = [&](double terms) {
    return step * (is_tight ? std::min(terms, kDeviations * std::sqrt(terms)) : terms);
  };
  underflow[kDq] = added(keys) * k.element * std::max(1.0, scale);
  underflow[kDk] = added(rows) * q.element * std::max(1.0, scale);
  underflow[kDv] = added(rows) * d_o.element;
}

void GradientHead::read_query(int64_t row, double* q, double* d_o) const {
  const int64_t index = index_of(query_row(row), *problem);
  inputs->forward.q.read_row(index, q);
  inputs->d_o.read_row(index, d_o);
}

void GradientHead::read_key(int64_t key, double* k, double* v) const {
  const int64_t index = inputs->forward.k.row_index(batch, key, kv_head);
  inputs->forward.k.read_row(index, k);
  inputs->forward.v.read_row(index, v);
}

GradientHead::Logit GradientHead::logit_of(double product) const {
  const double logit = capped(*problem, product * problem->softmax_scale());
  const double tanh = problem->softcap && has_slope ? logit / *problem->softcap : 0;
  return {logit, 1 - tanh * tanh};
}

void GradientHead::finish(Gradient gradient, const double* sums, const double* errors, float* answer,
                          double row_d_error, const double* drifts) const {
  const ColumnBound bound{
      .is_tight = is_tight,
      .scale = gradient == kDq || gradient == kDk ? problem->softmax_scale() : 1,
      .of_value = 2 * roundoff + drift,
      .floor = underflow[gradient] + roundoff * precision_of(problem->dtype).smallest_normal + kFlushed,
      .d_error = row_d_error * (is_tight ? kDeviations : 1)};
  bound_gradient(bound, sums, errors, drifts != nullptr ? drifts : sums,
                 gradient == kDsinks ? 1
                 : gradient == kDv   ? problem->hdv
                                     : problem->hd,
                 answer);
}

}  // namespace fmha
