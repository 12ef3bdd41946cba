#include "check/diagnosis/symptoms.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <ranges>
#include <set>

#include "check/diagnosis/row_model.hpp"
#include "check/matrix.hpp"
#include "core/text.hpp"
#include "problem/layout.hpp"

namespace fmha {
namespace {

using Rows = std::vector<RowEvidence>;

bool is_finite(double value) { return std::isfinite(value); }

bool has_non_finite(const RowEvidence& row) {
  return !std::ranges::all_of(row.got, is_finite) || (row.lse_ratio > 1 && !is_finite(row.got_lse));
}

bool is_poison(const Tensor& tensor, int64_t row, int64_t column) {
  const int bytes = element_bytes(tensor.dtype());
  return std::ranges::count(tensor.row_bytes(row).subspan(column * bytes, bytes), kPoison) == bytes;
}

bool is_unwritten(const Evidence& evidence, const RowEvidence& row) {
  const Problem& problem = evidence.problem;
  for (int64_t column = 0; column < problem.hdv; ++column)
    if (is_poison(evidence.outputs.o, index_of(row.id, problem), column)) return true;
  return evidence.outputs.lse &&
         is_poison(*evidence.outputs.lse, row.id.batch * problem.heads + row.id.head, row.id.token);
}

/// Whether e to the row's largest logit lies outside fp32.
bool needs_maximum(const Evidence& evidence, const RowEvidence& row) {
  const RowModel model(evidence.problem, evidence.inputs, row.id, evidence.prescaled_q);
  const Partial sums = model.sum(0, model.visible_keys());
  return sums.weight > 0 && std::abs(sums.maximum) > std::log(std::numeric_limits<float>::max());
}

/// What a kernel for fp16 inputs gets if it keeps a sum in that type too.
std::optional<LikelyCause> explain_fp16_overflow(const Evidence& evidence, const RowEvidence& row) {
  constexpr double kFp16Max = 65504;
  if (evidence.problem.dtype != DType::kFp16) return std::nullopt;
  const RowModel model(evidence.problem, evidence.inputs, row.id, evidence.prescaled_q);
  const auto is_too_large = [](double value) { return std::abs(value) > kFp16Max; };
  const bool sums_overflow = std::ranges::any_of(model.sum(0, model.visible_keys()).values, is_too_large);
  // An infinite score makes NaN of the weights, and so of the LSE. An infinite sum stays infinite, and spares the LSE.
  const bool weights_are_finite = evidence.outputs.lse
                                      ? is_finite(row.got_lse)
                                      : std::ranges::any_of(row.got, [](double value) { return std::isinf(value); });
  if (sums_overflow && weights_are_finite)
    return LikelyCause{"sum-overflow",
                       "an overflow of the sum of P V, kept in fp16 before its division: keep it in fp32"};
  for (int64_t key = model.first_visible_key(); key < model.visible_keys(); ++key)
    if (is_too_large(model.product(key) / evidence.problem.softmax_scale()))
      return LikelyCause{"score-overflow", "an overflow of the scores: q.k is past fp16's range, so keep it in fp32"};
  return std::nullopt;
}

/// Whether there is NaN among or beside the keys of the row's sequence.
bool unused_memory_holds_nan(const Evidence& evidence, const RowId& row) {
  const Problem& problem = evidence.problem;
  const Tensor& v = evidence.inputs.v;
  const auto holds_nan = [&](int64_t key) { return std::isnan(v.at(v.row_index(row.batch, key, 0), 0)); };
  if (std::ranges::any_of(std::views::iota(int64_t{0}, problem.all_keys()), holds_nan)) return true;
  return problem.is_paged() || problem.strides != Strides::kDense ||
         layout_of(problem).v.elements > v.rows() * problem.hdv;
}

/// Whether the rows are near `predicted(row, column)`, compared with how far they are from the truth.
bool fits(const Rows& rows, const std::function<double(const RowEvidence&, int64_t)>& predicted) {
  double residual = 0;
  double error = 0;
  for (const RowEvidence& row : rows) {
    error += squared_distance(row.got, row.expected);
    for (int64_t d = 0; d < std::ssize(row.got); ++d) residual += std::pow(row.got[d] - predicted(row, d), 2);
  }
  return residual < kUnexplainedShare * kUnexplainedShare * error;
}

double best_factor(std::span<const RowEvidence> rows) {
  double overlap = 0;
  double size = 0;
  for (const RowEvidence& row : rows) {
    overlap += dot(row.got, row.expected.data());
    size += dot(row.expected, row.expected.data());
  }
  return size == 0 ? 0 : overlap / size;
}

/// For each column of the output, the column of the answer that is most like it.
std::vector<int64_t> nearest_columns(const Rows& rows) {
  const int64_t columns = std::ssize(rows.front().got);
  std::vector<int64_t> nearest(columns);
  for (int64_t d = 0; d < columns; ++d) {
    std::vector<double> distances(columns);
    for (const RowEvidence& row : rows)
      for (int64_t from = 0; from < columns; ++from) distances[from] += std::pow(row.got[d] - row.expected[from], 2);
    nearest[d] = std::ranges::min_element(distances) - distances.begin();
  }
  return nearest;
}

std::string joined(const std::vector<int64_t>& columns) {
  std::vector<std::string> words(columns.size());
  std::ranges::transform(columns, words.begin(), [](int64_t column) { return std::to_string(column); });
  return join(words, " ");
}

std::optional<std::string> column_permutation(const Rows& rows) {
  constexpr size_t kRowsToMatchFreely = 4;  // with fewer, some column is near by chance
  const int64_t columns = std::ssize(rows.front().got);
  for (int64_t step = 1; step < columns; ++step) {
    if (fits(rows,
             [&](const RowEvidence& row, int64_t d) { return (d ^ step) < columns ? row.expected[d ^ step] : 0; }))
      return fmt::format("column d holds column d xor {}", step);
    if (fits(rows, [&](const RowEvidence& row, int64_t d) { return row.expected[(d + step) % columns]; }))
      return fmt::format("column d holds column (d + {}) mod {}", step, columns);
  }
  if (rows.size() < kRowsToMatchFreely) return std::nullopt;
  const std::vector<int64_t> nearest = nearest_columns(rows);
  const bool collapses = 4 * std::ssize(std::set(nearest.begin(), nearest.end())) < columns;
  if (collapses || !fits(rows, [&](const RowEvidence& row, int64_t d) { return row.expected[nearest[d]]; }))
    return std::nullopt;
  return fmt::format("from column 0 on, O holds columns {}", joined(nearest));
}

std::optional<RowId> owner_of(const Evidence& evidence, const RowEvidence& row) {
  if (evidence.expectation.method() != ComparisonMethod::kFull)
    return std::nullopt;  // a repeated answer has many owners
  std::optional<RowId> owner;
  double nearest = kUnexplainedShare * kUnexplainedShare *
                   std::min(squared_distance(row.got, row.expected), dot(row.got, row.got.data()));
  for (int64_t index = 0; index < row_count(evidence.problem); ++index) {
    const RowEvidence other = evidence.row(row_at(index, evidence.problem));
    const double distance = squared_distance(row.got, other.expected);
    const bool would_pass = !RowEvidence{.got = row.got, .expected = other.expected, .bound = other.bound}.o_is_wrong();
    if (distance >= nearest || !would_pass) continue;
    nearest = distance;
    owner = other.id;
  }
  return owner;
}

bool lse_is_token_major(const Evidence& evidence, const RowEvidence& row) {
  const Problem& problem = evidence.problem;
  const int64_t offset = (row.id.batch * problem.heads + row.id.head) * problem.sq + row.id.token;
  const RowEvidence other = evidence.row(row_at(offset, problem));
  return is_finite(other.lse_bound) && std::abs(row.got_lse - other.expected_lse) <= other.lse_bound;
}

}  // namespace

std::optional<LikelyCause> explain_non_finite(const Evidence& evidence, const Rows& rows) {
  const RowEvidence& worst = rows.front();
  if (!has_non_finite(worst)) return std::nullopt;
  if (is_unwritten(evidence, worst)) return LikelyCause{"unwritten", "elements that were never written"};
  if (std::ranges::all_of(rows, [&](const RowEvidence& row) {
        return is_empty(row.id, evidence.problem, evidence.inputs, evidence.outputs.lse_without_sink);
      }))
    return LikelyCause{"empty-row", "0/0 or inf - inf in a row that sees no key, which must give O = 0 and LSE = -inf"};
  if (auto overflow = explain_fp16_overflow(evidence, worst)) return overflow;
  if (needs_maximum(evidence, worst))
    return LikelyCause{"no-maximum", "exponentials out of range: the row's maximum is not subtracted, or not kept up"};
  if (evidence.problem.packed_cache)  // whose bytes, taken for scales, are often NaN or vast
    return LikelyCause{"cache-misread",
                       "a read of the wrong bytes of the packed cache: check the stride of its pages and the place of "
                       "its scales, and that keys which no query sees are not loaded"};
  if (evidence.problem.strides != Strides::kDense)
    return LikelyCause{"strides-ignored",
                       "a read of the gaps in Q, K or V, which hold NaN: these tensors are not contiguous, so take "
                       "every stride from the arguments"};
  if (unused_memory_holds_nan(evidence, worst.id))
    return LikelyCause{
        "reads-unused",
        "a read of padding, of an unused page or slot, or of keys that no query sees: 0 times NaN is NaN"};
  return LikelyCause{"not-finite", "an overflow, 0/0, or a read of memory that was never written"};
}

std::optional<LikelyCause> explain_misplacement(const Evidence& evidence, const Rows& rows) {
  if (!rows.front().o_is_wrong()) {
    if (!std::ranges::all_of(rows, [&](const RowEvidence& row) { return lse_is_token_major(evidence, row); }))
      return std::nullopt;
    return LikelyCause{"lse-transposed", "an LSE stored as [batch, sq, heads] in place of [batch, heads, sq]"};
  }
  if (const auto how = column_permutation(rows)) return LikelyCause{"columns-permuted", "permuted columns: " + *how};
  const RowId& here = rows.front().id;
  if (const auto owner = owner_of(evidence, rows.front()))
    return LikelyCause{
        "rows-permuted",
        fmt::format("misplaced rows: batch {}, head {}, row {} holds the answer of batch {}, head {}, row {}",
                    here.batch, here.head, here.token, owner->batch, owner->head, owner->token)};
  return std::nullopt;
}

std::optional<LikelyCause> explain_one_factor(const Rows& rows) {
  constexpr double kSmallest = 1e-6;  // below this, the output is better called zero
  const double factor = best_factor(rows);
  const auto scaled = [&](const RowEvidence& row, int64_t d) { return factor * row.expected[d]; };
  const auto near_factor = [&](const RowEvidence& row) { return std::abs(best_factor({&row, 1}) / factor - 1) < 0.02; };
  if (std::abs(factor) < kSmallest || !fits(rows, scaled) || !std::ranges::all_of(rows, near_factor))
    return std::nullopt;
  return LikelyCause{"one-factor", fmt::format("one factor off: O is {:.4g} times the answer", factor)};
}

std::optional<LikelyCause> explain_loosely(const Rows& rows) {
  const auto zero_where_wrong = [](const RowEvidence& row) {
    for (int64_t d = 0; d < std::ssize(row.got); ++d)
      if (row.ratio(d) > 1 && row.got[d] != 0) return false;
    return row.o_is_wrong();
  };
  if (std::ranges::all_of(rows, zero_where_wrong))
    return LikelyCause{"zeros", "zeros: elements that were cleared and never written, or an accumulator left empty"};
  const auto has_own_factor = [](const RowEvidence& row) {
    const double factor = best_factor({&row, 1});
    return fits({row}, [&](const RowEvidence& same, int64_t d) { return factor * same.expected[d]; });
  };
  if (2 * std::ranges::count_if(rows, has_own_factor) > std::ssize(rows) && has_own_factor(rows.front()))
    return LikelyCause{"row-factor", "a wrong sum: each row of O has the right direction and the wrong length"};
  return std::nullopt;
}

}  // namespace fmha
