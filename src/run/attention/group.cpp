#include "run/attention/group.hpp"

#include "check/table_file.hpp"
#include "results/data_warnings.hpp"
#include "run/attention/bench.hpp"
#include "run/attention/checking.hpp"
#include "run/attention/explaining.hpp"
#include "run/attention/predicting.hpp"
#include "run/attention/timing.hpp"
#include "run/attention/wrappers.hpp"

namespace fmha {
namespace {

/// Takes a group's cases from their candidates to their results.
class GroupRun {
 public:
  GroupRun(const CaseGroup& group, const Candidates& candidates, const RunOptions& options, Device& device,
           const GroupEvents& events, CallHistory& history, const Timer& timer)
      : group_(group),
        candidates_(candidates),
        options_(options),
        device_(device),
        events_(events),
        history_(history),
        timer_(timer),
        timing_gpu_(options.timing ? dynamic_cast<Gpu*>(&device) : nullptr),
        runs_(group.size()) {}

  void check_and_time() {
    for (size_t i = 0; i < runs_.size(); ++i) prepare(i);
    finish_unless(&CaseRun::passing);
    if (unfinished_.empty()) return;

    Bench& bench = bench_.emplace(group_.front().problem.value(), options_, device_, events_, timer_);
    if (options_.predicts_only) return predict_and_finish(bench);
    if (!options_.load_path.empty()) {
      AttentionFile file(options_.load_path, options_.layout);
      file.cut_padding(group_.front().problem.value());
      bench.checker->use_file(file);
      check(bench, true);
    } else if (!options_.screening || timing_gpu_ == nullptr) {
      check_patterns(bench);
    }
    finish_unless(&CaseRun::passing);
    if (options_.timing && !options_.screening && device_.predicts_time()) return predict_and_finish(bench);
    if (timing_gpu_ != nullptr) time_cases(bench, *timing_gpu_, unfinished_);
    for (CaseRun* run : unfinished_) finish(*run);
  }

  /// Runs no more of any kernel's code, which might hang on the broken device and cost the other cases their results.
  void abandon(CaseRun& culprit) {
    static auto& never_released = *new std::vector<Alternatives>();
    for (CaseRun& run : runs_) never_released.push_back(std::move(run.alternatives));
    events_.finished(culprit.index, std::move(culprit.result));
  }

 private:
  /// A library's release() is its own code too, so it runs under the case's deadline.
  void finish(CaseRun& run) {
    if (options_.explain && bench_ && !run.result.explanation) explain_case(*bench_, run);
    on_behalf_of(run, events_, [&] {
      run.alternatives.clear();
      run.workspaces.reset();
    });
    settle_by_check(run.result, options_.allowed);
    events_.finished(run.index, std::move(run.result));
  }

  void prepare(size_t index) {
    const Case& one = group_[index];
    CaseRun& run = runs_[index];
    run.index = index;
    run.allowed = options_.allowed;
    run.result = one.result(device_.spec().id, Status::kPass);
    run.result.tuning = one.request.for_planner();
    unfinished_.push_back(&run);
    on_behalf_of(run, events_, [&] {
      auto alternatives =
          candidates_.at(one.kernel)->prepare(*one.problem, one.request.for_planner(), options_.declares, device_);
      if (!alternatives) return run.stop(Status::kUnsupported, alternatives.why().reason);
      run.alternatives = std::move(*alternatives);
      for (PreparedKernel& kernel : run.alternatives) {
        if (kernel.is_lenient && !options_.hazards_are_given) run_leniently(kernel, device_);
        if (options_.profile) mark_for_profiler(kernel, one.id);
      }
      run.workspaces.emplace(device_, run.kernel().workspaces);
      if (run.alternatives.size() == 1 || timing_gpu_ == nullptr) run.choose(0);
    });
  }

  void predict_and_finish(Bench& bench) {
    if (options_.explain)  // while the checker still has its inputs
      for (CaseRun* run : unfinished_) explain_case(bench, *run);
    bench.checker->use_timing_tables();
    bench.tensors.upload_tables(*bench.checker);
    for (CaseRun* run : unfinished_) {
      if (run->passing()) predict_case(bench, *run, candidates_.at(group_[run->index].kernel)->starts_slowly());
      finish(*run);
    }
  }

  void check_patterns(Bench& bench) {
    const std::vector<Pattern> patterns = patterns_for(bench.problem, options_.inputs);
    for (size_t i = 0; i < patterns.size() && !unfinished_.empty(); ++i) {
      bench.checker->use_pattern(patterns[i]);
      check(bench, i == 0);
    }
  }

  void check(Bench& bench, bool is_first) {
    if (is_first) settle_alternatives(bench);
    check_cases(bench, is_first, unfinished_, history_);
    finish_unless(&CaseRun::worth_running);
  }

  /// This comes before any check, so that what is timed is what was checked.
  void settle_alternatives(Bench& bench) {
    for (CaseRun* run : unfinished_) {
      if (run->alternatives.size() == 1) continue;
      bench.upload_inputs(gaps_for(run->kernel().declares));
      choose_fastest(bench, *timing_gpu_, *run);
    }
    finish_unless(&CaseRun::passing);
  }

  /// Results leave as early as they can, so that another case's fault cannot take them along.
  void finish_unless(bool (CaseRun::*stays)() const) {
    std::vector<CaseRun*> staying;
    for (CaseRun* run : unfinished_) {
      if ((run->*stays)())
        staying.push_back(run);
      else
        finish(*run);
    }
    unfinished_ = std::move(staying);
  }

  const CaseGroup& group_;
  const Candidates& candidates_;
  const RunOptions& options_;
  Device& device_;
  const GroupEvents& events_;
  CallHistory& history_;
  const Timer& timer_;
  Gpu* timing_gpu_;  ///< null if nothing is timed
  std::vector<CaseRun> runs_;
  std::vector<CaseRun*> unfinished_;
  std::optional<Bench> bench_;  ///< made only if some case can run
};

}  // namespace

bool run_group(const CaseGroup& group, const Candidates& candidates, const RunOptions& options, Device& device,
               const GroupEvents& events, CallHistory& history, const Timer& timer) {
  GroupRun run(group, candidates, options, device, events, history, timer);
  try {
    run.check_and_time();
  } catch (const StickyError& error) {
    run.abandon(*error.culprit);
    return false;
  }
  return true;
}

namespace {

/// A case reaches its worker without them.
CaseGroup with_tables(CaseGroup group, const RunOptions& options) {
  if (options.load_path.empty() || !group.front().problem.value().has_pair_rules()) return group;
  const Tables tables = read_tables(AttentionFile(options.load_path, options.layout));
  for (Case& one : group) one.problem.value().tables = tables;
  return group;
}

}  // namespace

GroupRunner attention_runner(std::shared_ptr<Device> device, const Candidates& candidates, const RunOptions& options) {
  return [device = std::move(device), candidates, options, history = CallHistory()](const CaseGroup& group,
                                                                                    const GroupEvents& events) mutable {
    return run_group(with_tables(group, options), candidates, options, *device, events, history,
                     options.screening ? screen_calls : time_calls);
  };
}

}  // namespace fmha
