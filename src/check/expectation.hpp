#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "check/bounds.hpp"
#include "check/tensors.hpp"
#include "core/host_buffer.hpp"

namespace fmha {

enum class ComparisonMethod : uint8_t {
  kFull,          ///< every row has its own answer
  kRepeatedRows,  ///< the inputs repeat in disguise, so a few answers cover every row
  kSampledRows,   ///< the other rows need only be finite
};

std::string_view name_of(ComparisonMethod method);

/// What one row of the output should be: `o` times `signs`, column by column.
struct ExpectedRow {
  const float* o;
  const float* o_bound;
  const float* signs;
  double lse;
  double lse_bound;
};

/// The answers that an output is compared with, and which row of it each one serves.
class Expectation {
 public:
  /// No row has an answer yet, and all signs are positive.
  Expectation(const Problem& problem, ComparisonMethod method, int64_t answers);

  ComparisonMethod method() const { return method_; }
  /// How many of the rows have rounding errors of their own.
  int64_t answer_count() const { return std::ssize(lse_); }
  bool covers(int64_t row_index) const { return answer_of_row_[row_index] != kNoAnswer; }
  ExpectedRow row(int64_t row_index) const;

  // These may run on several threads at once, for different answers and rows.
  void set_answer(int64_t answer, const RowAnswer& value);
  void assign(int64_t row_index, int64_t answer) { answer_of_row_[row_index] = answer; }
  /// For all the rows of one KV head.
  std::span<float> signs(int64_t batch, int64_t kv_head);

 private:
  static constexpr int64_t kNoAnswer = -1;

  struct Lse {
    double value;
    double bound;
  };

  Problem problem_;
  ComparisonMethod method_;
  HostBuffer columns_;  ///< each answer's O, then its bounds; fp32 is 2^13 times finer than any of them
  std::vector<Lse> lse_;
  std::vector<int64_t> answer_of_row_;
  std::vector<float> signs_;
};

/// Padding is left out, and the order is the quickest for the reference.
std::vector<RowId> all_rows(const Problem& problem);
int64_t real_row_count(const Problem& problem);

/// The work of a reference for every row, in the units of `reference_cost`.
double full_reference_cost(const Problem& problem);

/// Roughly how long this much of that work takes on all cores.
double reference_seconds(double cost);

/// Every row if that costs no more than `budget`. Otherwise as many as do: the first and the last head, the rows at
/// the edges of tiles and of the mask, and random ones.
Expectation expect_within(double budget, const Problem& problem, const Inputs& inputs, const ReferenceOptions& options,
                          uint64_t seed);

}  // namespace fmha
