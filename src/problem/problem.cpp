#include "problem/problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace fmha {
namespace {

/// The pairs of one head that the mask leaves: a trapezium of growing rows, then full rows.
int64_t visible_pairs(const Problem& problem) {
  const int64_t first_growing = std::clamp<int64_t>(-problem.diagonal(), 0, problem.sq);
  const int64_t first_full = std::clamp<int64_t>(problem.sk - 1 - problem.diagonal(), first_growing, problem.sq);
  const int64_t growing = first_full - first_growing;
  return growing * problem.visible_keys(first_growing) + growing * (growing - 1) / 2 +
         (problem.sq - first_full) * problem.sk;
}

}  // namespace

std::string_view name_of(Mask mask) {
  switch (mask) {
    case Mask::kNone: return "none";
    case Mask::kCausal: return "causal";
    case Mask::kCausalTopLeft: return "causal-top-left";
  }
  return "";
}

std::string_view name_of(VLayout layout) {
  switch (layout) {
    case VLayout::kRow: return "row";
    case VLayout::kTransposed: return "transposed";
  }
  return "";
}

double Problem::softmax_scale() const { return scale.value_or(1 / std::sqrt(static_cast<double>(hd))); }

int64_t Problem::diagonal() const {
  switch (mask) {
    case Mask::kCausal: return sk - sq;
    case Mask::kCausalTopLeft: return 0;
    case Mask::kNone: break;
  }
  return sk;
}

int64_t Problem::visible_keys(int64_t row) const { return std::clamp<int64_t>(row + diagonal() + 1, 0, sk); }

std::string id_of(const Problem& problem) {
  std::string id = fmt::format("b{}-h{}-kv{}-sq{}-sk{}-hd{}", problem.batch, problem.heads, problem.kv_heads,
                               problem.sq, problem.sk, problem.hd);
  if (problem.hdv != problem.hd) id += fmt::format("-hdv{}", problem.hdv);
  id += fmt::format("-{}", name_of(problem.dtype));
  if (problem.mask != Mask::kNone) id += fmt::format("-{}", name_of(problem.mask));
  if (problem.v_layout == VLayout::kTransposed) id += "-vt";
  if (problem.scale) id += fmt::format("-scale{}", *problem.scale);
  return id;
}

Work work_of(const Problem& problem) {
  const int64_t width = problem.hd + problem.hdv;
  const int64_t rows = problem.batch * problem.heads * problem.sq;
  const int64_t keys = problem.batch * problem.kv_heads * problem.visible_keys(problem.sq - 1);
  return {.flops = 2 * width * problem.batch * problem.heads * visible_pairs(problem),
          .bytes = (rows + keys) * width * element_bytes(problem.dtype) + rows * element_bytes(DType::kFp32)};
}

}  // namespace fmha
