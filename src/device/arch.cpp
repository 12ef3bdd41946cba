#include "device/arch.hpp"

#include <algorithm>
#include <array>
#include <iterator>

#include "core/error.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// `arch` with what every architecture from sm_90 on has.
constexpr ArchSpec since_sm90(ArchSpec arch) {
  arch.has_specific_target = arch.has_sm90_ptx = arch.has_clusters = arch.has_tma = true;
  return arch;
}

constexpr ArchSpec since_sm100(ArchSpec arch) {
  arch.has_sm100_ptx = arch.has_launch_control = true;
  return since_sm90(arch);
}

constexpr CardSpec kA100{.name = "A100",
                         .sm_count = 108,
                         .l2_bytes = 40 << 20,
                         .clock_ghz = 1.41,
                         .memory_gbps = 2039,
                         .mma_flops_per_clock = 2048};
constexpr CardSpec kH100{.name = "H100",
                         .sm_count = 132,
                         .l2_bytes = 50 << 20,
                         .clock_ghz = 1.98,
                         .memory_gbps = 3350,
                         .mma_flops_per_clock = 4096};
constexpr CardSpec kB200{.name = "B200",
                         .sm_count = 148,
                         .l2_bytes = 126 << 20,
                         .clock_ghz = 1.86,
                         .memory_gbps = 7700,
                         .mma_flops_per_clock = 8192};
constexpr CardSpec kB300{.name = "B300",
                         .sm_count = 148,
                         .l2_bytes = 126 << 20,
                         .clock_ghz = 1.86,
                         .memory_gbps = 7700,
                         .mma_flops_per_clock = 8192,
                         .fp4_speedup = 6,
                         .ex2_per_clock = 32};
constexpr CardSpec kRtxPro6000{.name = "RTX PRO 6000",
                               .sm_count = 188,
                               .l2_bytes = 128 << 20,
                               .clock_ghz = 2.617,
                               .memory_gbps = 1792,
                               .mma_flops_per_clock = 1024};

constexpr auto kArchs = std::to_array<ArchSpec>({
    {.number = 80, .shared_bytes_per_cta = 163 << 10, .card = kA100},
    {.number = 86, .shared_bytes_per_cta = 99 << 10},
    {.number = 87, .shared_bytes_per_cta = 163 << 10},
    {.number = 89, .shared_bytes_per_cta = 99 << 10},
    since_sm90({.number = 90, .shared_bytes_per_cta = 227 << 10, .has_wgmma = true, .card = kH100}),
    since_sm100({.number = 100,
                 .shared_bytes_per_cta = 227 << 10,
                 .has_tensor_memory = true,
                 .has_float_redux = true,
                 .has_stochastic_rounding = true,
                 .has_tmem_int8 = true,
                 .card = kB200}),
    since_sm100({.number = 103,
                 .shared_bytes_per_cta = 227 << 10,
                 .has_tensor_memory = true,
                 .has_float_redux = true,
                 .has_stochastic_rounding = true,
                 .has_tmem_reduction = true,
                 .has_fp4_k96 = true,
                 .min_cuda = {12, 9},
                 .card = kB300}),
    since_sm100({.number = 110,
                 .shared_bytes_per_cta = 227 << 10,
                 .has_tensor_memory = true,
                 .has_tmem_int8 = true,
                 .has_tmem_reduction = true,
                 .min_cuda = {13, 0}}),
    since_sm100({.number = 120, .shared_bytes_per_cta = 99 << 10, .has_scaled_mma_sync = true, .card = kRtxPro6000}),
    since_sm100({.number = 121, .shared_bytes_per_cta = 99 << 10, .has_scaled_mma_sync = true, .min_cuda = {12, 9}}),
});
static_assert(std::ranges::is_sorted(kArchs, {}, &ArchSpec::number));

}  // namespace

std::string ArchSpec::target() const { return fmt::format("{}{}", number, has_specific_target ? "a" : ""); }

ArchSpec arch_spec(int number) {
  const auto* const newer = std::ranges::upper_bound(kArchs, number, {}, &ArchSpec::number);
  ArchSpec arch = newer == kArchs.begin() ? ArchSpec{} : *std::prev(newer);
  if (arch.number != number) arch.card.reset();
  arch.number = number;
  return arch;
}

std::vector<ArchSpec> simulated_archs() {
  std::vector<ArchSpec> archs;
  std::ranges::copy_if(kArchs, std::back_inserter(archs), [](const ArchSpec& arch) { return arch.card.has_value(); });
  return archs;
}

CardSpec simulated_card(int number) {
  if (const std::optional<CardSpec> card = arch_spec(number).card) return *card;
  std::vector<std::string> names;
  for (const ArchSpec& arch : simulated_archs()) names.push_back(fmt::format("sim:sm{}", arch.number));
  throw InputError("the simulator does not model sm_{}; it has {}", number, join(names, ", "));
}

}  // namespace fmha
