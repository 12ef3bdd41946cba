#include "conformance/suite.hpp"

#include <array>

#include "conformance/suites/experiments.hpp"

namespace fmha::conformance {

std::span<const Suite> suites() {
  constexpr int kNewest = 1000;
  static constexpr auto kSuites = std::to_array<Suite>({
      {"integer", 90, kNewest, integer_experiments},
      {"float", 90, kNewest, float_experiments},
      {"conversion", 90, kNewest, conversion_experiments},
      {"approximate", 90, kNewest, approximate_experiments},
      {"warp", 90, kNewest, warp_experiments},
      {"async", 90, kNewest, async_experiments},
      {"mma", 90, kNewest, mma_experiments},
      {"wgmma", 90, 90, wgmma_experiments},
      {"tma", 90, kNewest, tma_experiments},
      {"tma-odd-boxes", 90, kNewest, odd_box_experiments},
  });
  return kSuites;
}

}  // namespace fmha::conformance
