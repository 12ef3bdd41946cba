#include "candidates/builtin/dense_kv.hpp"

#include "abi/dense_kv.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

constexpr const char* kDenseK = "dense_k";
constexpr const char* kDenseV = "dense_v";

/// Of the sequence that has the most.
int64_t chunks_to_copy(const Problem& problem) {
  int64_t keys = 1;
  for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch)
    keys = std::max(keys, problem.sequence(batch).seen_keys().size());
  const int64_t row_bytes = std::max(problem.hd, problem.hdv) * element_bytes(problem.dtype);
  return keys * problem.kv_heads * row_bytes / abi::CopyKvParams::kChunkBytes;
}

void read_the_copies(Argument& argument, bool shared_kv) {
  for (Argument::Patch& patch : argument.patches) {
    auto* map = std::get_if<TensorMapRef>(&patch.value);
    std::string& name = map != nullptr ? map->base.name : std::get<BufferRef>(patch.value).name;
    if (name == "k" || name == "v") name = name == "k" || shared_kv ? kDenseK : kDenseV;
  }
}

}  // namespace

Problem with_dense_kv(Problem problem) {
  problem.page_size = 0;
  problem.fp8_cache = false;
  return problem;
}

double rows_per_key(const Problem& problem) {
  double pairs = 0, keys = 0;
  for (int64_t batch = 0; batch < problem.distinct_sequences(); ++batch) {
    pairs += static_cast<double>(problem.sequence(batch).visible_pairs());
    keys += static_cast<double>(problem.sequence(batch).seen_keys().size());
  }
  return pairs * static_cast<double>(problem.group()) / std::max(keys, 1.0);
}

std::optional<Unsupported> check_kv_copy(const Problem& problem) {
  if (problem.v_layout == VLayout::kTransposed)
    return unsupported("K and V are copied, as an fp8 cache needs, only if V is stored by rows");
  if (chunks_to_copy(problem) > INT32_MAX - abi::CopyKvParams::kCtaChunks)
    return unsupported("K and V are copied only if a sequence's K is under 32 GiB");
  return std::nullopt;
}

void copy_kv_first(Plan& plan, const Problem& problem) {
  using Params = abi::CopyKvParams;
  for (Launch& launch : plan.launches)
    for (Argument& argument : launch.arguments) read_the_copies(argument, problem.shared_kv);

  const DeviceLayout stored = layout_of(problem), dense = layout_of(with_dense_kv(problem));
  Argument argument = Argument::of(Params{.k = global_tensor(stored.k),
                                          .v = global_tensor(stored.v),
                                          .dense_k = global_tensor(dense.k),
                                          .dense_v = global_tensor(dense.v),
                                          .shape = shape_of(problem),
                                          .pages = pages_of(problem),
                                          .kv_heads = abi::Divisor::of(static_cast<int>(problem.kv_heads))});
  argument.patches = {address_patch(offsetof(Params, k.address), "k"), address_patch(offsetof(Params, v.address), "v")};
  patch_tables<Params>(argument, problem);
  add_workspace(plan, argument, offsetof(Params, dense_k.address), {kDenseK, dense.k.bytes()});
  if (!problem.shared_kv) add_workspace(plan, argument, offsetof(Params, dense_v.address), {kDenseV, dense.v.bytes()});

  LaunchShape shape = line_shape(ceil_div(chunks_to_copy(problem), Params::kCtaChunks), Params::kThreads, 1, 0);
  shape.grid[2] = problem.batch;
  plan.launches.insert(plan.launches.begin(),
                       {.kernel = {"attention/copy_kv.cu", "copy_kv", kernel_defines(problem, {})},
                        .shape = shape,
                        .arguments = {std::move(argument)}});
}

}  // namespace fmha
