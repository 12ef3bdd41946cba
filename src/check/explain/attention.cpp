#include "check/explain/attention.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>

#include "check/bounds.hpp"
#include "check/checker.hpp"
#include "core/number_format.hpp"

namespace fmha::explaining {
namespace {

RowId id_of_row(int64_t row, int64_t tokens, int64_t heads) {
  return {.batch = row / tokens / heads, .token = row % tokens, .head = row / tokens % heads};
}

std::string name_of_row(std::string_view noun, const RowId& row, bool has_heads, bool has_batch) {
  return fmt::format("{} {}{}{}", noun, row.token, has_heads ? fmt::format(" of head {}", row.head) : "",
                     has_batch ? fmt::format(" in batch entry {}", row.batch) : "");
}

template <class T>
std::vector<T> values_in(std::span<const std::byte> bytes) {
  std::vector<T> values(bytes.size() / sizeof(T));
  std::memcpy(values.data(), bytes.data(), bytes.size());
  return values;
}

/// As the checker's tensors have them: a second cache's keys and indices follow the first's.
Problem with_caches_joined(Problem problem) {
  if (!problem.has_extra_cache()) return problem;
  problem.sk = problem.all_keys();
  problem.topk = problem.all_topk();
  problem.extra_sk = problem.extra_topk = 0;
  std::ranges::fill(problem.kv_lens, problem.sk);
  return problem;
}

}  // namespace

FloatMatrix rows_by_head(const Problem& problem, std::string_view name, std::span<const std::byte> bytes) {
  const TensorKind& kind = forward_pass().tensor(name);
  const DType dtype = enum_named<DType>(kind.format(problem).name).value();
  const std::vector<int64_t> shape = kind.dense_shape(problem);
  FloatMatrix matrix(static_cast<int>(shape[0] * shape[1] * shape[2]), static_cast<int>(shape[3]));
  for (int row = 0; row < matrix.rows; ++row) {
    const RowId id = id_of_row(row, shape[1], shape[2]);
    const int64_t stored = (id.batch * shape[1] + id.token) * shape[2] + id.head;
    decode(&bytes[stored * shape[3] * element_bytes(dtype)], dtype, std::span(&matrix.at(row, 0), matrix.columns));
  }
  return matrix;
}

Attention Attention::of(const Problem& given, const Checker& checker) {
  const Problem problem = with_caches_joined(given);
  const Scales scales = values_in<Scales>(checker.input("scales")).front();
  Attention attention{.problem = problem,
                      .q = rows_by_head(problem, "q", checker.input("q")),
                      .k = rows_by_head(problem, "k", checker.input("k")),
                      .v = rows_by_head(problem, "v", checker.input("v")),
                      .scale = problem.softmax_scale() * scales.of_logits(),
                      .value_scale = scales.v};
  if (problem.sinks) attention.sinks = values_in<float>(checker.input("sinks"));
  if (!problem.has_topk()) return attention;
  const std::vector<int32_t> indices = values_in<int32_t>(checker.input("indices"));
  for (auto first = indices.begin(); first != indices.end(); first += problem.topk)
    std::ranges::sort(attention.lists.emplace_back(first, first + problem.topk));
  return attention;
}

bool Attention::is_padding(int query) const {
  return fmha::is_padding(id_of_row(query, problem.sq, problem.heads), problem);
}

KeyRange Attention::keys_of_head(int query) const {
  const int64_t first = query / problem.sq / problem.group() * problem.sk;
  return {first, first + problem.sk};
}

int Attention::times_seen(int query, int key) const {
  if (!knows_mask) return 1;
  const KeyRange head = keys_of_head(query);
  const RowId row = id_of_row(query, problem.sq, problem.heads);
  if (!head.contains(key) || fmha::is_padding(row, problem)) return 0;
  const auto token = static_cast<int32_t>(key - head.begin);
  const int in_range = keys_of(row, problem).contains(token) ? 1 : 0;
  if (lists.empty()) return in_range;
  return in_range + static_cast<int>(std::ranges::equal_range(lists[row.batch * problem.sq + row.token], token).size());
}

bool Attention::is_last_of_sequence(int key) const {
  const RowId row = id_of_row(key, problem.sk, problem.kv_heads);
  return row.token + 1 >= problem.sequence(row.batch).sk;
}

double Attention::product(int query, int key) const {
  double sum = 0;
  for (int column = 0; column < q.columns; ++column) sum += double{q.at(query, column)} * k.at(key, column);
  return sum;
}

double Attention::logit_of(double product) const { return capped(problem, scale * product); }

std::string Attention::query_name(int query) const {
  return name_of_row("query", id_of_row(query, problem.sq, problem.heads), problem.heads > 1, problem.batch > 1);
}

std::string Attention::key_name(int key) const {
  return name_of_row("key", id_of_row(key, problem.sk, problem.kv_heads), problem.kv_heads > 1, problem.batch > 1);
}

}  // namespace fmha::explaining
