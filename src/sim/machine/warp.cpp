#include "sim/machine/warp.hpp"

#include <utility>

#include "sim/machine/cluster.hpp"

namespace fmha::sim {
namespace {

/// Threads that spin on a flag never sleep, so the others of their warp get a turn this often, even where
/// SpinWatch cannot tell.
constexpr int64_t kStepsBetweenYields = 1 << 14;

LaneMask lanes_of_warp(const Grid& grid, int index) {
  const uint64_t threads = volume(grid.shape.block) - static_cast<uint64_t>(index) * kWarpSize;
  return threads >= kWarpSize ? kAllLanes : lane_bit(static_cast<int>(threads)) - 1;
}

}  // namespace

Warp::Warp(Cta& owner, uint16_t index_in_cta, std::pmr::memory_resource* arena)
    : cluster(owner.cluster),
      cta(owner),
      index(index_in_cta),
      paths(lanes_of_warp(cluster.grid, index)),
      registers(cluster.grid.program.slots, arena),
      shadow(cluster.grid.program.slots, cluster.log, arena),
      local_memory(size_t{cluster.grid.program.local_bytes} * kWarpSize, kPoison, arena),
      async_copies(cluster.new_agent()),
      bulk_stores(cluster.new_agent()),
      register_budget(cluster.grid.program.registers_at_launch),
      program_(cluster.grid.program),
      step_counter_(cluster.step_counter),
      observers_(cluster.observers),
      checks_hazards_(cluster.grid.options.check_hazards),
      epoch_{cluster.new_agent(), 0},
      actor_{0, owner.rank, index} {
  tick();
  fill_constants();
  if (checks_hazards_)
    for (const Reg reg : program_.accumulators) shadow.mark(reg, Taint::whole(kAllLanes), kNoPc);
}

void Warp::fill_constants() {
  for (const Constant& constant : program_.constants) {
    registers.fill(constant.reg, constant.value, kAllLanes);
    if (constant.base == nullptr) continue;
    for (int lane = 0; lane < kWarpSize; ++lane)
      registers.set(constant.reg, lane, constant.value + constant.base(*this, lane));
  }
}

int64_t Warp::run(int64_t budget) {
  for (; budget > 0 && paths.select(); --budget) {
    if ((!paths.diverged() || paths.reconverge()) && !step()) return budget;
    const bool spins = spin_watch.spins();
    if (++steps % kStepsBetweenYields == 0 || spins) {
      paths.abandon_joins();
      paths.rotate();
      spin_watch.reset();
      if (spins) break;  // it may be another warp that they wait for
    }
  }
  return 0;
}

inline bool Warp::step() {
  const Path& path = paths.current();
  actor_.pc = path.pc;
  const Instruction& next = instruction();
  active_ = next.guard ? path.lanes & registers.lanes_where(*next.guard) : path.lanes;

  if (active_ != 0) {
    if (next.is_ordered && !cluster.take_turn()) return false;
    const bool must_gather = next.collective && paths.diverged();
    if (must_gather && !gather(*next.collective)) return true;
    if (next.collective && (unsettled_lanes_ | informed_lanes_) != 0) converge(active_ | (must_gather ? members_ : 0));
    if (checks_hazards_) shadow.step(next.flow, *this, active_, actor_);
    const Step outcome = next.operation->execute(*this);
    if (outcome == Step::kNext) {
      if (must_gather) pass_waiting_lanes(next.collective->meeting, members_);
      ++paths.current().pc;
    } else if (!exited() && !paths.current().wait.is_over()) {
      return true;  // it will be tried again, and counted then
    }
  } else {
    ++paths.current().pc;
  }
  emit(InstructionRetired{});
  ++clock.time;
  return true;
}

bool Warp::gather(const Collective& collective) {
  members_ = collective.members ? 0 : kAllLanes;
  if (collective.members)
    for (const int lane : EachLane(active_)) members_ |= registers.words(*collective.members)[lane];

  const LaneMask present = paths.current().lanes | lanes_waiting_at(collective.meeting);
  if ((members_ & paths.live() & ~present) == 0) return true;
  paths.current().parked = Path::Parked::kAtCollective;
  return false;
}

LaneMask Warp::lanes_waiting_at(Meeting meeting) const {
  LaneMask lanes = 0;
  for (const Path& path : paths.all()) {
    const std::optional<Collective>& theirs = program_.instructions[path.pc].collective;
    if (path.parked == Path::Parked::kAtCollective && theirs && theirs->meeting == meeting) lanes |= path.lanes;
  }
  return meeting == Meeting::kSameInstruction ? 0 : lanes;
}

void Warp::pass_waiting_lanes(Meeting meeting, LaneMask members) {
  const LaneMask passing = lanes_waiting_at(meeting) & members;
  for (Path& path : paths.all()) {
    if ((path.lanes & passing) == 0) continue;
    path.parked = Path::Parked::kNo;
    ++path.pc;
  }
}

void Warp::require_all_lanes() const {
  if (active_ != kAllLanes)
    throw KernelFault(HazardKind::kBarrierMisuse,
                      "all 32 threads of a warp must execute this, but only lanes {:#010x} do", active_);
}

void Warp::end_poll() {
  if (spin_watch.end_poll(actor_.pc, steps) && instruction().is_ordered) cluster.polled_in_vain = true;
}

void Warp::sleep(Wait wait) {
  wait.pc = actor_.pc;
  paths.current().wait = std::move(wait);
}

void Warp::sleep_whole(const Wait& wait) {
  for (Path& path : paths.all()) {
    path.wait = wait;
    path.wait.pc = actor_.pc;
  }
}

}  // namespace fmha::sim
