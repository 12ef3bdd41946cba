#include "run/attention/explaining.hpp"

#include <algorithm>

#include "check/explain/conclusion.hpp"
#include "sim/simulated_device.hpp"

namespace fmha {
namespace {

/// The first that failed, of those whose rows all differ.
Pattern pattern_to_explain(const Verdict& verdict) {
  for (const Pattern pattern : {Pattern::kGauss, Pattern::kRising, Pattern::kFalling, Pattern::kNeedles,
                                Pattern::kCliff, Pattern::kOffset, Pattern::kClassic}) {
    const auto found = std::ranges::find(verdict.comparisons, name_of(pattern), &Comparison::inputs);
    if (found != verdict.comparisons.end() && !found->passed) return pattern;
  }
  return Pattern::kGauss;
}

/// False if the launch did not complete.
bool record_launch(Bench& bench, CaseRun& run, explaining::Recording& recording) {
  bench.upload_inputs(gaps_for(run.kernel().declares));
  bench.tensors.poison_outputs();
  run.workspaces->reset();
  const Finding* finding = first_error(run.result.findings);
  const uint64_t first_seed = bench.options.schedule_seed;
  bench.device.set_schedule(finding != nullptr ? finding->schedule_seed.value_or(first_seed) : first_seed);
  bool completed = false;
  on_behalf_of(run, bench.events, [&] {
    const Call call = run.kernel().bind(run.workspaces->added_to(bench.tensors.bindings()));
    const sim::Watching watching(dynamic_cast<sim::SimulatedDevice&>(bench.device).watchers(), recording);
    call();
    completed = bench.device.finish().status == Outcome::Status::kCompleted;
    if (completed) call.collect();
  });
  return completed;
}

explaining::Output output_of(Bench& bench, const CaseRun& run, const explaining::Recording& recording) {
  bench.download_outputs(bench.tensors.bindings());
  Verdict verdict;
  bench.checker->judge_into(verdict, run.allowances(), run.result.tuning);
  const Comparison& comparison = verdict.comparisons.back();
  const std::span<const std::byte> o = bench.checker->output("o");
  const DeviceAddress address = bench.tensors.bindings().at("o");
  const std::optional<explaining::Where> store = recording.writer_of(address, address + o.size());
  return {.o = explaining::rows_by_head(bench.problem, "o", o),
          .store = store ? store : recording.writer_of(0, UINT64_MAX),  // a plug-in may have an O of its own
          .passed = comparison.passed,
          .only_lse_is_wrong = comparison.worst_ratio <= 1 && comparison.lse_worst_ratio > 1};
}

Explanation explanation_for(Bench& bench, CaseRun& run) {
  const Problem& problem = bench.problem;
  if (problem.is_backward()) return {.message = "Only a forward pass can be explained."};
  if (problem.has_pair_rules())
    return {.message = "A mask by expression or tensor, and changed logits, cannot be explained."};
  if (problem.mxfp8) return {.message = "MXFP8 cannot be explained. The diagnosis names a misread scale."};
  if (problem.has_extra_cache() && problem.window)
    return {.message = "A window beside a second cache cannot be explained. Try --window off."};
  if (full_reference_cost(problem) > kPatternBudget)
    return {.message = "The problem is too large to follow. Try fewer heads, queries or keys; --shrink finds them."};
  const bool is_file = !bench.options.load_path.empty();
  const Verdict verdict = run.result.check.value_or(Verdict());
  const Pattern pattern = pattern_to_explain(verdict);
  if (!is_file) bench.checker->use_pattern(pattern);

  explaining::Recording recording;
  const explaining::Output output = record_launch(bench, run, recording) ? output_of(bench, run, recording)
                                                                         : explaining::Output{.has_completed = false};
  Explanation explanation =
      explaining::explain_recording(recording, explaining::Attention::of(problem, *bench.checker), output);
  explanation.inputs = is_file ? "file" : name_of(pattern);
  if (output.passed == true && verdict.diagnosis)
    explanation.message += fmt::format(" The failure on {} inputs does not show on these.", verdict.diagnosis->inputs);
  return explanation;
}

}  // namespace

void explain_case(Bench& bench, CaseRun& run) {
  const Status status = run.result.status;
  if (status == Status::kPass || status == Status::kFail || status == Status::kFault)
    run.result.explanation = explanation_for(bench, run);
}

}  // namespace fmha
