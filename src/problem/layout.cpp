#include "problem/layout.hpp"

#include "core/math.hpp"

namespace fmha {
namespace {

TensorLayout token_major(const Problem& problem, DType dtype, int64_t tokens, int64_t heads, int64_t columns) {
  return {.dtype = dtype,
          .batch_stride = tokens * heads * columns,
          .token_stride = heads * columns,
          .head_stride = columns,
          .column_stride = 1,
          .elements = problem.batch * tokens * heads * columns};
}

TensorLayout keys_major(const Problem& problem, int64_t columns) {
  if (!problem.is_paged()) return token_major(problem, problem.kv_dtype(), problem.sk, problem.kv_heads, columns);
  TensorLayout pool = token_major(problem, problem.kv_dtype(), problem.page_size, problem.kv_heads, columns);
  pool.elements = pool_pages(problem) * pool.batch_stride;
  return pool;
}

TensorLayout tokens_innermost(DType dtype, int64_t batch, int64_t heads, int64_t columns, int64_t pitch) {
  return {.dtype = dtype,
          .batch_stride = heads * columns * pitch,
          .token_stride = 1,
          .head_stride = columns * pitch,
          .column_stride = pitch,
          .elements = batch * heads * columns * pitch};
}

TensorLayout values(const Problem& problem) {
  if (problem.shared_kv) {
    TensorLayout view = keys_major(problem, problem.hd);
    view.elements = 0;
    return view;
  }
  if (problem.v_layout == VLayout::kRow) return keys_major(problem, problem.hdv);
  const int64_t padded_sk = round_up(problem.sk, kRowAlignmentBytes / element_bytes(problem.kv_dtype()));
  return tokens_innermost(problem.kv_dtype(), problem.batch, problem.kv_heads, problem.hdv, padded_sk);
}

}  // namespace

DeviceLayout layout_of(const Problem& problem) {
  return {.q = token_major(problem, problem.dtype, problem.sq, problem.heads, problem.hd),
          .k = keys_major(problem, problem.hd),
          .v = values(problem),
          .o = token_major(problem, problem.o_dtype(), problem.sq, problem.heads, problem.hdv),
          .lse = tokens_innermost(DType::kFp32, problem.batch, problem.heads, 1, problem.sq)};
}

int64_t pages_per_sequence(const Problem& problem) { return ceil_div(problem.sk, problem.page_size); }

int64_t pool_pages(const Problem& problem) { return problem.batch * pages_per_sequence(problem) + 1; }

}  // namespace fmha
