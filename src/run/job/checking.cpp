#include "run/job/checking.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "check/tensor_file.hpp"

namespace fmha {
namespace {

/// Larger inputs take long to read back, so that is done once for all contestants, and after the first trial
/// only if one has failed.
constexpr size_t kCheapInputBytes = 16 << 20;

std::string dump_path_for(const RunOptions& options, const Result& result) {
  std::filesystem::path path = options.dump_path;
  if (options.dump_per_result) {
    std::string id = result.id;
    std::ranges::replace(id, '/', '-');
    path.replace_filename(fmt::format("{}-{}{}", path.stem().string(), id, path.extension().string()));
  }
  return path;
}

/// While this lives, the outputs have no LSE unless the contestant gives one.
class AsGiven {
 public:
  AsGiven(Outputs& outputs, const Contestant& contestant) : outputs_(outputs) {
    if (!contestant.gives_lse) aside_.swap(outputs.lse);
  }
  AsGiven(const AsGiven&) = delete;
  AsGiven& operator=(const AsGiven&) = delete;
  ~AsGiven() {
    if (aside_) aside_.swap(outputs_.lse);
  }

 private:
  Outputs& outputs_;
  std::optional<Tensor> aside_;
};

class Round {
 public:
  Round(Bench& bench, Trial& trial, bool is_first) : bench_(bench), trial_(trial), is_first_(is_first) {}

  /// Uploads `bench.inputs` as they now are, and runs the contestants on them.
  void run(const std::vector<Contestant*>& contestants) {
    if (contestants.empty()) return;
    gaps_ = gaps_for(contestants);
    bench_.tensors.upload(bench_.inputs, gaps_);
    const bool large = bench_.inputs.q.bytes().size() + 2 * bench_.inputs.k.bytes().size() > kCheapInputBytes;
    watching_inputs_ = false;
    if (large && run_trusting(contestants)) return;
    watching_inputs_ = true;
    for (Contestant* contestant : contestants) check(*contestant);
  }

 private:
  /// If the inputs turn out changed, any verdict may be another kernel's fault: this takes all back and returns false.
  bool run_trusting(const std::vector<Contestant*>& contestants) {
    std::vector<Result> before;
    for (Contestant* contestant : contestants) {
      before.push_back(contestant->result);
      check(*contestant);
    }
    const bool suspect = is_first_ || !std::ranges::all_of(contestants, &Contestant::passing);
    if (!suspect || !bench_.tensors.inspect_inputs()) return true;
    for (size_t i = 0; i < contestants.size(); ++i) contestants[i]->result = std::move(before[i]);
    bench_.tensors.upload(bench_.inputs, gaps_);
    return false;
  }

  void check(Contestant& contestant) {
    if (!launch(contestant)) return;
    bench_.tensors.download(bench_.outputs);
    judge_outputs(bench_, trial_, contestant);
    if (!is_first_) return;
    if (bench_.options.profile) return;
    const int64_t launches = std::max<int64_t>(2, bench_.device.spec().simulated ? bench_.options.schedules : 1);
    for (int64_t i = 1; i < launches && contestant.worth_running(); ++i) repeat(contestant);
  }

  void repeat(Contestant& contestant) {
    if (!launch(contestant)) return;
    if (!contestant.candidate().declares.deterministic) {
      bench_.tensors.download(bench_.outputs);
      if (contestant.passing() && !outputs_pass(bench_, trial_, contestant)) judge_outputs(bench_, trial_, contestant);
      return;
    }
    std::optional<Finding> finding = bench_.tensors.inspect_repeat(bench_.outputs);
    contestant.result.check->repeatable = !finding;
    if (finding) contestant.record({std::move(*finding)});
  }

  /// False if there is no output to look at.
  bool launch(Contestant& contestant) {
    bool completed = false;
    on_behalf_of(contestant, bench_.events, [&] {
      bench_.tensors.poison_outputs();
      contestant.workspaces->reset();
      bench_.device.set_schedule(bench_.options.schedule_seed + contestant.launches++);
      const Call call = contestant.candidate().bind(contestant.workspaces->added_to(bench_.tensors.bindings()));
      call();
      if (!await(contestant, bench_.device)) return;
      contestant.collect(call);
      completed = true;
    });
    std::vector<Finding> findings;
    bench_.tensors.inspect_guards(findings);
    if (completed) contestant.workspaces->inspect(findings);
    if (auto finding = watching_inputs_ ? bench_.tensors.inspect_inputs() : std::nullopt) {
      findings.push_back(std::move(*finding));
      bench_.tensors.upload(bench_.inputs, gaps_);
    }
    contestant.record(std::move(findings));
    return completed;
  }

  Bench& bench_;
  Trial& trial_;
  bool is_first_;
  Gaps gaps_ = Gaps::kNan;
  bool watching_inputs_ = true;  ///< they are read back after every launch
};

}  // namespace

void run_trial(Bench& bench, Trial& trial, bool is_first, std::span<Contestant* const> contestants) {
  const bool has_nan = trial.poisons_unseen_keys() || has_gaps(bench.problem);
  std::vector<Contestant*> on_clean_keys;
  std::vector<Contestant*> on_poisoned_keys;
  for (Contestant* contestant : contestants) {
    const bool poisoned = has_nan && contestant->candidate().declares.bears_unseen_nan;
    (poisoned ? on_poisoned_keys : on_clean_keys).push_back(contestant);
  }
  Round round(bench, trial, is_first);
  round.run(on_clean_keys);
  if (trial.poisons_unseen_keys() && !on_poisoned_keys.empty()) poison_unused_rows(bench.problem, bench.inputs);
  round.run(on_poisoned_keys);
}

bool outputs_pass(Bench& bench, Trial& trial, const Contestant& contestant) {
  const AsGiven as_given(bench.outputs, contestant);
  return trial.judge(bench.outputs, contestant.candidate().declares.prescales_q).passed;
}

void judge_outputs(Bench& bench, Trial& trial, Contestant& contestant) {
  std::optional<Finding> in_padding = bench.tensors.inspect_padding(bench.outputs);
  const AsGiven as_given(bench.outputs, contestant);
  Result& result = contestant.result;
  Verdict& verdict = result.check ? *result.check : result.check.emplace();
  const bool was_right = !verdict.diagnosis;
  trial.judge_into(verdict, bench.outputs, contestant.candidate().declares.prescales_q, result.tuning);
  const Comparison& latest = verdict.comparisons.back();
  if (!latest.passed) contestant.stop(Status::kFail, fmt::format("on {} inputs, {}", latest.inputs, latest.reason));
  if (in_padding) contestant.record({std::move(*in_padding)});

  const bool worth_dumping = verdict.comparisons.size() == 1 || (was_right && !latest.passed);
  if (worth_dumping && !bench.options.dump_path.empty())
    write_tensors(dump_path_for(bench.options, result), bench.problem, bench.inputs, bench.outputs,
                  {{"inputs", trial.name()}, {"kernel", result.kernel}});
}

}  // namespace fmha
