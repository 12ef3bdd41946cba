#include "prediction/replay/replay.hpp"

#include <algorithm>
#include <bit>
#include <memory>
#include <numeric>
#include <queue>
#include <utility>

#include "core/error.hpp"
#include "prediction/replay/executor.hpp"

namespace fmha::prediction {
namespace {

/// A scheduler may run this far ahead of the others, which is less than any signal takes.
constexpr double kQuantumCycles = 16;
/// Shorter waits are part of issuing.
constexpr double kShortestStall = 24;
constexpr uint32_t kInstructionsInFetch = 32;

struct PipeUse {
  Pipe pipe = Pipe::kNone;
  double cycles = 0;
  double lead = 0;  ///< how far ahead of the pipe it may issue
};

PipeUse pipe_use(const SassInstruction& instruction, const Parameters& p) {
  switch (instruction.op) {
    case Op::kFma: return {Pipe::kFma, p.fma_cycles, 1};
    case Op::kPairFma: return {Pipe::kFma, 2 * p.fma_cycles};
    case Op::kMultiply: return {Pipe::kMultiply, p.multiply_cycles};
    case Op::kAlu: return {Pipe::kAlu, p.alu_cycles};
    case Op::kHalf: return {Pipe::kHalf, p.half_cycles};
    case Op::kPack: return {Pipe::kAlu, p.pack_cycles};
    case Op::kPackFp8: return {Pipe::kAlu, p.pack_fp8_cycles};
    case Op::kSpecial: return {Pipe::kSpecial, p.special_cycles, p.special_queue_cycles};
    case Op::kDouble: return {Pipe::kDouble, p.double_cycles};
    case Op::kMma: return {Pipe::kTensor, p.mma_sync_cycles * instruction.count / 2};
    default: return {};
  }
}

class Engine {
 public:
  Engine(const Recording& recording, const Parameters& parameters, const Conditions& conditions)
      : recording_(recording),
        code_(recording.code->instructions),
        parameters_(parameters),
        conditions_(conditions),
        warps_in_cluster_(static_cast<int>(recording.clusters.front().warps.size())),
        card_{
            .sms = std::vector<Sm>(size_t{1} * recording.placement.recorded_groups * recording.placement.cluster_ctas),
            .memory = {recording, parameters, conditions},
            .flags = std::vector<Phase>(recording.flags, {.pending = 1})},
        executor_(recording.placement, parameters, card_, result_.warps),
        clusters_(recording.clusters.size()),
        warps_(recording.clusters.size() * warps_in_cluster_) {
    result_.warps.resize(warps_.size());
    for (const SassInstruction& instruction : code_) uses_.push_back(pipe_use(instruction, parameters));
  }

  Replay run() && {
    const Placement& placement = recording_.placement;
    for (int slot = 0; slot < placement.slots(); ++slot) start_cluster(slot % placement.recorded_groups, {});
    do {
      while (!due_.empty()) {
        const auto [time, scheduler] = due_.top();
        due_.pop();
        if (time == scheduler->due) run_scheduler(*scheduler);
      }
    } while (release_flags());
    if (ended_clusters_ < clusters_.size()) throw Error("the warps wait for each other in the replay");
    sum_up();
    return std::move(result_);
  }

 private:
  /// `before` is the end of the cluster whose place it takes.
  void start_cluster(int group, const Stall& before) {
    if (started_clusters_ == clusters_.size()) {
      if (before.source != kNoWarp) slot_ends_.push_back(before.end);
      return;
    }
    const size_t index = started_clusters_++;
    const RecordedCluster& recorded = recording_.clusters[index];
    RunningCluster& cluster = clusters_[index];
    cluster = {group, warps_in_cluster_};
    for (const int signals : recorded.signals) cluster.phases.push_back({.pending = signals});

    const int ctas = recording_.placement.cluster_ctas, warps = warps_in_cluster_ / ctas;
    const double earliest = before.source == kNoWarp ? 0 : before.end + parameters_.cta_switch_cycles;
    for (int rank = 0; rank < ctas; ++rank) {
      Sm& sm = card_.sms[group * ctas + rank];
      const double cycles = parameters_.cta_start_cycles;
      const double start = sm.starts.take(earliest, cycles) - cycles;
      const auto first_scheduler = std::ranges::min_element(sm.schedulers, {}, [](auto& s) { return s.warps.size(); });
      for (int i = 0; i < warps; ++i) {
        const int id = static_cast<int>(index) * warps_in_cluster_ + rank * warps + i;
        Scheduler& scheduler = sm.schedulers[(first_scheduler - sm.schedulers.begin() + i) % kSchedulersInSm];
        WarpState& warp = *(warps_[id] = std::make_unique<WarpState>(WarpState{
                                .id = id,
                                .rank = rank,
                                .script = &recorded.warps[rank * warps + i],
                                .cluster = &cluster,
                                .sm = &sm,
                                .scheduler = &scheduler,
                                .keeps_work = index == 0 || conditions_.keeps_all_work,
                                .unstalled = start,
                            }));
        warp.next = warp.script->steps.front().first;
        result_.warps[id].start = start;
        result_.warps[id].stalls.push_back({before.end, start, kUnknownPc, Cause::kLaunch, before.source, before.end});
        scheduler.warps.push_back(id);
        prepare(warp);
        wake(scheduler, warp.ready);
      }
    }
  }

  void wake(Scheduler& scheduler, double time) {
    if (time >= scheduler.due) return;
    scheduler.due = time;
    due_.emplace(time, &scheduler);
  }

  /// It stays with its current warp while that can issue, and otherwise takes the oldest that can.
  void run_scheduler(Scheduler& scheduler) {
    const double first_due = std::exchange(scheduler.due, -kNever);
    for (;;) {
      WarpState* picked = nullptr;
      double time = kNever;
      for (const int id : scheduler.warps) {
        WarpState& warp = *warps_[id];
        if (warp.ready > time) continue;
        const PipeUse& use = uses_[warp.next];
        const double earliest =
            std::max({warp.ready, scheduler.issue.free(), scheduler.pipe(use.pipe).free() - use.lead});
        if (earliest < time || (earliest == time && id == scheduler.current)) {
          time = earliest;
          picked = &warp;
        }
      }
      if (time == kNever || (!due_.empty() && time > std::max(first_due, due_.top().first) + kQuantumCycles)) {
        scheduler.due = kNever;
        return wake(scheduler, time);
      }
      scheduler.current = picked->id;
      issue(*picked, time);
    }
  }

  void issue(WarpState& warp, double now) {
    const SassInstruction& instruction = code_[warp.next];
    const PipeUse& use = uses_[warp.next];
    Scheduler& scheduler = *warp.scheduler;
    // wgmma's accumulators take a share of the register file's bandwidth.
    const bool is_beside_wgmma =
        use.pipe != Pipe::kNone && now < scheduler.pipe(Pipe::kTensor).free() && scheduler.mma_starts.before(0) > 0;
    scheduler.issue.take(now, is_beside_wgmma ? parameters_.issue_beside_wgmma : 1);
    if (use.pipe != Pipe::kNone) {
      const double end = scheduler.pipe(use.pipe).take(now, use.cycles);
      if (warp.keeps_work && (use.pipe == Pipe::kSpecial || use.pipe == Pipe::kTensor)) note_pipe(warp, end, use);
    }
    warp.unstalled = now + instruction.stall;

    const Step& step = warp.script->steps[warp.step];
    const bool ends_step = ++warp.next == step.end;
    const uint32_t events = ends_step ? step.events : 0;
    if (events > 0 || instruction.op > Op::kMma ||
        instruction.sets_on_write + instruction.sets_on_read < 2 * kScoreboards) {
      executor_.execute(warp, instruction, std::span(warp.script->events).subspan(step.first_event, events), now);
      wake_warps();
    }
    if (ends_step) {
      if (++warp.step == warp.script->steps.size()) return end_warp(warp);
      const uint32_t next = warp.script->steps[warp.step].first;
      if (next != warp.next && instruction.op >= Op::kBranch) jump(warp, next);
      warp.next = next;
    }
    prepare(warp);
  }

  /// The warp pays here for the code that it has run through since its last branch, if that was new to the SM.
  void jump(WarpState& warp, uint32_t target) {
    std::vector<double>& ready = warp.sm->code_ready;
    ready.resize(code_.size() / kInstructionsInFetch + 1);
    double time = warp.unstalled;
    for (uint32_t piece = warp.run_start / kInstructionsInFetch; piece <= warp.next / kInstructionsInFetch; ++piece) {
      if (ready[piece] == 0) ready[piece] = time + parameters_.code_fetch_cycles;
      time = std::max(time, ready[piece]);
    }
    double& of_target = ready[target / kInstructionsInFetch];
    if (of_target == 0) of_target = time + parameters_.code_miss_cycles;
    time = std::max(time, of_target);
    if (time > warp.hold.end) warp.hold = {.end = time, .pc = code_[target].pc, .cause = Cause::kCode};
    warp.unstalled += parameters_.branch_cycles;
    warp.run_start = target;
  }

  /// Neighbouring instructions of one pipe are kept as one span.
  void note_pipe(const WarpState& warp, double end, const PipeUse& use) {
    std::vector<Work>& work = result_.warps[warp.id].work;
    const Unit unit = use.pipe == Pipe::kTensor ? Unit::kTensor : Unit::kEx2;
    if (!work.empty() && work.back().unit == unit && work.back().end == end - use.cycles)
      work.back().end = end;
    else
      work.push_back({end - use.cycles, end, code_[warp.next].pc, unit, kSchedulerShare});
  }

  /// Finds when the warp's next instruction may issue.
  void prepare(WarpState& warp) {
    const SassInstruction& instruction = code_[warp.next];
    warp.ready = warp.unstalled;
    if (instruction.waits_on == 0 && warp.awaits.empty() && warp.hold.end <= warp.ready) return;

    Stall stall = warp.hold;
    for (unsigned left = instruction.waits_on; left != 0; left &= left - 1) {
      const Scoreboard& scoreboard = warp.scoreboards[std::countr_zero(left)];
      if (const double done = scoreboard.done.before(0); done > stall.end)
        stall = {.end = done, .pc = instruction.pc, .cause = scoreboard.cause};
    }
    const auto is_due = [&](const Await& await) {
      return await.scoreboard == kScoreboards || (instruction.waits_on >> await.scoreboard & 1) != 0;
    };
    for (const Await& await : warp.awaits) {
      if (!is_due(await)) continue;
      const Phase& phase = *await.phase;
      if (phase.pending > 0) {
        await.phase->waiters.push_back(warp.id);
        warp.ready = kNever;
        return;
      }
      if (phase.source != kNoWarp && phase.time + await.latency > stall.end)
        stall = {0, phase.time + await.latency, await.pc, phase.cause, phase.source, phase.source_time};
    }
    std::erase_if(warp.awaits, is_due);
    stall.start = warp.ready;
    if (stall.end - stall.start >= kShortestStall) result_.warps[warp.id].stalls.push_back(stall);
    warp.ready = std::max(warp.ready, stall.end);
  }

  void wake_warps() {
    for (const int id : card_.woken) {
      prepare(*warps_[id]);
      wake(*warps_[id]->scheduler, warps_[id]->ready);
    }
    card_.woken.clear();
  }

  void end_warp(WarpState& warp) {
    const int id = warp.id;
    RunningCluster& cluster = *warp.cluster;
    const double end = result_.warps[id].end = std::max(warp.unstalled, warp.hold.end);
    result_.end = std::max({result_.end, end, warp.stores});
    cluster.end = std::max(cluster.end, end);
    std::erase(warp.scheduler->warps, id);
    warps_[id].reset();
    if (--cluster.live_warps > 0) return;
    cluster.phases = {};
    ++ended_clusters_;
    start_cluster(cluster.group, {.end = cluster.end, .source = id});
  }

  /// The simulator may have had a flag's writer running beside its reader, where here it has yet to start.
  bool release_flags() {
    for (Phase& flag : card_.flags) {
      if (flag.waiters.empty()) continue;
      flag.pending = 0;
      card_.woken = std::exchange(flag.waiters, {});
      wake_warps();
      return true;
    }
    return false;
  }

  void sum_up() {
    result_.mean_end = std::reduce(slot_ends_.begin(), slot_ends_.end()) / static_cast<double>(slot_ends_.size());
    const auto add = [&](Unit unit, double cycles) {
      result_.busy[static_cast<size_t>(unit)] += cycles / static_cast<double>(card_.sms.size());
    };
    for (Sm& sm : card_.sms) {
      add(Unit::kTensor, sm.tmem_mmas.busy());
      add(Unit::kShared, sm.shared.busy());
      add(Unit::kSmPort, std::max(sm.reads.busy(), sm.writes.busy()));
      add(Unit::kL2, card_.memory.l2().busy());
      add(Unit::kMemory, card_.memory.memory().busy());
      for (Scheduler& scheduler : sm.schedulers) {
        add(Unit::kTensor, scheduler.pipe(Pipe::kTensor).busy() / kSchedulersInSm);
        add(Unit::kEx2, scheduler.pipe(Pipe::kSpecial).busy() / kSchedulersInSm);
        add(Unit::kFma, scheduler.pipe(Pipe::kFma).busy() / kSchedulersInSm);
        add(Unit::kAlu, scheduler.pipe(Pipe::kAlu).busy() / kSchedulersInSm);
        add(Unit::kIssue, scheduler.issue.busy() / kSchedulersInSm);
        add(Unit::kTmem, scheduler.tmem.busy() / kSchedulersInSm);
      }
    }
  }

  const Recording& recording_;
  const std::vector<SassInstruction>& code_;
  const Parameters& parameters_;
  const Conditions& conditions_;
  const int warps_in_cluster_;
  std::vector<PipeUse> uses_;  ///< by instruction
  Replay result_;
  Card card_;
  Executor executor_;
  std::vector<RunningCluster> clusters_;
  std::vector<std::unique_ptr<WarpState>> warps_;  ///< null unless it is running
  size_t started_clusters_ = 0;
  size_t ended_clusters_ = 0;
  std::vector<double> slot_ends_;
  using Due = std::pair<double, Scheduler*>;  ///< all lie in one vector, so their addresses order them
  std::priority_queue<Due, std::vector<Due>, std::greater<>> due_;
};

}  // namespace

Replay replay(const Recording& recording, const Parameters& parameters, const Conditions& conditions) {
  return Engine(recording, parameters, conditions).run();
}

}  // namespace fmha::prediction
