#include "candidates/builtin/backward_plan.hpp"

#include "core/math.hpp"

namespace fmha {

abi::Band band_of(const Sequence& sequence) {
  const int64_t widest = sequence.sq + std::max(sequence.sk, sequence.diagonal);
  return {static_cast<int>(sequence.sq), static_cast<int>(sequence.sk), static_cast<int>(sequence.diagonal),
          static_cast<int>(std::min(sequence.window.value_or(widest), widest))};
}

Support backward_support(int64_t max_head_dim) {
  return {.max_hd = max_head_dim, .max_hdv = max_head_dim, .takes = backward_features(), .needs = {"backward"}};
}

std::vector<TuningAxis> backward_axes() {
  return {{"interleave", "KV heads whose tiles take turns in the order of work", 1, 1 << 20},
          {"splits", "pieces into which a KV tile that would end late is cut", 1, 64},
          {"round_mib", "the most dS that is stored at a time, where it is stored", 1, 1 << 20}};
}

BackwardPlan::BackwardPlan(const Problem& problem, int tile_queries, std::optional<abi::SumBlock> sum_block) {
  using Params = abi::BackwardParams;
  const DeviceLayout layout = layout_of(problem);
  const abi::AttentionShape shape = shape_of(problem);
  Problem with_dense_inputs = problem;
  with_dense_inputs.strides = Strides::kDense;
  const DeviceLayout dense = layout_of(with_dense_inputs);
  const abi::GlobalTensor o = global_tensor(layout.o);
  params_ = {
      .q = global_tensor(layout.q),
      .k = global_tensor(layout.k),
      .v = global_tensor(layout.v),
      .o = o,
      .lse = global_tensor(layout.lse),
      .d_o = o,
      .dq = global_tensor(dense.q),
      .dk = global_tensor(dense.k),
      .dv = global_tensor(dense.v),
      .stats = {.blocks_per_head = static_cast<int>(round_up(problem.sq, tile_queries) / abi::RowStats::kQueries)},
      .band = band_of(problem.sequence_of(problem.sq, problem.sk)),
      .batch = static_cast<int>(problem.batch),
      .heads = static_cast<int>(problem.heads),
      .group = static_cast<int>(problem.group()),
      .scale = static_cast<float>(problem.softmax_scale()),
      .scale_log2 = shape.scale_log2,
      .cap_slope = shape.cap_slope};
  patches_ = {address_patch(offsetof(Params, q), "q"),     address_patch(offsetof(Params, k), "k"),
              address_patch(offsetof(Params, v), "v"),     address_patch(offsetof(Params, o), "o"),
              address_patch(offsetof(Params, lse), "lse"), address_patch(offsetof(Params, d_o), "do"),
              address_patch(offsetof(Params, dq), "dq"),   address_patch(offsetof(Params, dk), "dk"),
              address_patch(offsetof(Params, dv), "dv")};
  const auto add = [&](size_t offset_bytes, Workspace workspace) {
    patches_.push_back(address_patch(offset_bytes, workspace.name));
    plan.workspaces.push_back(std::move(workspace));
  };
  add(offsetof(Params, stats), {"row_stats", stat_blocks() * abi::RowStats::kBytes});
  if (sum_block) {
    params_.sum_block = *sum_block;
    add(offsetof(Params, turns), {"turns", stat_blocks() * 2 * kCounterBytes});
    if (sum_block->bytes > 0) add(offsetof(Params, sums), {"dq_sums", stat_blocks() * sum_block->bytes});
  }
  if (problem.is_ragged()) {
    std::vector<abi::Band> bands(problem.batch);
    for (int64_t batch = 0; batch < problem.batch; ++batch) bands[batch] = band_of(problem.sequence(batch));
    add(offsetof(Params, bands), table_of("bands", bands));
  }
  if (problem.sinks)
    patches_.insert(patches_.end(), {address_patch(offsetof(Params, sinks), "sinks"),
                                     address_patch(offsetof(Params, dsinks), "dsinks")});

  plan.launches.push_back({{"attention/backward/prepare.cu", "backward_prepare", kernel_defines(problem, {})},
                           line_shape(stat_blocks(), abi::kPrepareThreads, 1, 0),
                           {argument()}});
  if (problem.sinks)
    plan.launches.push_back({{"attention/backward/sinks.cu", "backward_sinks", kernel_defines(problem, {})},
                             line_shape(problem.heads, abi::kSinkThreads, 1, 0),
                             {argument()}});
}

std::vector<Argument::Patch> BackwardPlan::patches(size_t offset_bytes) const {
  std::vector<Argument::Patch> moved = patches_;
  for (Argument::Patch& patch : moved) patch.offset_bytes += offset_bytes;
  return moved;
}

Argument BackwardPlan::argument() const { return {Argument::of(params_).bytes, patches_}; }

}  // namespace fmha
