#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "core/enum_names.hpp"
#include "core/tensor.hpp"
#include "problem/operation.hpp"
#include "problem/packed_cache.hpp"
#include "problem/problem.hpp"
#include "problem/topk.hpp"

namespace fmha {

/// One query of one head, and so one row of O.
struct RowId {
  int64_t batch = 0;
  int64_t token = 0;
  int64_t head = 0;

  auto operator<=>(const RowId&) const = default;
};

/// Where a row lies in Q and O.
inline int64_t index_of(const RowId& row, const Problem& problem) {
  return (row.batch * problem.sq + row.token) * problem.heads + row.head;
}

inline RowId row_at(int64_t index, const Problem& problem) {
  const int64_t query = index / problem.heads;
  return {.batch = query / problem.sq, .token = query % problem.sq, .head = index % problem.heads};
}

inline int64_t row_count(const Problem& problem) { return problem.batch * problem.sq * problem.heads; }

/// Whether the row lies past its sequence's length in a ragged batch, and so is neither read nor written.
inline bool is_padding(const RowId& row, const Problem& problem) {
  return problem.is_ragged() && row.token >= problem.q_lens[row.batch];
}

/// Those that it sees besides any in its list.
inline KeyRange keys_of(const RowId& row, const Problem& problem) {
  return unindexed_keys(problem, problem.sequence(row.batch), row.token);
}

/// What the stored values of Q, K and V are to be multiplied by, in the order of the device's buffer.
struct Scales {
  float q = 1;
  float k = 1;
  float v = 1;

  double of_logits() const { return double{q} * k; }
};

/// One of either operation's floating-point tensors, with undefined contents.
inline Tensor dense_tensor(std::string_view name, const Problem& problem) {
  const TensorKind& kind = backward_pass().tensor(name);
  return {enum_named<DType>(kind.format(problem).name).value(), kind.dense_shape(problem)};
}

/// The type in which the host keeps Q, K or V. An MXFP8 code times its scale is exact in bf16.
inline DType dtype_on_host(const Problem& problem, DType stored) { return problem.mxfp8 ? DType::kBf16 : stored; }

/// K or V, with room for the keys of a second cache after those of the first.
inline Tensor tensor_of_all_keys(const Problem& problem, int64_t columns) {
  return {dtype_on_host(problem, problem.kv_dtype()), {problem.batch, problem.all_keys(), problem.kv_heads, columns}};
}

/// Q, K or V as MXFP8 stores it.
struct MxTensor {
  char letter;
  Tensor codes;
  Tensor scales;  ///< a byte each, in the dense shape of MxScales
};

class PairRules;

/// Q, K and V as [batch, tokens, heads, columns], whatever layout the device uses.
struct Inputs {
  explicit Inputs(const Problem& problem);

  /// Empty if the problem has no lists.
  std::span<const int32_t> indices_of(const RowId& row) const { return {indices.data() + indices_start(row), topk_}; }
  std::span<int32_t> indices_of(const RowId& row) { return {indices.data() + indices_start(row), topk_}; }

  /// By its name in the operation's table, with "packed_" before that for the bytes of a packed cache.
  std::span<const std::byte> bytes_of(std::string_view name) const;
  /// 'q', 'k' or 'v'.
  Tensor& values_of(char letter) { return letter == 'q' ? q : letter == 'k' ? k : v; }

  std::optional<double> sink_of(int64_t head) const {
    return sinks ? std::optional<double>(sinks->at(0, head)) : std::nullopt;
  }

  Tensor q;
  Tensor k;
  Tensor v;  ///< with shared KV, a copy of K's first columns
  std::optional<Tensor> sinks;
  Scales scales;
  std::vector<int32_t> indices;  ///< [batch, sq, all_topk], as tokens of `k`
  /// The bytes of each packed cache, or of an NVFP4 cache's K and V, token by token. `k` and `v` hold their values.
  std::vector<Tensor> packed;
  std::vector<MxTensor> mx;  ///< under MXFP8: the codes and scales of `q`, `k` and `v`, which hold their values
  std::shared_ptr<const PairRules> rules;  ///< null unless the problem has any
  double key_error = 0;                    ///< relative, where those values are not exact in bf16

 private:
  size_t indices_start(const RowId& row) const { return (row.batch * q.shape()[1] + row.token) * topk_; }

  size_t topk_;
};

/// Whether the row's O is zero and its LSE infinite: it has nothing in its LSE, or an infinite sink.
bool is_empty(const RowId& row, const Problem& problem, const Inputs& inputs, bool lse_without_sink);

struct Outputs {
  explicit Outputs(const Problem& problem) : Outputs(problem, problem.o_dtype()) {}
  Outputs(const Problem& problem, DType o_dtype)
      : o(o_dtype, forward_pass().tensor("o").dense_shape(problem)), lse(dense_tensor("lse", problem)) {}

  float lse_of(const RowId& row) const { return lse->at(row.batch * o.shape()[2] + row.head, row.token); }
  void set_lse(const RowId& row, double value) { lse->row(row.batch * o.shape()[2] + row.head).set(row.token, value); }

  Tensor o;
  std::optional<Tensor> lse;      ///< a file may leave it out
  bool lse_without_sink = false;  ///< a sink counts in O alone
};

}  // namespace fmha
