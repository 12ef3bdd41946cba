#include "run/attention/timing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "run/attention/timed_run.hpp"

namespace fmha {
namespace {

/// As many as keep the L2 cold, unless they would take over a quarter of the free memory.
int64_t set_count(const Bench& bench, const Gpu& gpu, const TimingOptions& options) {
  const int64_t set_bytes =
      Copies::stride_of(all_of(bench.tensors.inputs())) + Copies::stride_of(all_of(bench.tensors.outputs()));
  return std::min(input_sets_for(work_of(bench.problem).bytes, options, gpu.spec()),
                  1 + gpu.free_bytes() / 4 / set_bytes);
}

/// A kernel that is faster than the tensor cores has skipped some of its timed calls.
std::optional<Finding> inspect_speed(const Problem& problem, const Timing& timing, const DeviceSpec& device) {
  constexpr double kMaxClockMhz = 2100;  // above the boost clock of every card that the table has rates for
  const std::optional<CardSpec> card = device.architecture().card;
  if (!card || device.sm_count == 0) return std::nullopt;
  const double clock_mhz = std::max<double>(kMaxClockMhz, timing.card ? timing.card->sm_clock_mhz : 0);
  const double flops_per_us = clock_mhz * device.sm_count * card->mma_flops_per_clock *
                              (problem.has_scales() || problem.packed_cache || problem.mxfp8 ? 2 : 1);
  const double floor_us = static_cast<double>(work_of(problem).flops) / flops_per_us;
  if (timing.median_us >= floor_us) return std::nullopt;
  return Finding{
      .kind = "impossible-time",
      .message = fmt::format("a call took {:.3g} us, and the tensor cores need {:.3g} us for its FLOPs: some "
                             "of the timed calls did not do their work",
                             timing.median_us, floor_us)};
}

using Slots = TimedRun::Slots;

/// Empty if a call threw, which ends its case.
std::vector<Timing> sample(TimingBench& timing, std::deque<TimedRun>& timed, const TimingOptions& options) {
  Bench& bench = timing.bench;
  if (timed.empty()) return {};
  std::vector<TimedCalls*> calls;
  for (TimedRun& one : timed) calls.push_back(&one);
  CaseRun* running = &timed.front().run();
  const auto starting = [&](size_t i) {
    running = &timed[i].run();
    bench.events.running(running->index);
  };
  std::vector<Timing> timings;
  blame_for_errors(running, [&] {
    timings = bench.timer(timing.gpu, calls, timing.sets.count(), work_of(bench.problem).bytes, options, starting);
    await(*running, timing.gpu);
  });
  bench.events.running(std::nullopt);
  return timings;
}

/// Calls that share buffers could live off each other. So they are timed again with a slot each, where that is
/// impossible, and may be slower there only by what the colder slots and any copies can cost.
void audit(TimingBench& timing, CaseRun& run, bool saves_outputs, int64_t budget_bytes) {
  constexpr double kShare = 0.15, kColdMissUs = 1.5, kCopiesUs = 6, kSlowestMemoryGbps = 200;
  constexpr int64_t kEvictionsPerSlotByte = 4;
  const Bench& bench = timing.bench;
  const CacheMode cache = bench.options.timing->cache;
  std::deque<TimedRun> timed;
  timed.emplace_back(timing, run, saves_outputs ? Slots::kPerCallSaved : Slots::kPerCall, budget_bytes);
  const std::vector<Timing> timings = sample(timing, timed, {.cache = cache, .max_seconds = 0});
  const bool shares_outputs = timed.front().shares_outputs();
  timed.clear();
  if (!run.passing()) return;
  if (shares_outputs) return audit(timing, run, true, budget_bytes);

  const std::optional<CardSpec> card = timing.gpu.spec().architecture().card;
  const double bytes_per_us = 1e3 * (card ? card->memory_gbps / 2 : kSlowestMemoryGbps);
  const int64_t colder_bytes = cache == CacheMode::kWarm
                                   ? std::min(work_of(bench.problem).bytes, kEvictionsPerSlotByte * timing.slot_bytes())
                                   : 0;
  const int64_t more_bytes = colder_bytes + (saves_outputs ? timing.slot_bytes() : 0);
  const double shared_us = run.result.timing->median_us;
  const double apart_us = std::ranges::min(timings.front().samples_us);
  if (apart_us <= shared_us * (1 + kShare) + kColdMissUs + (saves_outputs ? kCopiesUs : 0) +
                      static_cast<double>(more_bytes) / bytes_per_us)
    return;
  run.record(
      {{.kind = "skipped-work",
        .message = fmt::format("a call takes {:.3g} us on buffers of its own, and {:.3g} us on those of an earlier "
                               "call, whose work it must be reusing",
                               apart_us, shared_us)}});
}

/// Times as many of the waiting cases together as there is memory for.
void time_together(TimingBench& timing, std::span<CaseRun* const> waiting) {
  Bench& bench = timing.bench;
  const TimingOptions& options = *bench.options.timing;
  const bool is_checked = !bench.options.screening;
  // Elsewhere the method itself has calls come back to their buffers.
  const bool has_slot_per_call = is_checked && options.cache == CacheMode::kCold && options.duty == Duty::kBurst;
  const int64_t room = timing.gpu.free_bytes() / 3;  // a plug-in may keep a copy of each slot
  const int64_t count = std::clamp<int64_t>(room / (timing.sets.count() * timing.slot_bytes()), 1, std::ssize(waiting));
  std::deque<TimedRun> timed;
  for (CaseRun* run : waiting.first(count))
    timed.emplace_back(timing, *run, has_slot_per_call ? Slots::kPerCallIfCheap : Slots::kPerSet, room / count);

  std::vector<Timing> timings = sample(timing, timed, options);
  std::vector<std::pair<CaseRun*, bool>> audited;  // with whether its calls share their outputs
  for (size_t i = 0; i < timings.size(); ++i) {
    CaseRun& run = timed[i].run();
    if (!run.passing()) continue;
    run.result.timing = std::move(timings[i]);
    if (is_checked && (timed[i].has_hidden_calls() || options.duty == Duty::kSustained))
      audited.emplace_back(&run, timed[i].shares_outputs());
    if (auto finding =
            is_checked ? inspect_speed(bench.problem, *run.result.timing, bench.device.spec()) : std::nullopt)
      run.record({std::move(*finding)});
  }
  timed.clear();
  for (const auto& [run, shares_outputs] : audited)
    if (run->result.timing) audit(timing, *run, shares_outputs, room);
}

}  // namespace

void choose_fastest(Bench& bench, Gpu& gpu, CaseRun& run) {
  const TimingOptions brief{.cache = bench.options.timing->cache, .precision = 0.02, .max_seconds = 0};
  on_behalf_of(run, bench.events, [&] {
    const InputSets sets(gpu, bench.tensors, set_count(bench, gpu, brief));
    run.workspaces->reset();
    std::deque<PlainCalls> plans;
    std::vector<TimedCalls*> calls;
    for (const PreparedKernel& kernel : run.alternatives)
      calls.push_back(&plans.emplace_back(
          [&](int64_t call) { kernel.bind(run.workspaces->added_to(sets.bindings(call % sets.count())))(); }));
    for (PlainCalls& plan : plans) plan.enqueue(0);  // a library may load its code on the first call, outside a graph
    await(run, gpu);
    const std::vector<Timing> timings = bench.timer(gpu, calls, sets.count(), work_of(bench.problem).bytes, brief,
                                                    [&](size_t) { bench.events.running(run.index); });
    run.choose(std::ranges::min_element(timings, {}, &Timing::median_us) - timings.begin());
  });
}

void time_cases(Bench& bench, Gpu& gpu, std::span<CaseRun* const> runs) {
  if (runs.empty()) return;
  if (bench.options.timed_data != TimedData::kInputs) bench.checker->use_timing_inputs();
  bench.upload_inputs(gaps_for(runs));
  TimingBench timing(bench, gpu, set_count(bench, gpu, *bench.options.timing));
  std::vector<CaseRun*> waiting(runs.begin(), runs.end());
  while (!waiting.empty()) {
    time_together(timing, waiting);
    std::erase_if(waiting, [](const CaseRun* one) { return !one->passing() || one->result.timing; });
  }
}

}  // namespace fmha
