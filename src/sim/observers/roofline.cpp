#include "sim/observers/roofline.hpp"

#include <algorithm>

namespace fmha::sim {

double roofline_floor_ns(const CardSpec& card, const Tally& tally, int64_t footprint_bytes) {
  const double mma_work = static_cast<double>(tally.mma_flops - tally.mma_flops_4bit) -
                          static_cast<double>(tally.mma_flops_8bit) / 2 +
                          static_cast<double>(tally.mma_flops_4bit) / card.fp4_speedup;
  const double sm_clocks =
      std::max({mma_work / card.mma_flops_per_clock, static_cast<double>(tally.ex2) / card.ex2_per_clock,
                static_cast<double>(tally.shared_read_bytes + tally.shared_write_bytes) / card.shared_bytes_per_clock});
  const int64_t memory_bytes = std::min(tally.global_read_bytes + tally.global_write_bytes, footprint_bytes);
  return std::max(sm_clocks / card.sm_count / card.clock_ghz, static_cast<double>(memory_bytes) / card.memory_gbps);
}

}  // namespace fmha::sim
