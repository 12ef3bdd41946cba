#include "candidates/builtin/sm100_prefill.hpp"

#include <algorithm>
#include <numeric>

#include "abi/sm100.hpp"
#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/prefill_plan.hpp"

namespace fmha {
namespace {

constexpr int kMaxStages = 4;
constexpr int kFasterEx2Arch = 103;

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const bool two_subtiles = std::max(problem.hd, problem.hdv) <= 128;
  abi::Sm100PrefillConfig config{
      .layout = {.operands = operands_of(problem),
                 .subtile_rows = abi::kUmmaRows,
                 .subtiles = tuned(requested, "tile_m", (two_subtiles ? 2 : 1) * abi::kUmmaRows) / abi::kUmmaRows,
                 .tile_n = abi::kUmmaKeys,
                 .stages = kMaxStages,
                 .cluster = 1,
                 .pack = tuned(requested, "pack", std::gcd(problem.group(), int64_t{16}))},
      .poly_eighths = tuned(requested, "poly_eighths", device.arch == kFasterEx2Arch ? 0 : 2)};
  while (config.layout.stages > 1 && config.shared_bytes() > device.shared_bytes_per_block) --config.layout.stages;
  config.layout.stages = tuned(requested, "stages", config.layout.stages);
  if (abi::kUmmaRows % config.layout.pack != 0) return unsupported("sm100-prefill needs a pack that is a power of two");
  if (config.tmem_columns_used() > abi::kTmemColumns)
    return unsupported("this tuning needs {} columns of tensor memory and there are {}: lower tile_m",
                       config.tmem_columns_used(), abi::kTmemColumns);

  return plan_prefill(problem, requested, device, config.layout,
                      {.path = "sm100/prefill.cu",
                       .entry = "sm100_prefill",
                       .threads = config.threads(),
                       .shared_bytes = config.shared_bytes(),
                       .tuning = {{"poly_eighths", config.poly_eighths}}});
}

}  // namespace

Family sm100_prefill() {
  return {.name = "sm100-prefill",
          .summary = "tcgen05; persistent, two query tiles in flight, separate softmax and correction warps",
          .archs = {100, 103},
          .ran_on_hardware = false,
          .support = {.takes = basic_features() + Features{"fp8", "window", "softcap", "sinks", "transposed-v",
                                                           "ragged", "paged", "shared-kv"}},
          .axes = prefill_axes({{"tile_m", "query rows in a CTA", abi::kUmmaRows, 2 * abi::kUmmaRows, abi::kUmmaRows},
                                {"tile_n", "keys in a KV tile", abi::kUmmaKeys, abi::kUmmaKeys},
                                {"poly_eighths", "eighths of the exponentials computed by polynomial", 0, 8}}),
          .plan = plan,
          .suitability = prefill_suitability};
}

}  // namespace fmha
