// `clusterlaunchcontrol`: a running cluster takes over the work of one that has not started.
// `griddepcontrol`: launches run one after another here, so it only tells the race checks what could overlap.
#include "sim/isa/instruction_set.hpp"
#include "sim/isa/memory_access.hpp"

namespace fmha::sim {
namespace {

/// The opaque answer: the first CTA of the cancelled cluster, and then whether there was one.
using Response = std::array<uint32_t, 4>;
constexpr uint32_t kCancelledWord = 3;

void decode_try_cancel(Decoder& decoder) {
  decoder.require("mbarrier::complete_tx::bytes");
  decoder.ignore({"async", "b128"});
  const bool to_all = decoder.take("multicast::cluster::all");
  const Space space = decoder.take_space();
  const Address response_address = decoder.address(space);
  const Address barrier_address = decoder.address(space);
  decoder.order_among_clusters();
  decoder.emit([=](Warp& warp) {
    for (const int lane : EachLane(warp.active())) {
      const uint32_t to =
          locate_shared(warp, space, response_address.of(warp, lane), sizeof(Response), sizeof(Response)).offset;
      const uint32_t barrier = locate_mbarrier(warp, space, barrier_address.of(warp, lane)).place.offset;
      const std::optional<uint64_t> cancelled = warp.cluster.unstarted.take();
      const Dim3 first = warp.cluster.grid.cta_at(cancelled.value_or(0), 0);
      const Response response{first[0], first[1], first[2], cancelled ? 1U : 0U};
      for (Cta& cta : warp.cluster.ctas) {
        if (!to_all && &cta != &warp.cta) continue;
        start_counted_copy(
            warp, {{&cta, barrier}, &cta.mbarrier_at(barrier, warp.access())}, sizeof response, Route::kAsyncProxy,
            [=, &cta](const Access& access) { cta.shared.store(to, &response, sizeof response, access); });
      }
    }
  });
}

void decode_query_cancel(Decoder& decoder) {
  const size_t query = decoder.require_one_of(
      {"get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z", "is_canceled", "get_first_ctaid"});
  decoder.ignore({"pred", "b32", "b128"});
  const std::vector<Reg> results =
      decoder.destinations(kB32, query > kCancelledWord ? decoder.take_vector_length() : 1);
  const uint32_t first_word = query > kCancelledWord ? 0 : static_cast<uint32_t>(query);
  if (results.size() > Response().size()) throw Refusal("it gives at most four words");
  decoder.emit([=, response = decoder.sources(kB128, 1).front()](Warp& warp) {
    for (uint32_t i = 0; i < results.size(); ++i)
      warp.write(results[i], warp.read<uint32_t>({response.slot + first_word + i}));
  });
}

void decode_launch_dependents(Decoder& decoder) {
  decoder.emit([](Warp& warp) { warp.cta.trigger_dependents(warp); });
}

void decode_dependency_wait(Decoder& decoder) {
  decoder.emit([](Warp& warp) { warp.clock.follows_earlier_launches = true; });
}

constexpr auto kLaunchControlForms = std::to_array<Form>({
    {"griddepcontrol.launch_dependents", decode_launch_dependents, &ArchSpec::has_sm90_ptx},
    {"griddepcontrol.wait", decode_dependency_wait, &ArchSpec::has_sm90_ptx},
    {"clusterlaunchcontrol.try_cancel", decode_try_cancel, &ArchSpec::has_launch_control},
    {"clusterlaunchcontrol.query_cancel", decode_query_cancel, &ArchSpec::has_launch_control},
});

}  // namespace

std::span<const Form> launch_control_forms() { return kLaunchControlForms; }

}  // namespace fmha::sim
