#include "candidates/builtin/family.hpp"

#include <algorithm>
#include <array>

#include "candidates/builtin/backward.hpp"
#include "candidates/builtin/mma_sync.hpp"
#include "candidates/builtin/sm100_6warp.hpp"
#include "candidates/builtin/sm100_decode.hpp"
#include "candidates/builtin/sm100_latent.hpp"
#include "candidates/builtin/sm100_prefill.hpp"
#include "candidates/builtin/sm90_latent.hpp"
#include "candidates/builtin/sm90_prefill.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

std::optional<Unsupported> check_tuning(const Family& family, const Tuning& requested) {
  for (const auto& [name, value] : requested) {
    const auto axis = std::ranges::find(family.axes, name, &TuningAxis::name);
    if (axis == family.axes.end()) return unsupported("{} has no tuning '{}'", family.name, name);
    if (value < axis->min || value > axis->max || value % axis->multiple != 0)
      return unsupported("{} takes {} from {} to {}{}, not {}", family.name, name, axis->min, axis->max,
                         axis->multiple > 1 ? fmt::format(" in steps of {}", axis->multiple) : "", value);
  }
  return std::nullopt;
}

bool runs_on(const Family& family, const DeviceSpec& device) {
  return std::ranges::find(family.archs, device.arch) != family.archs.end();
}

std::optional<Unsupported> check_shape(const Family& family, const LaunchShape& shape, const DeviceSpec& device) {
  constexpr uint32_t kMaxGridSide = 65535;  // except along x
  if (std::max(shape.grid[1], shape.grid[2]) > kMaxGridSide)
    return unsupported("for this problem, {} takes a batch and heads of at most {}", family.name, kMaxGridSide);
  if (shape.shared_bytes > device.shared_bytes_per_block)
    return unsupported(
        "this tuning needs {} bytes of shared memory and {} has {}: ask for fewer stages or smaller tiles",
        shape.shared_bytes, device.id, device.shared_bytes_per_block);
  return std::nullopt;
}

}  // namespace

std::span<const Family> families() {
  static const std::array all{sm80_attention(), sm90_prefill(),  sm90_decode(),   sm90_latent(),
                              sm100_6warp(),    sm100_prefill(), sm100_decode(),  sm100_latent(),
                              sm100_mxfp8(),    sm80_backward(), sm90_backward(), sm100_backward()};
  return all;
}

const Family* find_family(std::string_view name) {
  const auto found = std::ranges::find(families(), name, &Family::name);
  return found == families().end() ? nullptr : &*found;
}

OrUnsupported<Plan> make_plan(const Family& family, const Problem& problem, const Tuning& requested,
                              const DeviceSpec& device) {
  if (!runs_on(family, device))
    return unsupported("{} is for sm_{}, and {} is sm_{}", family.name, family.archs.front(), device.id, device.arch);
  if (auto why = check_tuning(family, requested)) return *why;
  if (auto why = check_support(family.name, family.support, problem)) return *why;

  OrUnsupported<Plan> plan = family.plan(problem, requested, device);
  if (!plan) return plan;
  for (const Launch& launch : plan->launches)
    if (auto why = check_shape(family, launch.shape, device)) return *why;
  return plan;
}

OrUnsupported<const Family*> choose_family(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const Family* best = nullptr;
  std::vector<std::string> reasons;
  for (const Family& family : families()) {
    if (!runs_on(family, device) || family.support.needs.contains("backward") != problem.is_backward()) continue;
    if (const auto plan = make_plan(family, problem, requested, device); !plan) {
      if (std::ranges::find(reasons, plan.why().reason) == reasons.end()) reasons.push_back(plan.why().reason);
    } else if (!best || family.suitability(problem, device) > best->suitability(problem, device)) {
      best = &family;
    }
  }
  if (best) return best;
  if (reasons.empty()) return unsupported("no built-in kernel runs on {}, which is sm_{}", device.id, device.arch);
  return unsupported("{}", join(reasons, "; "));
}

}  // namespace fmha
