#include "check/diagnosis/row_model.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "check/bounds.hpp"
#include "check/matrix.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

constexpr double kHiddenLogit = -std::numeric_limits<double>::infinity();

Problem with_lengths_of(int64_t batch, Problem problem) {
  const Sequence sequence = problem.sequence(batch);
  problem.sq = sequence.sq;
  problem.sk = sequence.sk;
  problem.q_lens = problem.kv_lens = {};
  return problem;
}

/// Every row of a head gets as many places, so that a fault has the same variants for each.
std::vector<int32_t> places_of(const Problem& problem, const Inputs& inputs, const RowId& row) {
  if (!problem.has_topk()) return {};
  const std::span<const int32_t> list = inputs.indices_of(row);
  std::vector<int32_t> places(list.begin(), list.end());
  const KeyRange window = keys_of(row, problem);
  for (int64_t key = window.end - std::min(problem.window.value_or(0), problem.sk); key < window.end; ++key)
    places.push_back(window.contains(key) ? static_cast<int32_t>(key) : kNoKey);
  return places;
}

Problem problem_of_row(const Problem& whole, const RowId& row, int64_t places) {
  Problem problem = with_lengths_of(row.batch, whole);
  if (!problem.has_topk()) return problem;
  problem.sq = 1;
  problem.sk = places;
  problem.mask = Mask::kNone;
  problem.window.reset();
  return problem;
}

}  // namespace

void Partial::scale(double factor) {
  weight *= factor;
  for (double& value : values) value *= factor;
}

void Partial::add(const Partial& other) {
  if (other.sink) sink = other.sink;
  lse_without_sink |= other.lse_without_sink;
  if (other.weight == 0) return;
  const double factor = std::exp(other.maximum - maximum);
  weight += factor * other.weight;
  add_scaled(factor, other.values, values.data());
}

Partial Partial::merged_with(const Partial& other) const {
  Partial merged = maximum >= other.maximum ? *this : other;
  merged.add(maximum >= other.maximum ? other : *this);
  return merged;
}

Guess Partial::finish() const {
  Guess guess{values, maximum + std::log(weight)};
  for (double& value : guess.o) value = weight == 0 ? 0 : value / weight;
  if (!sink) return guess;
  const double larger = std::max(guess.lse, *sink);
  const double with_sink =
      std::isinf(larger) ? larger : larger + std::log(std::exp(guess.lse - larger) + std::exp(*sink - larger));
  for (double& value : guess.o) value *= weight == 0 ? 0 : std::exp(guess.lse - with_sink);
  if (!lse_without_sink) guess.lse = with_sink;
  return guess;
}

std::vector<int64_t> keys_in(std::span<const int32_t> list, KeyRange range) {
  std::vector<int64_t> keys;
  std::ranges::remove_copy(list, std::back_inserter(keys), kNoKey);
  for (int64_t key = range.begin; key < range.end; ++key) keys.push_back(key);
  return keys;
}

RowModel::RowModel(const Problem& problem, const Inputs& inputs, const RowId& row, bool prescaled_q,
                   bool lse_without_sink)
    : whole_(problem),
      places_(places_of(problem, inputs, row)),
      problem_(problem_of_row(problem, row, std::ssize(places_))),
      inputs_(inputs),
      row_(row),
      lse_without_sink_(lse_without_sink),
      query_(scaled_query(problem, inputs, index_of(row, problem), prescaled_q)),
      products_(products_of(source(), 0, problem.hd)) {
  if (inputs.rules)
    rule_ = [rules = inputs.rules, row](int64_t key, double logit) {
      const Pair pair{row.batch, row.head, row.token, key};
      return rules->shows(pair) ? rules->rescored(pair, logit) + rules->alibi_bias(pair) : kHiddenLogit;
    };
}

RowModel RowModel::under(Rule rule) const {
  RowModel other = *this;
  other.rule_ = std::move(rule);
  return other;
}

double RowModel::ruled(int64_t key, double logit) const try {
  return rule_ && key >= 0 && key < problem_.sk ? rule_(key, logit) : logit;
} catch (const RuleError&) {  // a fault may reach pairs and logits for which an expression has no value
  return logit;
}

double RowModel::value(int64_t key, int64_t column) const {
  if (key >= problem_.sk || is_gap(key) || column >= problem_.hdv) return 0;
  return double{inputs_.scales.v} *
         inputs_.v.at(inputs_.v.row_index(row_.batch, stored_key(key), source().kv_head), column);
}

void RowModel::read_value(const Source& from, int64_t key, double* row) const {
  read_stored_value(from, key >= 0 && key < problem_.sk ? stored_key(key) : kNoKey, row);
}

void RowModel::read_stored_value(const Source& from, int64_t stored, double* row) const {
  if (stored == kNoKey) {
    std::fill_n(row, problem_.hdv, 0);
    return;
  }
  inputs_.v.read_row(inputs_.v.row_index(from.batch, stored, from.kv_head), row);
  if (!problem_.has_scales()) return;
  for (double& value : std::span(row, problem_.hdv)) value *= inputs_.scales.v;
}

std::vector<double> RowModel::products_of(const Source& from, int64_t first_column, int64_t end_column) const {
  std::vector<double> products(padded_keys());
  std::vector<double> key_row(problem_.hd);
  const auto query = std::span(query_).subspan(first_column, end_column - first_column);
  for (int64_t key = 0; key < padded_keys(); ++key) {
    if (is_gap(key)) continue;
    inputs_.k.read_row(inputs_.k.row_index(from.batch, stored_key(key), from.kv_head), key_row.data());
    products[key] = dot(query, &key_row[first_column]);
  }
  return products;
}

Partial RowModel::sum(int64_t begin, int64_t end, const LogitOf& logit_of, const ValueOf& value_of) const {
  return sum_ignoring_window(std::max(begin, first_visible_key()), end, logit_of, value_of);
}

Partial RowModel::sum_ignoring_window(int64_t begin, int64_t end, const LogitOf& logit_of,
                                      const ValueOf& value_of) const {
  const Source own = source();
  const LogitOf logit_at = [&](int64_t key) {
    return is_gap(key) ? kHiddenLogit : ruled(key, logit_of ? logit_of(key) : logit(key));
  };
  return sum_over(
      begin, end, logit_at, value_of ? value_of : [&](int64_t key, double* to) { read_value(own, key, to); });
}

Partial RowModel::sum_over(int64_t begin, int64_t end, const LogitOf& logit_of, const ValueOf& value_of) const {
  Partial partial(problem_.hdv);
  partial.sink = inputs_.sink_of(row_.head);
  partial.lse_without_sink = lse_without_sink_;
  for (int64_t key = begin; key < end; ++key) partial.maximum = std::max(partial.maximum, logit_of(key));
  std::vector<double> value_row(problem_.hdv);
  for (int64_t key = begin; key < end; ++key) {
    const double own_logit = logit_of(key);
    if (own_logit == kHiddenLogit) continue;
    value_of(key, value_row.data());
    const double weight = std::exp(own_logit - partial.maximum);
    partial.weight += weight;
    add_scaled(weight, value_row, partial.values.data());
  }
  return partial;
}

Guess RowModel::attend_stored(const std::vector<int64_t>& stored) const {
  const KeyRange own{0, whole_sequence().sk}, extra{whole_.sk, whole_.all_keys()};
  const auto is_present = [&](int64_t key) { return own.contains(key) || extra.contains(key); };
  std::vector<double> logits(stored.size());
  std::vector<double> key_row(problem_.hd);
  for (size_t i = 0; i < stored.size(); ++i) {
    if (!is_present(stored[i])) continue;
    inputs_.k.read_row(inputs_.k.row_index(row_.batch, stored[i], source().kv_head), key_row.data());
    logits[i] = ruled(stored[i], capped(problem_, dot(query_, key_row.data())));
  }
  const auto value_of = [&](int64_t i, double* to) {
    read_stored_value(source(), is_present(stored[i]) ? stored[i] : kNoKey, to);
  };
  return sum_over(0, std::ssize(stored), [&](int64_t i) { return logits[i]; }, value_of).finish();
}

Guess RowModel::attend_read_by(const ValueOf& read_key, const ValueOf& read_value) const {
  const std::vector<int64_t> stored = keys_in(inputs_.indices_of(row_), keys_of(row_, whole_));
  std::vector<double> logits(stored.size());
  std::vector<double> key_row(problem_.hd);
  for (size_t i = 0; i < stored.size(); ++i) {
    read_key(stored[i], key_row.data());
    logits[i] = ruled(stored[i], capped(problem_, dot(query_, key_row.data())));
  }
  const auto value_of = [&](int64_t i, double* to) {
    read_value(stored[i], to);
    for (double& value : std::span(to, problem_.hdv)) value *= inputs_.scales.v;
  };
  return sum_over(0, std::ssize(stored), [&](int64_t i) { return logits[i]; }, value_of).finish();
}

Guess RowModel::attend(const LogitOf& logit_of, const ValueOf& value_of) const {
  return sum(0, visible_keys(), logit_of, value_of).finish();
}

std::vector<Partial> RowModel::tiles(int64_t tile_keys) const {
  std::vector<Partial> partials;
  for (int64_t begin = 0; begin < seen_keys(); begin += tile_keys)
    partials.push_back(sum(begin, std::min(begin + tile_keys, visible_keys())));
  return partials;
}

}  // namespace fmha
