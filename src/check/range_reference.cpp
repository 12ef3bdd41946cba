#include "check/range_reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "check/exponential.hpp"
#include "check/matrix.hpp"
#include "core/math.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

constexpr int64_t kBodyAlignment = 256;
constexpr double kNoLogit = std::numeric_limits<double>::lowest();

enum Array : uint8_t { kValues, kAbsoluteErrors, kSignedErrors, kSquaredErrors, kArrays };

FMHA_VECTORISED void accumulate(const double* v, int64_t count, double weight, double error, double* sums) {
#pragma omp simd
  for (int64_t d = 0; d < count; ++d) {
    const double term = error * v[d];
    sums[kValues * count + d] += weight * v[d];
    sums[kAbsoluteErrors * count + d] += std::abs(term);
    sums[kSignedErrors * count + d] += term;
    sums[kSquaredErrors * count + d] += term * term;
  }
}

}  // namespace

RangeReference::RangeReference(const Problem& problem, const Inputs& inputs, int64_t query_row,
                               std::optional<double> sink, const ReferenceOptions& options)
    : problem_(problem),
      inputs_(inputs),
      bounds_(options.bounds),
      error_of_(problem, options.bounds),
      sink_(sink),
      lse_without_sink_(options.lse_without_sink),
      keys_(problem.sk),
      body_sums_{.columns = std::vector<double>(kArrays * problem.hdv)},
      widened_(std::max(problem.hd, problem.hdv)),
      answer_(problem.hdv) {
  const std::vector<double> query = scaled_query(problem, inputs, query_row, options.prescaled_q);
  const double query_norm = norm_of(query);
  for (int64_t key = 0; key < problem.sk; ++key) {
    inputs.k.read_row(key, widened_.data());
    keys_[key] = {capped(problem, dot(query, widened_.data())),
                  query_norm * norm_of(std::span(widened_).first(problem.hd))};
  }
}

const RowAnswer& RangeReference::answer_over(KeyRange keys) {
  extend_body({std::min(round_up(keys.begin, kBodyAlignment), keys.end), keys.end});
  double maximum = lse_without_sink_ ? highest_ : std::max(highest_, sink_.value_or(kNoLogit));
  for (int64_t key = keys.begin; key < body_.begin; ++key) maximum = std::max(maximum, keys_[key].logit);
  if (maximum != maximum_) move_maximum(maximum);
  while (summed_end_ < body_.end) add_key(summed_end_++, body_sums_);

  Sums sums = body_sums_;
  for (int64_t key = keys.begin; key < body_.begin; ++key) add_key(key, sums);
  const auto array = [&](Array which) { return &sums.columns[which * problem_.hdv]; };
  RowSums row{.value_scale = inputs_.scales.v,
              .maximum = maximum_,
              .weight = sums.weight,
              .error = sums.error,
              .values = array(kValues),
              .absolute_errors = array(kAbsoluteErrors),
              .signed_errors = array(kSignedErrors),
              .squared_errors = array(kSquaredErrors)};
  if (sink_)
    row.add_sink(error_of_.of_sink(*sink_, maximum_, static_cast<double>(longest_row(problem_))), lse_without_sink_);
  finish_row(row, bounds_, problem_.o_dtype(), answer_);
  return answer_;
}

void RangeReference::extend_body(KeyRange body) {
  if (body.begin != body_.begin || body.end < body_.end) {
    body_ = {body.begin, body.begin};
    lowest_ = -kNoLogit;
    highest_ = kNoLogit;
    scale_body(0);
  }
  for (; body_.end < body.end; ++body_.end) {
    lowest_ = std::min(lowest_, keys_[body_.end].logit);
    highest_ = std::max(highest_, keys_[body_.end].logit);
  }
}

/// The sums can be rescaled unless a weight underflows on either side, which changes its error.
void RangeReference::move_maximum(double maximum) {
  const bool proportional =
      summed_end_ > body_.begin && std::exp(lowest_ - std::max(maximum, maximum_)) >= error_of_.smallest_proportional();
  scale_body(proportional ? std::exp(maximum_ - maximum) : 0);
  maximum_ = maximum;
}

/// A factor of 0 starts the sums again.
void RangeReference::scale_body(double factor) {
  if (factor == 0) summed_end_ = body_.begin;
  body_sums_.weight *= factor;
  body_sums_.error *= factor;
  for (int64_t i = 0; i < kArrays * problem_.hdv; ++i)
    body_sums_.columns[i] *= i < kSquaredErrors * problem_.hdv ? factor : factor * factor;
}

/// Returns the weight's error. The sums serve every length, so it allows for the longest.
double RangeReference::add_weight(const Key& key, Sums& sums) const {
  const double weight = exp_nonpositive(key.logit - maximum_);
  const double error = error_of_(weight, key.logit, key.norms, static_cast<double>(longest_row(problem_)));
  sums.weight += weight;
  sums.error += error;
  return error;
}

void RangeReference::add_key(int64_t key, Sums& sums) {
  const double error = add_weight(keys_[key], sums);
  inputs_.v.read_row(key, widened_.data());
  accumulate(widened_.data(), problem_.hdv, exp_nonpositive(keys_[key].logit - maximum_), error, sums.columns.data());
}

}  // namespace fmha
