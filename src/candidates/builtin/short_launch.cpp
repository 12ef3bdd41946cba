#include "candidates/builtin/short_launch.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "core/math.hpp"

namespace fmha {

bool is_short_launch(const DecodeWork& work, int tile_m, const DeviceSpec& device) {
  constexpr int kHopper = 90;
  const Problem& problem = work.problem();
  return device.arch == kHopper && !problem.has_topk() && !problem.has_block_scales() &&
         2 * work.units(tile_m) <= device.sm_count;
}

std::vector<Tuning> short_launch_tunings(const DecodeWork& work, int tile_m, const DeviceSpec& device) {
  constexpr int kMinRows = 8, kMinKeys = 64;
  std::vector<Tuning> tunings;
  for (int rows = tile_m; rows >= std::min(tile_m, kMinRows) && work.units(rows) <= device.sm_count; rows /= 2) {
    const int64_t most = std::min(device.sm_count * work.longest_span() / work.keys_in_all(rows),
                                  ceil_div(work.longest_span(), kMinKeys));
    std::set<int64_t> counts{most};
    for (int64_t splits = 1; splits < most; splits *= 2) counts.insert(splits);
    for (const int64_t splits : counts) tunings.push_back({{"tile_m", rows}, {"splits", splits}});
  }
  return tunings;
}

/// The constants are fitted on the timing model's predictions for random shapes and tunings.
double short_launch_us(const DecodeWork& work, const abi::MmaSyncConfig& config, int splits, const DeviceSpec& device) {
  constexpr double kStartUs = 3.2, kTicketUs = 0.25, kMergeBatchUs = 1.0;
  constexpr double kCardBytesPerUs = 4e6, kSmBytesPerUs = 76e3, kMmaValuesPerUs = 52e3;
  const Problem& problem = work.problem();
  const int64_t split_keys = ceil_div(work.longest_span(), splits);
  const int64_t waves = ceil_div(work.splits_in_all(config.tile_m, split_keys), device.sm_count);
  const auto sm_keys = static_cast<double>(waves * round_up(split_keys, config.tile_n));
  const auto all_keys = static_cast<double>(work.keys_in_all(static_cast<int>(packed_rows(problem))));
  const auto key_bytes = static_cast<double>(problem.key_and_value_bytes());
  const double widened_bytes = problem.has_scales() ? 2 * key_bytes : key_bytes;
  const auto key_values = static_cast<double>((problem.hd + problem.hdv) * config.row_warps());
  const double us =
      kStartUs + std::hypot(all_keys * key_bytes / kCardBytesPerUs, sm_keys * widened_bytes / kSmBytesPerUs,
                            sm_keys * key_values / kMmaValuesPerUs);
  if (splits == config.cluster) return us;

  const abi::MergeLayout merge = config.merge();
  const int64_t pieces = std::min<int64_t>(config.tile_m, packed_rows(problem)) * merge.pieces_per_row();
  const int64_t batches = ceil_div(pieces, merge.cluster * merge.threads) *
                          ceil_div(splits / merge.cluster, abi::MergeLayout::kGlobalBatch);
  return us + kTicketUs + kMergeBatchUs * static_cast<double>(batches);
}

}  // namespace fmha
