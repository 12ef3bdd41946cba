#include "check/prefix_reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "check/exponential.hpp"
#include "check/matrix.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

FMHA_VECTORISED void accumulate(const double* v, int64_t count, double weight, double error, double* values,
                                double* absolute_errors, double* signed_errors, double* squared_errors) {
#pragma omp simd
  for (int64_t d = 0; d < count; ++d) {
    const double term = error * v[d];
    values[d] += weight * v[d];
    absolute_errors[d] += std::abs(term);
    signed_errors[d] += term;
    squared_errors[d] += term * term;
  }
}

}  // namespace

PrefixReference::PrefixReference(const Problem& problem, const Inputs& inputs, int64_t query_row,
                                 const ReferenceOptions& options)
    : problem_(problem),
      inputs_(inputs),
      bounds_(options.bounds),
      error_of_(problem),
      query_(scaled_query(problem, inputs.q, query_row, options.prescaled_q)),
      lowest_(std::numeric_limits<double>::max()),
      highest_(std::numeric_limits<double>::lowest()),
      maximum_(highest_),
      values_(problem.hdv),
      absolute_errors_(problem.hdv),
      signed_errors_(problem.hdv),
      squared_errors_(problem.hdv),
      widened_(std::max(problem.hd, problem.hdv)),
      answer_(problem.hdv) {}

const RowAnswer& PrefixReference::answer_over(int64_t keys) {
  find_logits(keys);
  if (highest_ > maximum_) move_maximum(highest_);
  while (summed_keys_ < keys) add_key(summed_keys_++);
  finish_row({.maximum = maximum_,
              .weight = weight_,
              .error = error_,
              .values = values_.data(),
              .absolute_errors = absolute_errors_.data(),
              .signed_errors = signed_errors_.data(),
              .squared_errors = squared_errors_.data()},
             bounds_, problem_.dtype, answer_);
  return answer_;
}

void PrefixReference::find_logits(int64_t keys) {
  const double query_norm = norm_of(query_);
  while (std::ssize(keys_) < keys) {
    inputs_.k.read_row(std::ssize(keys_), widened_.data());
    const double logit = dot(query_, widened_.data());
    keys_.push_back({logit, query_norm * norm_of(std::span(widened_).first(problem_.hd))});
    lowest_ = std::min(lowest_, logit);
    highest_ = std::max(highest_, logit);
  }
}

/// The sums can be rescaled unless a weight now underflows, which changes its error: then they start again.
void PrefixReference::move_maximum(double maximum) {
  const bool proportional = exp_nonpositive(lowest_ - maximum) >= error_of_.smallest_proportional();
  const double factor = proportional ? exp_nonpositive(maximum_ - maximum) : 0;
  if (!proportional) summed_keys_ = 0;
  maximum_ = maximum;
  weight_ *= factor;
  error_ *= factor;
  for (int64_t d = 0; d < problem_.hdv; ++d) {
    values_[d] *= factor;
    absolute_errors_[d] *= factor;
    signed_errors_[d] *= factor;
    squared_errors_[d] *= factor * factor;
  }
}

void PrefixReference::add_key(int64_t key) {
  const double weight = exp_nonpositive(keys_[key].logit - maximum_);
  // The sums serve every length, so they allow for the longest.
  const double error = error_of_(weight, keys_[key].norms, static_cast<double>(problem_.sk));
  weight_ += weight;
  error_ += error;
  inputs_.v.read_row(key, widened_.data());
  accumulate(widened_.data(), problem_.hdv, weight, error, values_.data(), absolute_errors_.data(),
             signed_errors_.data(), squared_errors_.data());
}

}  // namespace fmha
