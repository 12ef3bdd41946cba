#include "candidates/builtin/backward.hpp"
#include "candidates/builtin/backward_plan.hpp"
#include "candidates/builtin/mma_sync.hpp"
#include "candidates/builtin/pair_tables.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

OrUnsupported<Plan> plan_plain_backward(const Problem& problem, const Tuning& /*requested*/,
                                        const DeviceSpec& /*device*/) {
  using Layout = abi::PlainBackwardLayout;
  const Layout layout{static_cast<int>(problem.hd), static_cast<int>(problem.hdv)};
  BackwardPlan backward(problem, Layout::kOwnRows);
  for (const Layout::Pass pass : layout.joins_dk_dv() ? std::vector{Layout::kDq, Layout::kDkDv}
                                                      : std::vector{Layout::kDq, Layout::kDk, Layout::kDv}) {
    const bool owns_keys = pass != Layout::kDq;
    const int64_t tiles_per_head = ceil_div(owns_keys ? problem.sk : problem.sq, Layout::kOwnRows);
    const int64_t tiles = (owns_keys ? problem.kv_heads : problem.heads) * tiles_per_head;
    Argument argument = backward.argument();
    argument.bytes.resize(sizeof(abi::PlainBackwardParams));
    const auto tokens = [](int64_t tile) { return KeyRange{tile * Layout::kOwnRows, (tile + 1) * Layout::kOwnRows}; };
    add_cell_skips(backward.plan, argument, offsetof(abi::PlainBackwardParams, pairs), problem,
                   {fmt::format("skips_{}", static_cast<int>(pass)), 1, tiles_per_head, owns_keys, tokens});
    backward.plan.launches.push_back({{"sm80/backward.cu", "sm80_backward", kernel_defines(problem, {{"pass", pass}})},
                                      line_shape(problem.batch * tiles, Layout::kThreads, 1, layout.shared_bytes()),
                                      {std::move(argument)}});
  }
  return backward.plan;
}

}  // namespace

Family sm80_backward() {
  return {.name = "sm80-backward",
          .summary = "the plain backward pass, on mma.sync: one launch for dQ, and one or two for dK and dV",
          .archs = sm80_attention().archs,
          .ran_on_hardware = true,
          .support = backward_support(256),
          .plan = plan_plain_backward,
          .suitability = [](const Problem&, const DeviceSpec&) { return 0; }};
}

}  // namespace fmha
