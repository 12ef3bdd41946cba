#include "candidates/builtin/panel_maps.hpp"

#include <initializer_list>
#include <numeric>

#include "abi/clipped_box.hpp"
#include "abi/panels.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "core/math.hpp"
#include "problem/layout.hpp"

namespace fmha {
namespace {

struct Dimension {
  int64_t size;
  int64_t stride;  ///< in elements
  int box;
};

TensorMapRef panel_map(BufferRef base, DType dtype, int64_t columns, std::initializer_list<Dimension> outer) {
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

/// The tokens of all batch entries, or pages, must follow each other in the buffer.
TensorMapRef clipping_kv_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                             int box_rows) {
  using abi::WrappedHeads;
  const int64_t bytes = element_bytes(layout.dtype);
  const int64_t heads = abi::ClippedBox::origin_end(stored_keys(problem), box_rows) * problem.kv_heads;
  TensorMapRef map =
      panel_map({std::move(buffer)}, layout.dtype, columns,
                {{box_rows, layout.token_stride, box_rows},
                 {WrappedHeads::kBias + 1, WrappedHeads::wrap_stride(layout.head_stride * bytes) / bytes, 1},
                 {WrappedHeads::kBias + heads, layout.head_stride, 1}});
  map.clears_bit_85 = stored_keys(problem) * layout.token_stride * bytes < kTensorMapReachBytes;
  return map;
}

TensorMapRef kv_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                    int box_rows) {
  if (operands_of(problem).clips()) return clipping_kv_map(problem, std::move(buffer), layout, columns, box_rows);
  const Dimension heads{problem.kv_heads, layout.head_stride, 1};
  const int64_t keys = mapped_keys(problem);
  const BufferRef base{std::move(buffer),
                       first_mapped_key(problem) * layout.token_stride * element_bytes(layout.dtype)};
  const Dimension batch{problem.batch, layout.batch_stride, 1};
  if (layout.column_stride == 1)
    return panel_map(base, layout.dtype, columns, {{keys, layout.token_stride, box_rows}, heads, batch});
  TensorMapRef map = panel_map(base, problem.dtype, keys, {{columns, layout.column_stride, box_rows}, heads, batch});
  if (problem.dtype == DType::kFp8) {  // The keys may end within a pair.
    map.shape.element = TensorMapShape::Element::kU8;
    map.shape.sizes[0] = keys;
    map.shape.box[0] = abi::Panels::kRowBytes;
  }
  return map;
}

/// The layout of an NVFP4 cache counts bytes.
int64_t stored_columns(const Problem& problem, int64_t columns) { return problem.nvfp4_cache ? columns / 2 : columns; }

TensorMapRef packed_rows_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                             int heads, int positions) {
  return panel_map({std::move(buffer)}, layout.dtype, columns,
                   {{problem.heads, layout.head_stride, heads},
                    {problem.sq, layout.token_stride, positions},
                    {problem.batch, layout.batch_stride, 1}});
}

}  // namespace

std::optional<Unsupported> check_tma_limits(const Problem& problem) {
  if (const int first = static_cast<int>(first_mapped_key(problem)); operands_of(problem).aligned_key(first) != first)
    return unsupported("TMA reads a transposed V from a multiple of 16 bytes, and the first window starts at key {}",
                       first);
  if (problem.v_layout == VLayout::kTransposed && problem.is_ragged())
    return unsupported("TMA cannot end a transposed V at the keys of each sequence of a ragged batch");
  if (problem.strides != Strides::kDense && problem.is_ragged())
    return unsupported("TMA ends the sequences of a ragged batch only where their keys have no gaps");
  const int64_t max_keys = abi::WrappedHeads::kBias / problem.kv_heads - TensorMapShape::kLargestBox;
  if (operands_of(problem).clips() && stored_keys(problem) > max_keys)
    return unsupported("with {} KV heads, TMA reaches at most {} keys of a ragged batch or a paged cache",
                       problem.kv_heads, max_keys);
  return std::nullopt;
}

int64_t stored_keys(const Problem& problem) {
  return problem.is_paged() ? pool_pages(problem) * problem.page_size : problem.batch * problem.sk;
}

int key_box_rows(const Problem& problem, int keys) {
  if (!operands_of(problem).clips()) return keys;
  // Where a window hides a sequence's first keys, at least that many are seen.
  // Chunks hide whole boxes.
  const int64_t whole = std::gcd(std::gcd(int64_t{keys}, problem.page_size), problem.chunk);
  int64_t rows = std::min({whole, problem.window.value_or(whole), problem.window_left.value_or(whole) + 1});
  while (whole % rows != 0) --rows;
  return static_cast<int>(rows);
}

bool has_small_boxes(const Problem& problem) {
  constexpr int kMinRows = 4;
  return key_box_rows(problem, kMinRows) < kMinRows;
}

TensorMapRef query_map(const Problem& problem, int heads, int positions) {
  return packed_rows_map(problem, "q", layout_of(problem).q, problem.hd, heads, positions);
}

TensorMapRef output_map(const Problem& problem, int heads, int positions) {
  const TensorLayout layout = layout_of(problem).o;
  if (!problem.is_ragged()) return packed_rows_map(problem, "o", layout, problem.hdv, heads, positions);
  const BufferRef a_box_before{"o", -positions * layout.token_stride * element_bytes(layout.dtype)};
  const int64_t origins = positions + abi::ClippedBox::origin_end(problem.batch * problem.sq, positions);
  return panel_map(a_box_before, layout.dtype, problem.hdv,
                   {{problem.heads, layout.head_stride, heads},
                    {positions, layout.token_stride, positions},
                    {origins, layout.token_stride, 1}});
}

TensorMapRef gather_map(std::string buffer, const TensorLayout& layout, int64_t columns, int box_rows) {
  return panel_map({std::move(buffer)}, layout.dtype, columns,
                   {{layout.elements / layout.head_stride, layout.head_stride, box_rows}});
}

TensorMapRef narrowed_to(TensorMapRef map, int panel_bytes) {
  using enum TensorMapShape::Swizzle;
  map.shape.box[0] /= abi::Panels::kRowBytes / panel_bytes;
  map.shape.swizzle = panel_bytes == 32 ? k32B : panel_bytes == 64 ? k64B : k128B;
  return map;
}

Argument map_argument(TensorMapRef map) {
  Argument argument = Argument::of(TensorMapBytes{});
  argument.patches = {{0, std::move(map)}};
  return argument;
}

TensorMapRef key_map(const Problem& problem, int box_rows) {
  return kv_map(problem, "k", layout_of(problem).k, stored_columns(problem, problem.hd), box_rows);
}

TensorMapRef stored_rows_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                             int box_rows) {
  return panel_map({std::move(buffer)}, layout.dtype, columns,
                   {{problem.is_paged() ? problem.page_size : problem.sk, layout.token_stride, box_rows},
                    {problem.kv_heads, layout.head_stride, 1},
                    {problem.is_paged() ? pool_pages(problem) : problem.batch, layout.batch_stride, 1}});
}

TensorMapRef query_rows_map(const Problem& problem, std::string buffer, const TensorLayout& layout, int64_t columns,
                            int box_rows) {
  return panel_map({std::move(buffer)}, layout.dtype, columns,
                   {{problem.sq, layout.token_stride, box_rows},
                    {problem.heads, layout.head_stride, 1},
                    {problem.batch, layout.batch_stride, 1}});
}

TensorMapRef value_map(const Problem& problem, int box_rows) {
  return kv_map(problem, "v", layout_of(problem).v, stored_columns(problem, problem.hdv), box_rows);
}

}  // namespace fmha
