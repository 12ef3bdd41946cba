#include "run/job/timing.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "run/job/checking.hpp"
#include "run/job/rotation.hpp"

namespace fmha {
namespace {

/// As many as keep the L2 cold, unless they would take over a quarter of the free memory.
int64_t set_count(const Bench& bench, const Gpu& gpu, const TimingOptions& options) {
  const int64_t set_bytes = Copies::stride_of(bench.tensors.inputs()) + Copies::stride_of(bench.tensors.outputs());
  return std::min(input_sets_for(work_of(bench.problem).bytes, options, gpu.spec()),
                  1 + gpu.free_bytes() / 4 / set_bytes);
}

/// A contestant's calls on every input set. Each writes outputs of its own, which are still there to judge afterwards.
class Runner {
 public:
  Runner(Bench& bench, const InputSets& sets, Contestant& contestant)
      : bench_(bench), contestant_(contestant), outputs_(bench.device, bench.tensors.outputs(), sets.count()) {
    contestant.workspaces->reset();
    for (int64_t set = 0; set < sets.count(); ++set) {
      Bindings buffers = contestant.workspaces->added_to(sets.bindings(set));
      outputs_.bind(set, buffers);
      calls_.push_back(contestant.candidate().bind(buffers));
    }
  }

  Contestant& contestant() const { return contestant_; }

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

  void judge(Trial& trial) {
    std::vector<Finding> findings;
    if (auto finding = outputs_.storage().inspect_guards()) findings.push_back(std::move(*finding));
    contestant_.workspaces->inspect(findings);
    contestant_.record(std::move(findings));
    // The first set and the last are both judged, and the report holds one comparison: a failed one if there is any.
    download(last_set_);
    if (last_set_ > 0 && outputs_pass(bench_, trial, contestant_)) download(0);
    judge_outputs(bench_, trial, contestant_);
  }

 private:
  void download(int64_t set) {
    on_behalf_of(contestant_, bench_.events, [&] { contestant_.collect(calls_[set]); });
    Bindings buffers;
    outputs_.bind(set, buffers);
    bench_.device.download(bench_.outputs.o.bytes(), buffers.at("o"));
    bench_.device.download(bench_.outputs.lse->bytes(), buffers.at("lse"));
  }

  Bench& bench_;
  Contestant& contestant_;
  Copies outputs_;
  std::vector<Call> calls_;
  int64_t last_set_ = 0;
  int64_t replays_ = 0;
};

/// Sets the timing of every runner, or else ends the one whose call threw.
void time_runners(Bench& bench, Gpu& gpu, const InputSets& sets, std::vector<Runner>& runners) {
  std::vector<TimedCall> calls;
  calls.reserve(runners.size());
  for (Runner& runner : runners) calls.emplace_back([&runner](int64_t set) { runner.call(set); });
  Contestant* running = &runners.front().contestant();
  const auto starting = [&](size_t i) {
    running = &runners[i].contestant();
    bench.events.running(running->index);
    runners[i].before_replay();
  };
  std::vector<Timing> timings;
  blame_for_errors(running, [&] {
    timings = bench.tools.time(gpu, calls, sets.count(), work_of(bench.problem).bytes, *bench.options.timing, starting);
    await(*running, gpu);
  });
  bench.events.running(std::nullopt);
  for (size_t i = 0; i < timings.size(); ++i)
    if (runners[i].contestant().passing()) runners[i].contestant().result.timing = std::move(timings[i]);
}

/// Times as many of the waiting contestants together as there is memory for.
void run_heat(Bench& bench, Gpu& gpu, Trial& trial, const InputSets& sets, std::span<Contestant* const> waiting) {
  const int64_t bytes_each = sets.count() * Copies::stride_of(bench.tensors.outputs());
  const int64_t count = std::clamp<int64_t>(gpu.free_bytes() / 2 / bytes_each, 1, std::ssize(waiting));
  std::vector<Runner> runners;
  for (Contestant* contestant : waiting.first(count))
    on_behalf_of(*contestant, bench.events, [&] { runners.emplace_back(bench, sets, *contestant); });
  if (runners.empty()) return;
  time_runners(bench, gpu, sets, runners);
  for (Runner& runner : runners)
    if (runner.contestant().result.timing && !bench.options.screening) runner.judge(trial);
}

}  // namespace

void choose_fastest(Bench& bench, Gpu& gpu, Contestant& contestant) {
  const TimingOptions race{.cache = bench.options.timing->cache, .precision = 0.02, .max_seconds = 0};
  on_behalf_of(contestant, bench.events, [&] {
    const InputSets sets(gpu, bench.tensors, set_count(bench, gpu, race));
    contestant.workspaces->reset();
    std::vector<TimedCall> calls;
    for (const Candidate& candidate : contestant.alternatives)
      calls.emplace_back([&](int64_t set) { candidate.bind(contestant.workspaces->added_to(sets.bindings(set)))(); });
    for (const TimedCall& call : calls) call(0);  // a library may load its code on the first call, outside a graph
    await(contestant, gpu);
    const std::vector<Timing> timings = bench.tools.time(gpu, calls, sets.count(), work_of(bench.problem).bytes, race,
                                                         [&](size_t) { bench.events.running(contestant.index); });
    contestant.choose(std::ranges::min_element(timings, {}, &Timing::median_us) - timings.begin());
  });
}

void time_contestants(Bench& bench, Gpu& gpu, std::span<Contestant* const> contestants) {
  if (contestants.empty()) return;
  Trial trial = Trial::for_timing(bench.problem, bench.trial_settings(), bench.inputs);
  bench.tensors.upload(bench.inputs, gaps_for(contestants));
  const InputSets sets(gpu, bench.tensors, set_count(bench, gpu, *bench.options.timing));
  std::vector<Contestant*> waiting(contestants.begin(), contestants.end());
  while (!waiting.empty()) {
    run_heat(bench, gpu, trial, sets, waiting);
    std::erase_if(waiting, [](const Contestant* one) { return !one->passing() || one->result.timing; });
  }
}

}  // namespace fmha
