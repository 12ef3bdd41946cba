#include "conformance/suite.hpp"

#include <array>

#include "conformance/suites/experiments.hpp"

namespace fmha::conformance {

std::span<const Suite> suites() {
  static constexpr auto kSuites = std::to_array<Suite>({
      {"integer", &ArchSpec::has_sm90_ptx, integer_experiments},
      {"float", &ArchSpec::has_sm90_ptx, float_experiments},
      {"conversion", &ArchSpec::has_sm90_ptx, conversion_experiments},
      {"approximate", &ArchSpec::has_sm90_ptx, approximate_experiments},
      {"warp", &ArchSpec::has_sm90_ptx, warp_experiments},
      {"async", &ArchSpec::has_sm90_ptx, async_experiments},
      {"mma", &ArchSpec::has_sm90_ptx, mma_experiments},
      {"wgmma", &ArchSpec::has_wgmma, wgmma_experiments},
      {"tma", &ArchSpec::has_tma, tma_experiments},
      {"tma-odd-boxes", &ArchSpec::has_tma, odd_box_experiments},
  });
  return kSuites;
}

}  // namespace fmha::conformance
