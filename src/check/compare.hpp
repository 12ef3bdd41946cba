#pragma once

#include <optional>
#include <string>

#include "check/expectation.hpp"
#include "core/verdict.hpp"

namespace fmha {

/// What a comparison requires beyond the bounds on each element.
struct Criteria {
  std::string inputs;  ///< the name of the data, for the report
  std::optional<double> min_cosine;
  bool gain_test = false;  ///< O must not be too large or too small on average: only for N(0,1) data
};

/// Error over bound; above 1 is wrong. NaN gives infinity.
double error_ratio(double got, double expected, double bound);
/// The same for an LSE, which for a row that sees no key must be infinite, of either sign.
double lse_error_ratio(double got, const ExpectedRow& expected);

/// Compares the rows that have an answer, and requires the others to be finite.
Comparison compare(const Problem& problem, const Inputs& inputs, const Expectation& expectation, const Outputs& outputs,
                   const Criteria& criteria);

/// Adds a comparison, and keeps the verdict's figures at the worst of all.
void add_comparison(Verdict& verdict, Comparison comparison);

}  // namespace fmha
