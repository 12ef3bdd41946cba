#include "abi/sm100_backward.hpp"

#include "candidates/builtin/backward.hpp"
#include "candidates/builtin/backward_plan.hpp"
#include "candidates/builtin/stored_ds_plan.hpp"

namespace fmha {
namespace {

using Layout = abi::Sm100BackwardLayout;

OrUnsupported<Plan> plan(const Problem& problem, const Tuning& requested, const DeviceSpec& device) {
  const auto source = [&](const std::string& name, Layout::Gradients gradients) {
    return KernelSource{"sm100/backward/" + name + ".cu", "sm100_backward_" + name,
                        kernel_defines(problem, {{"gradients", gradients}})};
  };
  Layout layout{{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)}, Layout::kBoth};
  StoredDsKernels kernels{
      .side = Layout::kSide,
      .queries = {source("queries", Layout::kBoth), Layout::kQueriesThreads, layout.queries_shared_bytes()}};
  for (const Layout::Gradients gradients :
       layout.fits_both() ? std::vector{Layout::kBoth} : std::vector{Layout::kDv, Layout::kDk}) {
    layout.gradients = gradients;
    kernels.keys.push_back({source("keys", gradients), Layout::kKeysThreads, layout.keys_shared_bytes()});
  }
  return plan_stored_ds(problem, requested, device, kernels);
}

}  // namespace

Family sm100_backward() {
  return {.name = "sm100-backward",
          .summary = "the backward pass on tcgen05, by pairs of CTAs: one kernel for dK, dV and dS, and one for dQ",
          .archs = {100, 103},
          .support = backward_support(256),
          .axes = backward_axes(),
          .plan = plan,
          .suitability = [](const Problem&, const DeviceSpec&) { return 1; }};
}

}  // namespace fmha
