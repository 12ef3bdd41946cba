#include "candidates/builtin/streaming.hpp"

#include <algorithm>
#include <cmath>

#include "core/math.hpp"

namespace fmha {

using Config = abi::MmaSyncConfig;

KeySplit split_for_short_streams(const DecodeWork& work, int64_t units, KeySplit usual, const DeviceSpec& device) {
  constexpr int64_t kMaxBytes = 128 << 20;  // beyond which the idle SMs cost more than the merge saves
  constexpr int64_t kMinColumns = 256;      // with fewer, or in fp8, an SM cannot keep up with a double share
  const Problem& problem = work.problem();
  const int64_t columns = problem.hd + problem.hdv;
  if (!device.architecture().has_clusters || usual.cluster == usual.splits) return usual;
  if (columns < kMinColumns || problem.has_scales() || problem.shared_kv) return usual;
  if (units * work.longest_span() * columns * abi::kElementBytes > kMaxBytes) return usual;
  const int splits = static_cast<int>(std::min<int64_t>(device.sm_count / 2 / units, kPortableCluster));
  return 5 * units * splits >= 2 * int64_t{device.sm_count} && splits > 1 ? KeySplit{splits, splits} : usual;
}

bool wants_two_ctas_per_sm(const DecodeWork& work, int64_t units, int splits, const DeviceSpec& device) {
  constexpr int64_t kMaxKeyBytes = 256;
  constexpr int64_t kMinKeysPerCta = 2048;  // with fewer, the longer merge may cost more than it gains
  const Problem& problem = work.problem();
  if (!device.architecture().has_clusters || !problem.is_paged() || problem.key_and_value_bytes() > kMaxKeyBytes)
    return false;
  return units * splits <= device.sm_count && work.longest_span() >= kMinKeysPerCta * splits;
}

void pace_loads(Config& config, int64_t ctas, const DeviceSpec& device) {
  constexpr int kMaxCtasPerSm = 4, kMaxStages = 5;
  constexpr double kEvenBytesPerSm = 64 << 10, kUnevenBytesPerSm = 50 << 10;
  constexpr double kWorthChanging = 0.1;
  if (ctas > int64_t{kMaxCtasPerSm} * device.sm_count || 5 * ctas < 2 * int64_t{device.sm_count}) return;
  const bool even = 10 * ctas >= 9 * round_up(ctas, device.sm_count);
  const double wanted = (even ? kEvenBytesPerSm : kUnevenBytesPerSm) * device.sm_count / static_cast<double>(ctas);
  const auto miss = [&](const Config& c) { return std::abs(std::log((c.stages - 1) * c.stage_bytes() / wanted)); };

  const int warp_keys = config.warp_keys();
  for (Config other = config; other.key_warps >= 1; other.key_warps /= 2) {
    other.tile_n = other.key_warps * warp_keys;
    // With two stages, a CTA has little in flight while it waits for the last bytes of one.
    const bool two_will_do = other.stage_bytes() >= kUnevenBytesPerSm || (even && ctas > 2 * int64_t{device.sm_count});
    for (other.stages = two_will_do ? 2 : 3; other.stages <= kMaxStages; ++other.stages)
      if (other.shared_bytes() <= device.shared_bytes_per_block && miss(other) + kWorthChanging < miss(config))
        config = other;
  }
}

}  // namespace fmha
