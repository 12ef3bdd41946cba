#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <span>

#include "check/backward/head.hpp"

namespace fmha {

/// Where the answer for the i-th of some rows goes: its values, then its bounds.
using AnswerRoom = std::function<float*(Gradient gradient, size_t i)>;

inline constexpr KeyRange kAllTokens{0, std::numeric_limits<int32_t>::max()};

/// dQ of these rows of a head, in fp64, summed over the keys in `only`. Under hard bounds it also completes the rows'
/// error of D, so it must come before their keys.
void reference_for_queries(GradientHead& head, std::span<const int64_t> rows, const AnswerRoom& room,
                           KeyRange only = kAllTokens);
/// dK and dV of these keys, summed over the queries in `only`.
void reference_for_keys(const GradientHead& head, std::span<const int64_t> keys, const AnswerRoom& room,
                        KeyRange only = kAllTokens);

/// The work of a reference for every element, in the units of `reference_cost`.
double gradient_cost(const Problem& problem);

/// Every element if that costs no more than `budget`, and else some rows of some heads. Hard bounds need them all.
ExpectedGradients expect_gradients(double budget, const Problem& problem, const BackwardInputs& inputs,
                                   const ReferenceOptions& options, uint64_t seed);

/// The sinks' gradient, from each KV head's rows in turn.
void expect_sinks(const Problem& problem, const BackwardInputs& inputs, const ReferenceOptions& options,
                  ExpectedGradient& expected);

}  // namespace fmha
