#include "sim/machine/cta.hpp"

#include <algorithm>
#include <cstring>
#include <memory>
#include <ranges>
#include <utility>

#include "core/math.hpp"
#include "sim/machine/cluster.hpp"
#include "sim/provenance/operand_checks.hpp"

namespace fmha::sim {
namespace {

/// What a live mbarrier's bytes hold, so that a store over it is noticed. Its state is kept apart.
constexpr uint64_t kMbarrierMark = 0x7fc1'6d62'7fc1'6172;

}  // namespace

Cta::Cta(Cluster& owner, uint16_t rank_in_cluster, std::pmr::memory_resource* arena)
    : cluster(owner),
      rank(rank_in_cluster),
      id(owner.grid.cta_at(owner.index, rank)),
      cells(std::make_unique<CellRecord>(*this, owner.grid.program, SharedMemory::bytes_for(owner.grid), arena)),
      operand_checks(std::make_unique<OperandChecks>(*this)),
      shared(owner.grid, owner.log, *cells, arena),
      tensor_memory(owner.grid, owner.log, *cells, arena),
      live_warps_(static_cast<uint32_t>(ceil_div(volume(owner.grid.shape.block), kWarpSize))) {
  agents.first = cluster.next_agent();
  for (uint32_t i = 0; i < live_warps_; ++i) warps.emplace_back(*this, static_cast<uint16_t>(i), arena);
  for (uint32_t i = 0; i < live_warps_ / Warpgroup::kWarps; ++i) warpgroups.emplace_back(cluster.new_agent());
  agents.end = cluster.next_agent();
}

Cta::~Cta() = default;

std::string Cta::name_of_mbarrier(uint32_t offset, uint32_t init_pc) const {
  const ptx::SourceLine init = cluster.grid.program.line_of(init_pc);
  return fmt::format("{}{} (init at {}:{})", shared.name_of(offset),
                     cluster.ctas.size() > 1 ? fmt::format(" of cluster rank {}", rank) : "",
                     init.file.substr(init.file.find_last_of('/') + 1), init.line);
}

Mbarrier& Cta::init_mbarrier(uint32_t offset, uint32_t arrivals, const Access& by) {
  shared.require(offset, Mbarrier::kBytes, Mbarrier::kBytes);
  shared.store(offset, &kMbarrierMark, Mbarrier::kBytes, by);
  auto found = mbarriers_.find(offset);
  if (found == mbarriers_.end()) {
    const auto namer = [this, offset](uint32_t init_pc) { return name_of_mbarrier(offset, init_pc); };
    found = mbarriers_.try_emplace(offset, namer, cluster.new_agent(), cluster.log).first;
  }
  found->second.init(arrivals, by);
  return found->second;
}

Mbarrier& Cta::mbarrier_at(uint32_t offset, const Access& by) {
  shared.require(offset, Mbarrier::kBytes, Mbarrier::kBytes);
  const auto found = mbarriers_.find(offset);
  if (found == mbarriers_.end())
    throw KernelFault(HazardKind::kBarrierMisuse,
                      "{} is used as an mbarrier before any mbarrier.init: initialise it, then synchronise the {}",
                      shared.name_of(offset), by.actor.cta_rank == rank ? "block" : "cluster");
  if (std::memcmp(shared.at(offset), &kMbarrierMark, Mbarrier::kBytes) != 0)
    throw KernelFault(HazardKind::kBarrierMisuse, "mbarrier {} has been invalidated, or overwritten by a store",
                      shared.name_of(offset));
  if (cluster.grid.options.check_hazards) found->second.check_published(by);
  return found->second;
}

void Cta::publish_mbarriers(const Access& by) {
  for (auto& [offset, barrier] : mbarriers_) barrier.publish(by);
}

void Cta::invalidate_mbarrier(uint32_t offset) {
  shared.require(offset, Mbarrier::kBytes, Mbarrier::kBytes);
  std::memset(shared.at(offset), static_cast<int>(kPoison), Mbarrier::kBytes);
}

std::vector<const Mbarrier*> Cta::live_mbarriers() const {
  std::vector<const Mbarrier*> live;
  for (const auto& [offset, barrier] : mbarriers_)
    if (std::memcmp(shared.at(offset), &kMbarrierMark, Mbarrier::kBytes) == 0) live.push_back(&barrier);
  return live;
}

bool Cta::has_started_before(const VectorClock& clock) const {
  return std::ranges::any_of(warps, [&](const Warp& warp) { return clock.covers({warp.access().epoch.agent, 1}); });
}

void Cta::note_visit(const Access& access, Visit::Purpose purpose) {
  if (access.actor.cta_rank == rank || !cluster.grid.options.check_hazards) return;
  const Visit visit{access.epoch, access.actor, purpose};
  if (live_warps_ == 0) report_late_visit(visit);
  if (access.is_remote && !has_started_before(*access.after))
    cluster.log.report(HazardKind::kRace, access.actor, std::nullopt, [&] {
      return fmt::format(
          "this reaches the shared memory of cluster rank {}, which may not have started yet. "
          "Put a cluster barrier before it",
          rank);
    });
  visits_[{access.epoch.agent, purpose}] = visit;
}

/// A signal that comes too late has no reader, and FlashAttention-4 and ThunderKittens end with such signals in flight.
void Cta::report_late_visit(const Visit& visit) {
  const bool is_signal = visit.purpose == Visit::kSignal;
  cluster.log.report({HazardKind::kRace, is_signal ? Harm::kTolerated : Harm::kReal}, visit.actor, last_exit_, [&] {
    return fmt::format(
        "this {} of cluster rank {}, which may have exited by then. "
        "That block must wait for it, or for a cluster barrier, before it ends",
        is_signal ? "arrives on an mbarrier" : "reaches the shared memory", rank);
  });
}

void Cta::acquire_tensor_map(uint64_t address, Warp& warp) {
  constexpr size_t kMaxFences = 64;  // two for each warp
  std::vector<MapFence>& fences = map_fences_[address];
  if (fences.size() == kMaxFences) fences.erase(fences.begin());
  fences.push_back({warp.access().epoch, warp.snapshot()});
}

ClockSnapshot Cta::tensor_map_acquired(uint64_t address, const VectorClock& clock) const {
  const auto found = map_fences_.find(address);
  if (found == map_fences_.end()) return nullptr;
  ClockSnapshot acquired;
  for (const MapFence& fence : std::views::reverse(found->second)) {
    if (!clock.covers(fence.epoch) || (acquired != nullptr && acquired->covers(fence.epoch))) continue;
    VectorClock both = *fence.after;
    if (acquired != nullptr) both.join(*acquired);
    acquired = std::make_shared<const VectorClock>(std::move(both));
  }
  return acquired;
}

void Cta::trigger_dependents(Warp& warp) {
  if (std::exchange(has_triggered_, true)) return;
  cluster.global_accesses.triggers.push_back({warp.snapshot(), warp.clock.follows_earlier_launches});
  warp.tick();
}

void Cta::on_exit(Warp& warp) {
  // CUTLASS's Blackwell epilogue leaves its last stores to the hardware.
  if (const auto store = warp.bulk_stores.unfinished(); store && cluster.grid.options.strict)
    cluster.log.report(HazardKind::kRace, *store, warp.actor(), [] {
      return "the warp exits while this store may still be reading shared memory: "
             "commit it, and end with cp.async.bulk.wait_group.read 0";
    });
  VectorClock unobserved;
  warp.async_copies.complete(warp.async_copies.last_epoch(), unobserved);
  warp.bulk_stores.complete(warp.bulk_stores.last_epoch(), unobserved);

  --live_warps_;
  warp.signal();
  warp.release(Scope::kCta);
  exit_clock_.join(warp.clock);
  last_exit_ = warp.actor();
  for (NamedBarrier& barrier : barriers) barrier.release_if_complete(*this);
  cluster.barrier.leave(warp);
  if (live_warps_ > 0) return;
  if (!has_triggered_) cluster.global_accesses.triggers.push_back({nullptr, exit_clock_.follows_earlier_launches});
  tensor_memory.report_leaks();
  if (cluster.grid.options.check_hazards) operand_checks->report_unread();
  for (const auto& [key, visit] : visits_)
    if (!exit_clock_.covers(visit.epoch)) report_late_visit(visit);
}

}  // namespace fmha::sim
