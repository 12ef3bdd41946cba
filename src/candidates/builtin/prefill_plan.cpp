#include "candidates/builtin/prefill_plan.hpp"

#include <algorithm>
#include <cstring>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/packed_values.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "candidates/builtin/panel_maps.hpp"
#include "candidates/builtin/ragged_tiles.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

using abi::PrefillParams;

/// Large L2 groups even out the finish. But short tiles are bound by reading Q and writing O, and in a large L2 group
/// all the SMs come to them together.
int64_t l2_group_mib_for(const Problem& problem, int l2_scale) {
  constexpr int64_t kMinMib = 2, kMaxMib = 16, kKeysPerMib = 32, kMibForWindows = 12;
  if (!problem.is_masked()) return 0;
  if (problem.window_slides()) return kMibForWindows;
  return std::clamp(problem.sk / (kKeysPerMib * (1 + problem.group())), kMinMib, kMaxMib * l2_scale);
}

abi::TileOrder tile_order(const Problem& problem, const abi::PrefillLayout& layout, int l2_group_mib) {
  const int64_t kv_head_bytes = bytes_in_use(problem, layout, problem.sk);
  const int64_t kv_heads =
      std::clamp<int64_t>((int64_t{l2_group_mib} << 20) / kv_head_bytes, 1, problem.batch * problem.kv_heads);
  return abi::TileOrder::of(static_cast<int>(problem.batch), static_cast<int>(problem.heads / layout.pack),
                            static_cast<int>(ceil_div(problem.sq, layout.tile_positions())),
                            static_cast<int>(kv_heads * problem.group() / layout.pack));
}

TensorMapRef values_map(const Problem& problem, const abi::PrefillLayout& layout) {
  const int rows = layout.v().rows / layout.cluster;
  if (layout.loads_packed_v()) return packed_value_map(problem, rows);
  return value_map(problem, layout.operands.v_transposed ? rows : layout.box_rows);
}

Argument prefill_argument(const Problem& problem, const abi::PrefillLayout& layout, const abi::TileOrder& order,
                          const abi::TileSplits& splits) {
  Argument argument = Argument::of(PrefillParams{.outputs = outputs_of(layout_of(problem)),
                                                 .shape = shape_of(problem, first_mapped_key(problem)),
                                                 .order = order,
                                                 .splits = splits,
                                                 .pages = pages_of(problem)});
  argument.patches = {{offsetof(PrefillParams, q), query_map(problem, layout.pack, layout.subtile_positions())},
                      {offsetof(PrefillParams, k), key_map(problem, layout.box_rows)},
                      {offsetof(PrefillParams, v), values_map(problem, layout)}};
  patch_tables<PrefillParams>(argument, problem);
  patch_attention<PrefillParams>(argument, problem);
  return argument;
}

}  // namespace

int prefill_workers(const abi::PrefillLayout& layout, const Tuning& requested, const DeviceSpec& device) {
  return std::max(1, std::min(tuned(requested, "sms", device.sm_count), device.sm_count) / layout.cluster);
}

int prefill_suitability(const Problem& problem, const DeviceSpec& /*device*/) {
  return has_small_boxes(problem) ? -2 : 1;
}

std::vector<TuningAxis> prefill_axes(std::vector<TuningAxis> own) {
  own.insert(own.end(), {{"stages", "buffers for K, and for V", 1, 8},
                         {"pack", "query heads of one KV head in the same rows", 1, 64},
                         {"section_mib", "MiB of K and V whose tiles run together, longest first", 0, 1024},
                         {"sms", "the most SMs to use", 1, 1024}});
  return own;
}

OrUnsupported<Plan> plan_prefill(const Problem& problem, const Tuning& requested, const DeviceSpec& device,
                                 abi::PrefillLayout layout, const PrefillKernel& kernel) {
  if (auto why = check_tma_limits(problem)) return *why;
  if (problem.group() % layout.pack != 0)
    return unsupported("pack must divide the {} query heads of a KV head", problem.group());
  layout.box_rows = key_box_rows(problem, layout.tile_n / layout.cluster);
  layout.streams = layout.is_streamed(problem.group(), problem.sq);
  const int l2_group_mib = tuned(requested, "section_mib", l2_group_mib_for(problem, kernel.l2_scale));
  const abi::TileOrder order = tile_order(problem, layout, l2_group_mib);
  const int workers = prefill_workers(layout, requested, device);
  const auto [places, split_tiles] =
      problem.is_ragged() ? ragged_tiles(problem, layout, int64_t{l2_group_mib} << 20, workers, kernel.splits)
                          : RaggedTiles{};
  const int tiles = problem.is_ragged() ? static_cast<int>(places.size()) : order.tiles;
  const auto splits =
      abi::TileSplits::of(tiles, split_tiles.value_or(kernel.splits > 1 ? tiles % workers : 0), kernel.splits);

  Tuning compiled = kernel.tuning, reported = kernel.tuning;
  compiled.insert({{"slab_rows", layout.subtile_rows},
                   {"slabs", layout.subtiles},
                   {"tile_n", layout.tile_n},
                   {"stages", layout.stages},
                   {"cluster", layout.cluster},
                   {"pack", layout.pack},
                   {"cuts", layout.has_splits},
                   {"packed_v", layout.packed_v},
                   {"box_rows", layout.box_rows},
                   {"has_packer", layout.has_packer},
                   {"streams", layout.streams}});
  reported.insert({{"tile_m", layout.subtiles * layout.subtile_rows},
                   {"tile_n", layout.tile_n},
                   {"stages", layout.stages},
                   {"pack", layout.pack},
                   {"section_mib", l2_group_mib},
                   {"sms", workers * layout.cluster}});
  Argument argument = prefill_argument(problem, layout, order, splits);
  Plan plan{.tuning = std::move(reported)};
  add_workspace(plan, argument, offsetof(PrefillParams, tile_counter),
                {"tile_counter", kCounterBytes, Workspace::Start::kZero});
  add_tile_lists(plan, argument, offsetof(PrefillParams, pairs), problem, layout, first_mapped_key(problem));
  if (problem.is_ragged()) plan.workspaces.push_back(sequence_table(problem));
  if (!places.empty()) add_workspace(plan, argument, offsetof(PrefillParams, places), table_of("tile_places", places));
  if (const int64_t results = int64_t{splits.items - splits.whole_tiles} * kernel.cluster_warps; results > 0) {
    add_workspace(plan, argument, offsetof(PrefillParams, partials), {"partials", results * kernel.partial_bytes});
    if (kernel.merges)
      add_workspace(plan, argument, offsetof(PrefillParams, arrivals),
                    {"arrivals", results / kernel.splits * kCounterBytes, Workspace::Start::kZero});
  }
  const int ctas = std::clamp(splits.items, 1, workers) * layout.cluster;
  plan.launches = {{.kernel = {kernel.path, kernel.entry, kernel_defines(problem, compiled)},
                    .shape = line_shape(ctas, kernel.threads, layout.cluster, kernel.shared_bytes),
                    .arguments = {std::move(argument)}}};
  // A split with no keys gets the KV tile past the last.
  if (layout.loads_packed_v()) pack_values_first(plan, problem, 2 * layout.tile_n);
  return plan;
}

Launch* add_merge_launch(Plan& plan, std::string path, std::string entry, LaunchShape shape) {
  const Launch& attention = plan.launches.back();
  const Argument& params = attention.arguments.front();
  abi::TileSplits splits{};
  std::memcpy(&splits, &params.bytes[offsetof(PrefillParams, splits)], sizeof splits);
  if (splits.items == splits.whole_tiles) return nullptr;
  shape.grid[0] = (splits.items - splits.whole_tiles) / splits.per_tile.value;
  Launch merge{{std::move(path), std::move(entry), attention.kernel.defines}, shape, {params}};
  return &plan.launches.emplace_back(std::move(merge));
}

}  // namespace fmha
