#include "plugins/operand.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "candidates/builtin/attention_arguments.hpp"
#include "core/math.hpp"
#include "core/parallel.hpp"
#include "problem/layout.hpp"

namespace fmha {
namespace {

constexpr int64_t kChunkBytes = 1 << 20;

Operand strided(const std::string& name, const TensorLayout& layout, std::vector<int64_t> shape) {
  return {name,
          std::string(name_of(layout.dtype)),
          element_bytes(layout.dtype),
          std::move(shape),
          {layout.batch_stride, layout.token_stride, layout.head_stride, layout.column_stride}};
}

/// Of a type with four bytes.
Operand dense(const std::string& name, const std::string& dtype, const std::vector<int64_t>& shape) {
  Operand operand{name, dtype, sizeof(int32_t), shape, std::vector<int64_t>(shape.size(), 1)};
  for (size_t i = shape.size() - 1; i > 0; --i) operand.strides[i - 1] = operand.strides[i] * shape[i];
  return operand;
}

/// Rows that run along anything but the columns are padded for TMA, as the program's transposed V is.
void lay_out(Operand& operand, std::string_view order) {
  const std::string_view dimensions = dimensions_of(operand.name);
  int64_t stride = 1;
  for (const char letter : std::views::reverse(order)) {
    const size_t i = dimensions.find(letter);
    operand.strides[i] = stride;
    stride *= operand.shape[i];
    if (letter == order.back() && letter != 'd' && operand.name != "lse")
      stride = round_up(stride, kRowAlignmentBytes / operand.element_bytes);
  }
}

Workspace length_table(const std::string& name, const Problem& problem, int64_t Sequence::* length) {
  std::vector<int32_t> lengths(problem.batch);
  for (int64_t i = 0; i < problem.batch; ++i) lengths[i] = static_cast<int32_t>(problem.sequence(i).*length);
  return table_of(name, lengths);
}

}  // namespace

int64_t Operand::stride_of(char dimension) const {
  const size_t i = dimensions_of(name).find(dimension);
  return i == std::string_view::npos ? 0 : strides[i];
}

int64_t Operand::bytes() const {
  int64_t last = 0;
  for (size_t i = 0; i < shape.size(); ++i) last += (shape[i] - 1) * strides[i];
  return (last + 1) * element_bytes;
}

int64_t Operand::padded_bytes() const {
  int64_t elements = 0;
  for (size_t i = 0; i < shape.size(); ++i) elements = std::max(elements, shape[i] * strides[i]);
  return elements * element_bytes;
}

bool Operand::lies_like(const Operand& other) const {
  for (size_t i = 0; i < shape.size(); ++i)
    if (shape[i] > 1 && strides[i] != other.strides[i]) return false;
  return true;
}

std::vector<Operand> plugin_operands(const Problem& problem, const Layouts& layouts) {
  const DeviceLayout layout = layout_of(problem);
  const int64_t pages = problem.is_paged() ? pool_pages(problem) : problem.batch;
  const int64_t keys = problem.is_paged() ? problem.page_size : problem.sk;
  Operand q = strided("q", layout.q, {problem.batch, problem.sq, problem.heads, problem.hd});
  Operand k = strided("k", layout.k, {pages, keys, problem.kv_heads, problem.hd});
  Operand v = strided("v", layout.v, {pages, keys, problem.kv_heads, problem.hdv});
  Operand o = strided("o", layout.o, {problem.batch, problem.sq, problem.heads, problem.hdv});
  Operand lse = dense("lse", "fp32", {problem.batch, problem.heads, problem.sq});
  for (Operand* operand : {&q, &k, &v, &o, &lse})
    if (layouts.contains(operand->name) && (operand != &v || problem.v_layout == VLayout::kRow))
      lay_out(*operand, layouts.at(operand->name));
  if (problem.shared_kv) v.strides = k.strides;

  std::vector<Operand> all{
      q, k, v, o, lse, dense("q_lens", "i32", {problem.batch}), dense("kv_lens", "i32", {problem.batch})};
  if (problem.sinks) all.push_back(dense("sinks", "fp32", {problem.heads}));
  if (problem.has_scales()) all.push_back(dense("scales", "fp32", {3}));
  if (problem.is_paged()) all.push_back(dense("page_table", "i32", {problem.batch, pages_per_sequence(problem)}));
  if (problem.has_lists()) all.push_back(dense("indices", "i32", {problem.batch, problem.sq, problem.topk}));
  return all;
}

std::vector<Workspace> length_tables(const Problem& problem) {
  return {length_table("q_lens", problem, &Sequence::sq), length_table("kv_lens", problem, &Sequence::sk)};
}

void copy_elements(const Operand& from, std::span<const std::byte> from_bytes, const Operand& to,
                   std::span<std::byte> to_bytes) {
  const bool rows_are_dense = from.strides.back() == 1 && to.strides.back() == 1;
  const size_t outer_rank = from.shape.size() - (rows_are_dense ? 1 : 0);
  const int64_t run_bytes = from.element_bytes * (rows_are_dense ? from.shape.back() : 1);
  int64_t runs = run_bytes > 0 ? 1 : 0;
  for (size_t i = 0; i < outer_rank; ++i) runs *= from.shape[i];
  if (runs == 0) return;
  parallel_chunks(runs, ceil_div(kChunkBytes, run_bytes), [&](int64_t begin, int64_t end) {
    for (int64_t run = begin; run < end; ++run) {
      int64_t source = 0, target = 0, rest = run;
      for (size_t i = outer_rank; i-- > 0; rest /= from.shape[i]) {
        source += rest % from.shape[i] * from.strides[i];
        target += rest % from.shape[i] * to.strides[i];
      }
      std::memcpy(&to_bytes[target * to.element_bytes], &from_bytes[source * from.element_bytes], run_bytes);
    }
  });
}

}  // namespace fmha
