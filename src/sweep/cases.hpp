#pragma once

#include <vector>

#include "candidates/registry/registry.hpp"
#include "results/case.hpp"
#include "sweep/tuning/table.hpp"

namespace fmha {

/// One group for each distinct problem, with one case for each distinct kernel and tuning, and "auto" resolved. Each is
/// previewed here, once. What cannot run is there too, with its refusal.
std::vector<CaseGroup> plan_cases(const std::vector<Product>& products, const Registry& registry, const Target& target,
                                  const std::vector<TuningTable>& tables = {});

}  // namespace fmha
