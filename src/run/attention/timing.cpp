#include "run/attention/timing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "run/attention/checking.hpp"
#include "run/attention/rotation.hpp"

namespace fmha {
namespace {

/// As many as keep the L2 cold, unless they would take over a quarter of the free memory.
int64_t set_count(const Bench& bench, const Gpu& gpu, const TimingOptions& options) {
  const int64_t set_bytes = Copies::stride_of(bench.tensors.inputs()) + Copies::stride_of(bench.tensors.outputs());
  return std::min(input_sets_for(work_of(bench.problem).bytes, options, gpu.spec()),
                  1 + gpu.free_bytes() / 4 / set_bytes);
}

/// A kernel that is faster than the tensor cores has skipped some of its timed calls.
std::optional<Finding> inspect_speed(const Problem& problem, const Timing& timing, const DeviceSpec& device) {
  constexpr double kMaxClockMhz = 2100;  // above the boost clock of every card that the table has rates for
  const std::optional<CardSpec> card = device.architecture().card;
  if (!card || device.sm_count == 0) return std::nullopt;
  const double clock_mhz = std::max<double>(kMaxClockMhz, timing.card ? timing.card->sm_clock_mhz : 0);
  const double flops_per_us = clock_mhz * device.sm_count * card->mma_flops_per_clock * (problem.has_scales() ? 2 : 1);
  const double floor_us = static_cast<double>(work_of(problem).flops) / flops_per_us;
  if (timing.median_us >= floor_us) return std::nullopt;
  return Finding{
      .kind = "impossible-time",
      .message = fmt::format("a call took {:.3g} us, and the tensor cores need {:.3g} us for its FLOPs: some "
                             "of the timed calls did not do their work",
                             timing.median_us, floor_us)};
}

/// A case's calls on every input set. Each writes outputs of its own, which are still there to judge afterwards.
class TimedRun {
 public:
  TimedRun(Bench& bench, const InputSets& sets, CaseRun& run)
      : bench_(bench), run_(run), outputs_(bench.device, bench.tensors.outputs(), sets.count()) {
    run.workspaces->reset();
    for (int64_t set = 0; set < sets.count(); ++set) {
      Bindings buffers = run.workspaces->added_to(sets.bindings(set));
      outputs_.bind(set, buffers);
      calls_.push_back(run.kernel().bind(buffers));
    }
  }

  CaseRun& run() const { return run_; }

  void call(int64_t set) {
    last_set_ = std::max(last_set_, set);
    calls_[set]();
  }

  /// Wipes what the warm-up wrote, so that only timed launches can have made the outputs.
  void before_replay() {
    if (++replays_ > 2) return;
    outputs_.storage().fill(kPoison);
    for (const Call& call : calls_) call.poison();
  }

  void judge() {
    std::vector<Finding> findings;
    if (auto finding = outputs_.storage().inspect_guards()) findings.push_back(std::move(*finding));
    run_.workspaces->inspect(findings);
    if (auto finding = inspect_speed(bench_.problem, *run_.result.timing, bench_.device.spec()))
      findings.push_back(std::move(*finding));
    run_.record(std::move(findings));
    // The first set and the last are both judged, and the report holds one comparison: a failed one if there is any.
    download(last_set_);
    if (last_set_ > 0 && bench_.checker->passes(run_.allowances())) download(0);
    judge_outputs(bench_, run_);
  }

 private:
  void download(int64_t set) {
    on_behalf_of(run_, bench_.events, [&] { run_.collect(calls_[set]); });
    Bindings buffers;
    outputs_.bind(set, buffers);
    bench_.download_outputs(buffers);
  }

  Bench& bench_;
  CaseRun& run_;
  Copies outputs_;
  std::vector<Call> calls_;
  int64_t last_set_ = 0;
  int64_t replays_ = 0;
};

/// Sets the timing of every case, or else ends the one whose call threw.
void sample(Bench& bench, Gpu& gpu, const InputSets& sets, std::vector<TimedRun>& timed) {
  std::vector<TimedCall> calls;
  calls.reserve(timed.size());
  for (TimedRun& one : timed) calls.emplace_back([&one](int64_t set) { one.call(set); });
  CaseRun* running = &timed.front().run();
  const auto starting = [&](size_t i) {
    running = &timed[i].run();
    bench.events.running(running->index);
    timed[i].before_replay();
  };
  std::vector<Timing> timings;
  blame_for_errors(running, [&] {
    timings = bench.timer(gpu, calls, sets.count(), work_of(bench.problem).bytes, *bench.options.timing, starting);
    await(*running, gpu);
  });
  bench.events.running(std::nullopt);
  for (size_t i = 0; i < timings.size(); ++i)
    if (timed[i].run().passing()) timed[i].run().result.timing = std::move(timings[i]);
}

/// Times as many of the waiting cases together as there is memory for.
void time_together(Bench& bench, Gpu& gpu, const InputSets& sets, std::span<CaseRun* const> waiting) {
  const int64_t bytes_each = sets.count() * Copies::stride_of(bench.tensors.outputs());
  const int64_t count = std::clamp<int64_t>(gpu.free_bytes() / 2 / bytes_each, 1, std::ssize(waiting));
  std::vector<TimedRun> timed;
  for (CaseRun* run : waiting.first(count))
    on_behalf_of(*run, bench.events, [&] { timed.emplace_back(bench, sets, *run); });
  if (timed.empty()) return;
  sample(bench, gpu, sets, timed);
  for (TimedRun& one : timed)
    if (one.run().result.timing && !bench.options.screening) one.judge();
}

}  // namespace

void choose_fastest(Bench& bench, Gpu& gpu, CaseRun& run) {
  const TimingOptions brief{.cache = bench.options.timing->cache, .precision = 0.02, .max_seconds = 0};
  on_behalf_of(run, bench.events, [&] {
    const InputSets sets(gpu, bench.tensors, set_count(bench, gpu, brief));
    run.workspaces->reset();
    std::vector<TimedCall> calls;
    for (const PreparedKernel& kernel : run.alternatives)
      calls.emplace_back([&](int64_t set) { kernel.bind(run.workspaces->added_to(sets.bindings(set)))(); });
    for (const TimedCall& call : calls) call(0);  // a library may load its code on the first call, outside a graph
    await(run, gpu);
    const std::vector<Timing> timings = bench.timer(gpu, calls, sets.count(), work_of(bench.problem).bytes, brief,
                                                    [&](size_t) { bench.events.running(run.index); });
    run.choose(std::ranges::min_element(timings, {}, &Timing::median_us) - timings.begin());
  });
}

void time_cases(Bench& bench, Gpu& gpu, std::span<CaseRun* const> runs) {
  if (runs.empty()) return;
  if (!bench.options.times_loaded_inputs) bench.checker->use_timing_inputs();
  bench.upload_inputs(gaps_for(runs));
  const InputSets sets(gpu, bench.tensors, set_count(bench, gpu, *bench.options.timing));
  std::vector<CaseRun*> waiting(runs.begin(), runs.end());
  while (!waiting.empty()) {
    time_together(bench, gpu, sets, waiting);
    std::erase_if(waiting, [](const CaseRun* one) { return !one->passing() || one->result.timing; });
  }
}

}  // namespace fmha
