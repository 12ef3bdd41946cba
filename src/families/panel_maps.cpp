#include "families/panel_maps.hpp"

#include <array>

#include "abi/panels.hpp"
#include "core/math.hpp"
#include "families/attention_arguments.hpp"
#include "problem/layout.hpp"

namespace fmha {
namespace {

struct Dimension {
  int64_t size;
  int64_t stride;  ///< in elements
  int box;
};

TensorMapRef panel_map(BufferRef base, DType dtype, int64_t columns, const std::array<Dimension, 3>& outer) {
  using Element = TensorMapShape::Element;
  TensorMapShape shape{.element = dtype == DType::kBf16   ? Element::kBf16
                                  : dtype == DType::kFp16 ? Element::kFp16
                                                          : Element::kU16,
                       .sizes = {static_cast<uint64_t>(ceil_div(columns * element_bytes(dtype), abi::kElementBytes))},
                       .box = {abi::Panels::kColumns},
                       .swizzle = TensorMapShape::Swizzle::k128B};
  for (const Dimension& dimension : outer) {
    shape.sizes.push_back(dimension.size);
    shape.strides_bytes.push_back(dimension.stride * element_bytes(dtype));
    shape.box.push_back(dimension.box);
  }
  return {std::move(base), std::move(shape)};
}

TensorMapRef kv_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                    int box_rows) {
  const int64_t keys = mapped_keys(problem);
  const BufferRef base{std::move(buffer),
                       first_mapped_key(problem) * layout.token_stride * element_bytes(problem.dtype)};
  const Dimension heads{problem.kv_heads, layout.head_stride, 1};
  const Dimension batch{problem.batch, layout.batch_stride, 1};
  if (layout.column_stride == 1)
    return panel_map(base, problem.dtype, columns, {{{keys, layout.token_stride, box_rows}, heads, batch}});
  return panel_map(base, problem.dtype, keys, {{{columns, layout.column_stride, box_rows}, heads, batch}});
}

TensorMapRef packed_rows_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                             int heads, int positions) {
  return panel_map({std::move(buffer)}, layout.dtype, columns,
                   {{{problem.heads, layout.head_stride, heads},
                     {problem.sq, layout.token_stride, positions},
                     {problem.batch, layout.batch_stride, 1}}});
}

}  // namespace

std::optional<Unsupported> check_tma_limits(const Problem& problem) {
  if (const int first = static_cast<int>(first_mapped_key(problem)); operands_of(problem).aligned_key(first) != first)
    return unsupported("TMA reads a transposed V from a multiple of 16 bytes, and the first window starts at key {}",
                       first);
  return std::nullopt;
}

TensorMapRef query_map(const Problem& problem, int heads, int positions) {
  return packed_rows_map(problem, "q", layout_of(problem).q, problem.hd, heads, positions);
}

TensorMapRef output_map(const Problem& problem, int heads, int positions) {
  return packed_rows_map(problem, "o", layout_of(problem).o, problem.hdv, heads, positions);
}

Argument map_argument(TensorMapRef map) {
  Argument argument = Argument::of(TensorMapBytes{});
  argument.patches = {{0, std::move(map)}};
  return argument;
}

TensorMapRef key_map(const Problem& problem, int box_rows) {
  return kv_map(problem, "k", layout_of(problem).k, problem.hd, box_rows);
}

TensorMapRef stored_keys_map(const Problem& problem, int box_rows) {
  const TensorLayout layout = layout_of(problem).k;
  return panel_map({"k"}, layout.dtype, problem.hd,
                   {{{problem.is_paged() ? problem.page_size : problem.sk, layout.token_stride, box_rows},
                     {problem.kv_heads, layout.head_stride, 1},
                     {problem.is_paged() ? pool_pages(problem) : problem.batch, layout.batch_stride, 1}}});
}

TensorMapRef value_map(const Problem& problem, int box_rows) {
  return kv_map(problem, "v", layout_of(problem).v, problem.hdv, box_rows);
}

}  // namespace fmha
