#pragma once

#include <compare>
#include <cstdint>
#include <optional>

#include "core/tensor.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// Repeated, this byte is a NaN in every format, and not the NaN that arithmetic makes.
inline constexpr std::byte kPoison{0xff};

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

/// Q, K and V as [batch, tokens, heads, columns], whatever layout the device uses.
struct Inputs {
  explicit Inputs(const Problem& problem)
      : q(problem.dtype, {problem.batch, problem.sq, problem.heads, problem.hd}),
        k(problem.dtype, {problem.batch, problem.sk, problem.kv_heads, problem.hd}),
        v(problem.dtype, {problem.batch, problem.sk, problem.kv_heads, problem.hdv}) {}

  Tensor q;
  Tensor k;
  Tensor v;
};

struct Outputs {
  explicit Outputs(const Problem& problem) : Outputs(problem, problem.dtype) {}
  Outputs(const Problem& problem, DType o_dtype)
      : o(o_dtype, {problem.batch, problem.sq, problem.heads, problem.hdv}),
        lse(std::in_place, DType::kFp32, std::vector{problem.batch, problem.heads, problem.sq}) {}

  float lse_of(const RowId& row) const { return lse->at(row.batch * o.shape()[2] + row.head, row.token); }
  void set_lse(const RowId& row, double value) { lse->row(row.batch * o.shape()[2] + row.head).set(row.token, value); }

  Tensor o;
  std::optional<Tensor> lse;  ///< a file may leave it out
};

}  // namespace fmha
