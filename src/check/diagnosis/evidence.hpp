#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "check/expectation.hpp"

namespace fmha {

/// An explanation must leave less than this share of the error unexplained.
inline constexpr double kUnexplainedShare = 0.2;

struct LikelyCause {
  std::string cause;
  std::string words;
};

/// One row of an output, beside what it should be.
struct RowEvidence {
  RowId id;
  std::vector<double> got;
  std::vector<double> expected;
  std::vector<double> bound;
  double got_lse = 0;  ///< the expected one, where the output has none
  double expected_lse = 0;
  double lse_bound = 0;
  double lse_ratio = 0;

  double ratio(int64_t column) const;
  bool o_is_wrong() const;
  bool is_wrong() const { return lse_ratio > 1 || o_is_wrong(); }
};

/// A failed comparison, open to questions.
struct Evidence {
  const Problem& problem;
  const Inputs& inputs;
  const Expectation& expectation;
  const Outputs& outputs;
  bool prescaled_q = false;

  /// A row without an answer is expected to be zero, within infinite bounds.
  RowEvidence row(const RowId& id) const;
  /// Wrong rows that have answers, spread over the head of `worst`, which comes first.
  std::vector<RowEvidence> wrong_rows_of_head(const RowId& worst, int64_t most) const;
  /// The same, from all heads.
  std::vector<RowEvidence> wrong_rows(const RowId& worst, int64_t most) const;
};

double squared_distance(const std::vector<double>& a, const std::vector<double>& b);

}  // namespace fmha
