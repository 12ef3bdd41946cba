#pragma once

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <vector>

#include "check/tensors.hpp"

namespace fmha {

struct PlainRow {
  std::vector<double> o;
  double lse;
};

/// The definition of attention, sharing nothing with the reference.
inline PlainRow plain_attention(const Problem& problem, const Inputs& inputs, const RowId& row) {
  std::vector<int64_t> keys;
  const KeyRange allowed = problem.sequence(row.batch).keys_of(row.token);
  for (int64_t key = allowed.begin; key < allowed.end && (problem.topk == 0 || problem.window); ++key)
    keys.push_back(key);
  for (int64_t i = 0; i < problem.topk; ++i)
    if (const int32_t key = inputs.indices[(row.batch * problem.sq + row.token) * problem.topk + i]; key >= 0)
      keys.push_back(key);

  const auto key_row = [&](int64_t key) { return inputs.k.row_index(row.batch, key, row.head / problem.group()); };
  const double scale = problem.softmax_scale() * inputs.scales.q * inputs.scales.k;
  std::vector<double> logits, q(problem.hd), k(problem.hd), v(std::max(problem.hd, problem.hdv));
  inputs.q.read_row(index_of(row, problem), q.data());
  for (const int64_t key : keys) {
    inputs.k.read_row(key_row(key), k.data());
    const double logit = scale * std::inner_product(q.data(), q.data() + q.size(), k.data(), 0.0);
    logits.push_back(problem.softcap ? *problem.softcap * std::tanh(logit / *problem.softcap) : logit);
  }
  if (problem.sinks) logits.push_back(inputs.sinks->at(0, row.head));
  PlainRow answer{std::vector<double>(problem.hdv), -std::numeric_limits<double>::infinity()};
  if (logits.empty()) return answer;
  const double maximum = std::ranges::max(logits);
  double total = 0;
  for (const double logit : logits) total += std::exp(logit - maximum);
  answer.lse = maximum + std::log(total);
  for (size_t i = 0; i < keys.size(); ++i) {
    (problem.shared_kv ? inputs.k : inputs.v).read_row(key_row(keys[i]), v.data());
    const double probability =
        std::exp(logits[i] - answer.lse) * (problem.shared_kv ? inputs.scales.k : inputs.scales.v);
    double* o = answer.o.data();
    for (const double* value = v.data(); value != v.data() + problem.hdv; ++value) *o++ += probability * *value;
  }
  return answer;
}

inline void store_row(const Problem& problem, const RowId& row, const PlainRow& answer, Outputs& outputs) {
  const TensorRow o = outputs.o.row(index_of(row, problem));
  for (int64_t d = 0; d < problem.hdv; ++d) o.set(d, answer.o[d]);
  outputs.set_lse(row, answer.lse);
}

inline Outputs plain_attention(const Problem& problem, const Inputs& inputs) {
  Outputs outputs(problem);
  std::ranges::fill(outputs.o.bytes(), kPoison);
  std::ranges::fill(outputs.lse->bytes(), kPoison);
  for (int64_t index = 0; index < row_count(problem); ++index)
    if (!is_padding(row_at(index, problem), problem))
      store_row(problem, row_at(index, problem), plain_attention(problem, inputs, row_at(index, problem)), outputs);
  return outputs;
}

}  // namespace fmha
