#include "check/reference.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "check/block_keys.hpp"
#include "check/exponential.hpp"
#include "check/matrix.hpp"
#include "core/math.hpp"
#include "core/parallel.hpp"
#include "core/vectorised.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

constexpr int64_t kChunkKeys = 64;
constexpr int64_t kMaxBlockRows = 64;
constexpr int64_t kMinBlockRows = 8;
constexpr int64_t kMaxLogits = int64_t{1} << 20;  // that a thread holds at once
constexpr double kHidden = -std::numeric_limits<double>::infinity();

/// What a block knows of each of its rows.
struct RowState {
  explicit RowState(int64_t rows)
      : first_key(rows),
        keys(rows),
        query_norm(rows),
        maximum(rows, std::numeric_limits<double>::lowest()),
        weight(rows),
        error(rows) {}

  std::vector<double> first_key;
  std::vector<double> keys;  ///< how many it sees
  std::vector<double> query_norm;
  std::vector<double> maximum;
  std::vector<double> weight;
  std::vector<double> error;
};

// Each of these takes one key, and its entry for every row of the block.

FMHA_VECTORISED void cap(double limit, double* logits, int64_t count) {
#pragma omp simd
  for (int64_t r = 0; r < count; ++r) {
    const double small = exp_nonpositive(-2 * std::abs(logits[r]) / limit);
    logits[r] = std::copysign(limit * (1 - small) / (1 + small), logits[r]);
  }
}

FMHA_VECTORISED void mask_and_track_maximum(double key, double* logits, RowState& rows) {
  const double* first_key = rows.first_key.data();
  const double* keys = rows.keys.data();
  double* maximum = rows.maximum.data();
  const size_t count = rows.keys.size();
#pragma omp simd
  for (size_t r = 0; r < count; ++r) {
    const double logit = logits[r];
    const double place = key - first_key[r];
    const double masked = (place >= 0) & (place < keys[r]) ? logit : kHidden;
    const double before = maximum[r];
    logits[r] = masked;
    maximum[r] = masked > before ? masked : before;
  }
}

FMHA_VECTORISED void find_weights(const double* logits, RowState& rows, double* weights) {
  const double* maximum = rows.maximum.data();
  double* sum = rows.weight.data();
  const size_t count = rows.keys.size();
#pragma omp simd
  for (size_t r = 0; r < count; ++r) {
    weights[r] = exp_nonpositive(logits[r] - maximum[r]);
    sum[r] += weights[r];
  }
}

FMHA_VECTORISED void find_errors(const WeightError error_of, const double* logits, const double* weights,
                                 double key_norm, RowState& rows, double* errors, double* squares) {
  const double* keys = rows.keys.data();
  const double* query_norm = rows.query_norm.data();
  double* sum = rows.error.data();
  const size_t count = rows.keys.size();
#pragma omp simd
  for (size_t r = 0; r < count; ++r) {
    const double error = error_of(weights[r], logits[r], query_norm[r] * key_norm, keys[r]);
    errors[r] = error;
    squares[r] = error * error;
    sum[r] += error;
  }
}

FMHA_VECTORISED void find_sizes(const double* values, int64_t count, double* absolutes, double* squares) {
#pragma omp simd
  for (int64_t d = 0; d < count; ++d) {
    absolutes[d] = std::abs(values[d]);
    squares[d] = values[d] * values[d];
  }
}

/// Sums over keys of a factor for each row times a factor for each column, taken a chunk of keys at a time.
struct ChunkedProduct {
  ChunkedProduct(int64_t row_count, int64_t column_count)
      : rows(row_count), columns(column_count), sums(rows, columns) {}

  void add(const double* by_row, int64_t by_row_pitch, const Matrix& by_column, int64_t keys) {
    multiply_add({.rows = rows,
                  .columns = columns,
                  .depth = keys,
                  .a = by_row,
                  .a_row_stride = 1,
                  .a_depth_stride = by_row_pitch,
                  .b = by_column[0],
                  .b_pitch = by_column.pitch(),
                  .c = sums[0],
                  .c_pitch = sums.pitch()});
  }

  int64_t rows;
  int64_t columns;
  Matrix sums;
};

/// A few rows of one KV head. Logits are stored by key, so that every step vectorises across the rows and K and V
/// need no transpose.
class RowBlock {
 public:
  RowBlock(const Problem& problem, const Inputs& inputs, std::span<const RowId> rows, const ReferenceOptions& options)
      : problem_(problem),
        inputs_(inputs),
        rows_(rows),
        options_(options),
        width_(round_up(std::ssize(rows), kMatrixTile)),
        keys_(problem, inputs, rows),
        error_of_(problem, options.bounds, inputs.key_error),
        state_(width_),
        logits_(keys_.size(), width_),
        drifts_(problem.changes_scores() ? keys_.size() : 0, width_),
        key_norms_(keys_.size()),
        values_(width_, problem.hdv),
        absolute_errors_(width_, problem.hdv),
        signed_errors_(width_, problem.hdv),
        squared_errors_(width_, problem.hdv) {}

  void compute(size_t first_index, const AnswerSink& sink) {
    find_logits();
    sum_values();
    RowAnswer answer(problem_.hdv);
    for (int64_t r = 0; r < std::ssize(rows_); ++r) {
      RowSums sums{.value_scale = inputs_.scales.v,
                   .maximum = state_.maximum[r],
                   .weight = state_.weight[r],
                   .error = state_.error[r],
                   .values = values_.sums[r],
                   .absolute_errors = absolute_errors_.sums[r],
                   .signed_errors = signed_errors_.sums[r],
                   .squared_errors = squared_errors_.sums[r]};
      if (const std::optional<double> logit = inputs_.sink_of(rows_[r].head))
        sums.add_sink(error_of_.of_sink(*logit, sums.maximum, state_.keys[r]), options_.lse_without_sink);
      finish_row(sums, options_.bounds, problem_.o_dtype(), answer);
      sink(first_index + r, answer);
    }
  }

 private:
  /// Widens a chunk of K or V, and returns how many keys it has.
  int64_t read_chunk(const Tensor& tensor, int64_t offset, Matrix& to) const {
    const int64_t count = std::min(kChunkKeys, keys_.size() - offset);
    const int64_t head = rows_[0].head / problem_.group();
    for (int64_t j = 0; j < count; ++j)
      tensor.read_row(tensor.row_index(rows_[0].batch, keys_[offset + j], head), to[j]);
    return count;
  }

  Matrix read_transposed_queries() {
    Matrix queries(problem_.hd, width_);
    for (size_t r = 0; r < rows_.size(); ++r) {
      const auto query = scaled_query(problem_, inputs_, index_of(rows_[r], problem_), options_.prescaled_q);
      for (int64_t d = 0; d < problem_.hd; ++d) queries[d][r] = query[d];
      state_.query_norm[r] = norm_of(query);
      const KeyRange keys = keys_.places_of(keys_of(rows_[r], problem_));
      state_.first_key[r] = static_cast<double>(keys.begin);
      state_.keys[r] = static_cast<double>(keys.size());
      if (const std::optional<double> sink = inputs_.sink_of(rows_[r].head); sink && !options_.lse_without_sink)
        state_.maximum[r] = std::max(*sink, state_.maximum[r]);
    }
    return queries;
  }

  void find_logits() {
    const Matrix queries = read_transposed_queries();
    Matrix chunk(kChunkKeys, problem_.hd);
    for (int64_t first = 0; first < keys_.size(); first += kChunkKeys) {
      const int64_t count = read_chunk(inputs_.k, first, chunk);
      multiply_add({.rows = count,
                    .columns = width_,
                    .depth = problem_.hd,
                    .a = chunk[0],
                    .a_row_stride = chunk.pitch(),
                    .a_depth_stride = 1,
                    .b = queries[0],
                    .b_pitch = queries.pitch(),
                    .c = logits_[first],
                    .c_pitch = logits_.pitch()});
      for (int64_t j = 0; j < count; ++j) {
        if (options_.bounds != Bounds::kNone) key_norms_[first + j] = norm_of(std::span(chunk[j], problem_.hd));
        if (problem_.softcap) cap(*problem_.softcap, logits_[first + j], width_);
        if (inputs_.rules) apply_rules(first + j);
        mask_and_track_maximum(static_cast<double>(first + j), logits_[first + j], state_);
      }
    }
  }

  void apply_rules(int64_t place) {
    for (size_t r = 0; r < rows_.size(); ++r) {
      if (const double own = static_cast<double>(place) - state_.first_key[r]; own < 0 || own >= state_.keys[r])
        continue;
      const Pair pair{rows_[r].batch, rows_[r].head, rows_[r].token, keys_[place]};
      double& logit = logits_[place][r];
      if (!inputs_.rules->shows(pair)) {
        logit = kHidden;
      } else if (problem_.changes_scores()) {
        const double norms = state_.query_norm[r] * key_norms_[place];
        const auto error_in = [&](double value) { return error_of_.drift(value, norms, 0) - error_of_.drift(0, 0, 0); };
        const auto [value, error] = inputs_.rules->changed(pair, {logit, error_in(logit)});
        logit = value;
        drifts_[place][r] = std::max(error - error_in(value), 0.0);
      }
    }
  }

  void add_drifts(int64_t place, const double* weights, double* errors, double* squares) {
    constexpr double kMaxDrift = 30;
    for (size_t r = 0; r < rows_.size(); ++r) {
      const double error = weights[r] * std::expm1(std::min(drifts_[place][r], kMaxDrift));
      errors[r] += error;
      squares[r] = errors[r] * errors[r];
      state_.error[r] += error;
    }
  }

  void sum_values() {
    Matrix v(kChunkKeys, problem_.hdv), absolute_v(kChunkKeys, problem_.hdv), squared_v(kChunkKeys, problem_.hdv);
    Matrix weights(kChunkKeys, width_), errors(kChunkKeys, width_), squared_errors(kChunkKeys, width_);
    for (int64_t first = 0; first < keys_.size(); first += kChunkKeys) {
      const int64_t count = read_chunk(inputs_.v, first, v);
      for (int64_t j = 0; j < count; ++j) find_weights(logits_[first + j], state_, weights[j]);
      values_.add(weights[0], weights.pitch(), v, count);
      if (options_.bounds == Bounds::kNone) continue;

      for (int64_t j = 0; j < count; ++j) {
        find_errors(error_of_, logits_[first + j], weights[j], key_norms_[first + j], state_, errors[j],
                    squared_errors[j]);
        if (problem_.changes_scores()) add_drifts(first + j, weights[j], errors[j], squared_errors[j]);
        find_sizes(v[j], problem_.hdv, absolute_v[j], squared_v[j]);
      }
      absolute_errors_.add(errors[0], errors.pitch(), absolute_v, count);
      if (options_.bounds == Bounds::kHard) continue;
      signed_errors_.add(errors[0], errors.pitch(), v, count);
      squared_errors_.add(squared_errors[0], squared_errors.pitch(), squared_v, count);
    }
  }

  const Problem& problem_;
  const Inputs& inputs_;
  std::span<const RowId> rows_;
  ReferenceOptions options_;
  int64_t width_;  ///< the rows, padded with some that see no key
  BlockKeys keys_;
  WeightError error_of_;
  RowState state_;
  Matrix logits_;  ///< [key][row]
  Matrix drifts_;  ///< what changing a logit adds to the error that WeightError allows it
  std::vector<double> key_norms_;
  ChunkedProduct values_;
  ChunkedProduct absolute_errors_;
  ChunkedProduct signed_errors_;
  ChunkedProduct squared_errors_;
};

int64_t rows_per_block(const Problem& problem) {
  const int64_t fitting = kMaxLogits / longest_row(problem) / kMinBlockRows * kMinBlockRows;
  const int64_t rows = std::clamp(fitting, kMinBlockRows, kMaxBlockRows);
  return problem.has_topk() ? std::min(rows, problem.group()) : rows;
}

std::vector<std::span<const RowId>> split_into_blocks(const Problem& problem, std::span<const RowId> rows) {
  const auto max_rows = static_cast<size_t>(rows_per_block(problem));
  std::vector<std::span<const RowId>> blocks;
  while (!rows.empty()) {
    const auto shares_keys = [&](const RowId& row) {
      return row.batch == rows[0].batch && row.head / problem.group() == rows[0].head / problem.group() &&
             (problem.has_topk() ? row.token == rows[0].token
                                 : keys_of(row, problem).begin <= keys_of(rows[0], problem).end + kChunkKeys);
    };
    size_t count = 1;
    while (count < std::min(max_rows, rows.size()) && shares_keys(rows[count])) ++count;
    blocks.push_back(rows.first(count));
    rows = rows.subspan(count);
  }
  return blocks;
}

}  // namespace

void compute_reference(const Problem& problem, const Inputs& inputs, std::span<const RowId> rows,
                       const ReferenceOptions& options, const AnswerSink& sink) {
  const std::vector<std::span<const RowId>> blocks = split_into_blocks(problem, rows);
  parallel_for(std::ssize(blocks), [&](int64_t i) {
    RowBlock(problem, inputs, blocks[i], options).compute(blocks[i].data() - rows.data(), sink);
  });
}

double reference_cost(const Problem& problem, double rows, double keys) {
  constexpr double kPerPair = 64;     // the exponential and its error
  constexpr double kPerElement = 8;   // to fetch and widen K and V, once for each block
  constexpr double kPerOutput = 100;  // to bound, store and compare an element of O
  const auto hd = static_cast<double>(problem.hd);
  const auto hdv = static_cast<double>(problem.hdv);
  const double blocks = std::ceil(rows / static_cast<double>(rows_per_block(problem)));
  constexpr double kPerMaskLetter = 12, kPerScoreLetter = 40, kPerRule = 100;
  const double rules = kPerMaskLetter * static_cast<double>(problem.mask_expr.size()) +
                       kPerScoreLetter * static_cast<double>(problem.score_expr.size()) +
                       (problem.has_pair_rules() ? kPerRule : 0);
  const double width = std::max(rows, blocks * kMatrixTile);
  return keys * (width * (hd + 4 * hdv + kPerPair + rules) + blocks * (hd + hdv) * kPerElement) +
         rows * hdv * kPerOutput;
}

}  // namespace fmha
