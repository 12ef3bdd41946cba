#include "candidates/builtin/packed_values.hpp"

#include "abi/packed_values.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using abi::PackValuesParams;

constexpr const char* kWorkspace = "packed_v";

abi::PackedValues packing_of(const Problem& problem) { return {operands_of(problem).o_columns()}; }

int64_t strips_of(const Problem& problem) { return ceil_div(mapped_keys(problem), abi::PackedValues::kStripKeys); }

abi::GlobalTensor packed_tensor(const Problem& problem) {
  const int64_t strip_bytes = packing_of(problem).strip_bytes();
  const int64_t head_bytes = strips_of(problem) * strip_bytes;
  return {.batch_bytes = problem.kv_heads * head_bytes, .head_bytes = head_bytes, .row_bytes = strip_bytes};
}

}  // namespace

void pack_values_first(Plan& plan, const Problem& problem, int spare_keys) {
  const TensorLayout values = layout_of(problem).v;
  const abi::GlobalTensor packed = packed_tensor(problem);
  Argument argument = Argument::of(PackValuesParams{.from = global_tensor(values),
                                                    .to = packed,
                                                    .shape = shape_of(problem, first_mapped_key(problem)),
                                                    .pages = pages_of(problem),
                                                    .spare_keys = spare_keys,
                                                    .kv_heads = abi::Divisor::of(static_cast<int>(problem.kv_heads))});
  argument.patches = {
      {offsetof(PackValuesParams, from.address), BufferRef{"v", first_mapped_key(problem) * values.token_stride}}};
  patch_tables<PackValuesParams>(argument, problem);
  add_workspace(plan, argument, offsetof(PackValuesParams, to.address),
                {kWorkspace, problem.batch * packed.batch_bytes});

  const int64_t threads = strips_of(problem) * packing_of(problem).columns / PackValuesParams::kThreadColumns;
  LaunchShape shape =
      line_shape(ceil_div(threads, PackValuesParams::kThreads) * problem.kv_heads, PackValuesParams::kThreads, 1, 0);
  shape.grid[2] = problem.batch;
  plan.launches.front().shape.is_dependent = true;  // KvLoader waits before it loads V
  plan.launches.insert(plan.launches.begin(),
                       {.kernel = {"sm90/pack_values.cu", "pack_values", kernel_defines(problem, {})},
                        .shape = shape,
                        .arguments = {std::move(argument)}});
}

TensorMapRef packed_value_map(const Problem& problem, int box_rows) {
  constexpr uint64_t kRowBytes = abi::Panels::kRowBytes;
  const abi::GlobalTensor packed = packed_tensor(problem);
  const auto head_bytes = static_cast<uint64_t>(packed.head_bytes);
  return {{kWorkspace},
          {.element = TensorMapShape::Element::kU16,
           .sizes = {abi::Panels::kColumns, head_bytes / kRowBytes, static_cast<uint64_t>(problem.kv_heads),
                     static_cast<uint64_t>(problem.batch)},
           .strides_bytes = {kRowBytes, head_bytes, static_cast<uint64_t>(packed.batch_bytes)},
           .box = {abi::Panels::kColumns, static_cast<uint32_t>(box_rows), 1, 1}}};
}

}  // namespace fmha
