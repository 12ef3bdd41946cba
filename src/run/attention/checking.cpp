#include "run/attention/checking.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>
#include <vector>

#include "run/attention/rotation.hpp"

namespace fmha {
namespace {

/// Larger inputs take long to read back, so that is done once for all runs, and after the first inputs
/// only if one has failed.
constexpr int64_t kCheapInputBytes = 16 << 20;

std::string dump_path_for(std::filesystem::path path, const RunOptions& options, const Result& result) {
  if (options.dump_per_result && !path.empty()) {
    std::string id = result.id;
    std::ranges::replace(id, '/', '-');
    path.replace_filename(fmt::format("{}-{}{}", path.stem().string(), id, path.extension().string()));
  }
  return path;
}

/// One set of inputs, on any number of cases.
class Check {
 public:
  Check(Bench& bench, bool is_first, CallHistory& history) : bench_(bench), history_(history), is_first_(is_first) {}

  /// Uploads the inputs as they now are, and runs the cases on them.
  void run_all(const std::vector<CaseRun*>& runs) {
    if (runs.empty()) return;
    gaps_ = gaps_for(runs);
    bench_.upload_inputs(gaps_);
    const bool large = Copies::stride_of(all_of(bench_.tensors.inputs())) > kCheapInputBytes;
    watching_inputs_ = false;
    if (large && run_trusting(runs)) return;
    watching_inputs_ = true;
    for (CaseRun* run : runs) check(*run);
  }

 private:
  /// If the inputs turn out changed, any verdict may be another kernel's fault: this takes all back and returns false.
  bool run_trusting(const std::vector<CaseRun*>& runs) {
    std::vector<Result> before;
    for (CaseRun* run : runs) {
      before.push_back(run->result);
      check(*run);
    }
    const bool suspect = is_first_ || !std::ranges::all_of(runs, &CaseRun::passing);
    if (!suspect || !bench_.tensors.inspect_inputs()) return true;
    for (size_t i = 0; i < runs.size(); ++i) runs[i]->result = std::move(before[i]);
    bench_.upload_inputs(gaps_);
    return false;
  }

  void check(CaseRun& run) {
    if (!launch(run)) return;
    bench_.download_outputs(bench_.tensors.bindings());
    judge_outputs(bench_, run);
    if (!is_first_) return;
    if (bench_.options.profile) return;
    const int64_t launches = std::max<int64_t>(2, bench_.options.schedules_on(bench_.device.spec()));
    for (int64_t i = 1; i < launches && run.worth_running(); ++i) repeat(run);
    if (run.passing()) follow_earlier_calls(run);
  }

  /// A workspace that starts at zero is zeroed only once. What a call leaves there may be harmless scratch, or a
  /// counter that breaks the next call, and only running that call can tell.
  void follow_earlier_calls(CaseRun& run) {
    const EarlierCall own{id_of(bench_.problem), run.workspaces->leftovers()};
    const EarlierCall other = std::exchange(history_[variant_name(run.result)], own);
    for (const EarlierCall* earlier : {&own, &other}) {
      if (!run.passing() || !run.workspaces->restore(earlier->leftovers)) continue;
      if (launch(run, &earlier->leftovers)) bench_.download_outputs(bench_.tensors.bindings());
      if (run.passing() && bench_.checker->passes(run.allowances())) continue;
      run.record({{.kind = "workspace-not-restored",
                   .message = fmt::format("a call on {} leaves '{}' changed, and the call that follows it then fails",
                                          earlier == &own ? "this problem" : earlier->problem_id,
                                          earlier->leftovers.begin()->first)}});
    }
  }

  void repeat(CaseRun& run) {
    if (!launch(run)) return;
    const Problem& problem = bench_.problem;
    if (problem.is_backward() ? !problem.deterministic : !run.kernel().declares.deterministic) {
      bench_.download_outputs(bench_.tensors.bindings());
      if (run.passing() && !bench_.checker->passes(run.allowances())) judge_outputs(bench_, run);
      return;
    }
    std::optional<Finding> finding = bench_.tensors.inspect_repeat(*bench_.checker);
    run.result.check->repeatable = !finding;
    if (finding) run.record({std::move(*finding)});
  }

  /// False if there is no output to look at.
  bool launch(CaseRun& run, const Workspaces::Leftovers* leftovers = nullptr) {
    bool completed = false;
    on_behalf_of(run, bench_.events, [&] {
      bench_.tensors.poison_outputs();
      run.workspaces->reset();
      if (leftovers != nullptr) run.workspaces->restore(*leftovers);
      bench_.device.set_schedule(bench_.options.schedule_seed + run.launches++);
      const Call call = run.kernel().bind(run.workspaces->added_to(bench_.tensors.bindings()));
      call();
      if (!await(run, bench_.device)) return;
      run.collect(call);
      completed = true;
    });
    if (std::optional<Inspection>& inspection = run.result.inspection)
      save_values(*inspection, dump_path_for(bench_.options.inspect_dump_path, bench_.options, run.result));
    std::vector<Finding> findings;
    bench_.tensors.inspect_guards(findings);
    if (completed) run.workspaces->inspect(findings);
    if (auto finding = watching_inputs_ ? bench_.tensors.inspect_inputs() : std::nullopt) {
      findings.push_back(std::move(*finding));
      bench_.upload_inputs(gaps_);
    }
    run.record(std::move(findings));
    return completed;
  }

  Bench& bench_;
  CallHistory& history_;
  bool is_first_;
  Gaps gaps_ = Gaps::kNan;
  bool watching_inputs_ = true;  ///< they are read back after every launch
};

}  // namespace

void check_cases(Bench& bench, bool is_first, std::span<CaseRun* const> runs, CallHistory& history) {
  const bool has_nan = bench.checker->has_rows_to_poison() || has_gaps(bench.problem);
  std::vector<CaseRun*> on_clean_keys;
  std::vector<CaseRun*> on_poisoned_keys;
  for (CaseRun* run : runs) {
    const bool poisoned = has_nan && run->kernel().declares.tolerates_unseen_nan;
    (poisoned ? on_poisoned_keys : on_clean_keys).push_back(run);
  }
  Check check(bench, is_first, history);
  check.run_all(on_clean_keys);
  if (bench.checker->has_rows_to_poison() && !on_poisoned_keys.empty()) bench.checker->poison_unused_rows();
  check.run_all(on_poisoned_keys);
}

void judge_outputs(Bench& bench, CaseRun& run) {
  Result& result = run.result;
  Verdict& verdict = result.check ? *result.check : result.check.emplace();
  const bool was_right = !verdict.diagnosis;
  bench.checker->judge_into(verdict, run.allowances(), result.tuning);
  const Comparison& latest = verdict.comparisons.back();
  if (!latest.passed) run.stop(Status::kFail, fmt::format("on {} inputs, {}", latest.inputs, latest.reason));
  if (std::optional<Finding> in_padding = bench.checker->inspect_padding()) run.record({std::move(*in_padding)});

  const bool worth_dumping = verdict.comparisons.size() == 1 || (was_right && !latest.passed);
  if (worth_dumping && !bench.options.dump_path.empty())
    bench.checker->dump(dump_path_for(bench.options.dump_path, bench.options, result), run.allowances(), result.kernel);
}

}  // namespace fmha
