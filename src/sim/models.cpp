#include "sim/models.hpp"

#include <algorithm>
#include <array>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha::sim {
namespace {

constexpr double kSharedBytesPerClock = 128;
constexpr double kEx2PerClock = 16;

constexpr auto kModels = std::to_array<Model>({
    {80, "A100", 108, 166912, 40 << 20, 1.41, 2048, 2039},
    {90, "H100", 132, 232448, 50 << 20, 1.98, 4096, 3350},
    {100, "B200", 148, 232448, 126 << 20, 1.86, 8192, 7700},
});

}  // namespace

double Model::roofline_floor_ns(const Tally& tally, int64_t footprint_bytes) const {
  const double mma_work = static_cast<double>(tally.mma_flops) - static_cast<double>(tally.mma_flops_8bit) / 2;
  const double sm_clocks =
      std::max({mma_work / mma_flops_per_clock, static_cast<double>(tally.ex2) / kEx2PerClock,
                static_cast<double>(tally.shared_read_bytes + tally.shared_write_bytes) / kSharedBytesPerClock});
  const int64_t memory_bytes = std::min(tally.global_read_bytes + tally.global_write_bytes, footprint_bytes);
  return std::max(sm_clocks / sm_count / clock_ghz, static_cast<double>(memory_bytes) / memory_gbps);
}

std::span<const Model> models() { return kModels; }

const Model& model_of(int arch) {
  std::vector<std::string> names;
  for (const Model& model : kModels) {
    if (model.arch == arch) return model;
    names.push_back(fmt::format("sim:sm{}", model.arch));
  }
  throw InputError("the simulator does not model sm_{}; it has {}", arch, join(names, ", "));
}

}  // namespace fmha::sim
