#include "run/job.hpp"

#include <utility>

#include "check/tensor_file.hpp"
#include "run/job/checking.hpp"
#include "run/job/timing.hpp"
#include "run/job/tools.hpp"

namespace fmha {
namespace {

/// Takes a job's entrants from their candidates to their results.
class Contest {
 public:
  Contest(const Job& job, const RunOptions& options, Device& device, const JobEvents& events, const JobTools& tools)
      : job_(job),
        options_(options),
        device_(device),
        events_(events),
        tools_(tools),
        timing_gpu_(options.timing ? dynamic_cast<Gpu*>(&device) : nullptr),
        contestants_(job.entrants.size()) {}

  void run() {
    for (size_t i = 0; i < contestants_.size(); ++i) enter(i);
    finish_unless(&Contestant::passing);
    if (unfinished_.empty()) return;

    Bench bench(job_.problem, options_, device_, events_, tools_);
    if (!options_.load_path.empty())
      check_file(bench);
    else if (!options_.screening || timing_gpu_ == nullptr)
      check_patterns(bench);
    finish_unless(&Contestant::passing);
    if (timing_gpu_ != nullptr) time_contestants(bench, *timing_gpu_, unfinished_);
    for (Contestant* contestant : unfinished_) finish(*contestant);
  }

  void finish(Contestant& contestant) {
    contestant.workspaces.reset();
    events_.finished(contestant.index, std::move(contestant.result));
  }

 private:
  void enter(size_t index) {
    const Entrant& entrant = job_.entrants[index];
    Contestant& contestant = contestants_[index];
    contestant.index = index;
    contestant.result = {.id = entrant.result_id,
                         .problem = job_.problem,
                         .kernel = entrant.kernel,
                         .tuning = entrant.tuning,
                         .device = device_.spec().id,
                         .status = Status::kPass,
                         .work = work_of(job_.problem)};
    unfinished_.push_back(&contestant);
    on_behalf_of(contestant, events_, [&] {
      auto alternatives = tools_.make(entrant, job_.problem, device_);
      if (!alternatives) return contestant.stop(Status::kUnsupported, alternatives.why().reason);
      contestant.alternatives = std::move(*alternatives);
      contestant.workspaces.emplace(device_, contestant.candidate().workspaces);
      if (contestant.alternatives.size() == 1 || timing_gpu_ == nullptr) contestant.choose(0);
    });
  }

  void check_patterns(Bench& bench) {
    const std::vector<Pattern> patterns = patterns_named(options_.inputs);
    for (size_t i = 0; i < patterns.size() && !unfinished_.empty(); ++i)
      check(bench, Trial::of_pattern(patterns[i], job_.problem, bench.trial_settings(), bench.inputs), i == 0);
  }

  void check_file(Bench& bench) {
    read_inputs(SafetensorsFile(options_.load_path), job_.problem, bench.inputs);
    check(bench, Trial::of_file(job_.problem, bench.trial_settings(), bench.inputs), true);
  }

  void check(Bench& bench, Trial trial, bool is_first) {
    if (is_first) settle_alternatives(bench);
    run_trial(bench, trial, is_first, unfinished_);
    finish_unless(&Contestant::worth_running);
  }

  /// This comes before any check, so that what is timed is what was checked.
  void settle_alternatives(Bench& bench) {
    for (Contestant* contestant : unfinished_) {
      if (contestant->alternatives.size() == 1) continue;
      bench.tensors.upload(bench.inputs, gaps_for(contestant->candidate().declares));
      choose_fastest(bench, *timing_gpu_, *contestant);
    }
    finish_unless(&Contestant::passing);
  }

  /// Results leave as early as they can, so that another entrant's fault cannot take them along.
  void finish_unless(bool (Contestant::*stays)() const) {
    std::vector<Contestant*> staying;
    for (Contestant* contestant : unfinished_) {
      if ((contestant->*stays)())
        staying.push_back(contestant);
      else
        finish(*contestant);
    }
    unfinished_ = std::move(staying);
  }

  const Job& job_;
  const RunOptions& options_;
  Device& device_;
  const JobEvents& events_;
  const JobTools& tools_;
  Gpu* timing_gpu_;  ///< null if nothing is timed
  std::vector<Contestant> contestants_;
  std::vector<Contestant*> unfinished_;
};

}  // namespace

bool run_job(const Job& job, const RunOptions& options, Device& device, const JobEvents& events,
             const JobTools& tools) {
  Contest contest(job, options, device, events, tools);
  try {
    contest.run();
  } catch (const DeviceSpoiled& spoiled) {
    contest.finish(*spoiled.culprit);
    return false;
  }
  return true;
}

bool run_job(const Job& job, const RunOptions& options, Device& device, const JobEvents& events) {
  return run_job(job, options, device, events, JobTools{});
}

}  // namespace fmha
