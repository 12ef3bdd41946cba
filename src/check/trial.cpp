#include "check/trial.hpp"

#include <cmath>
#include <utility>

#include "check/diagnosis/diagnose.hpp"
#include "check/indices.hpp"
#include "check/mx_blocks.hpp"

namespace fmha {
namespace {

/// Under a tiny scale all weights are nearly 1 and round the same way, so even a right kernel has a gain. An
/// expression can make them so too.
bool weights_round_at_random(const Problem& problem) {
  constexpr double kMinLogitDeviation = 0.1;
  return problem.score_expr.empty() && std::abs(problem.softmax_scale()) * std::sqrt(problem.hd) >= kMinLogitDeviation;
}

/// With P in fp8, right answers on N(0,1) data have cosines down to 0.94.
std::optional<double> min_cosine(const Problem& problem, const TrialSettings& settings) {
  return problem.dtype == DType::kFp8 ? std::nullopt : std::optional(settings.min_cosine);
}

}  // namespace

double answer_bytes(const Problem& problem) {
  if (problem.is_backward())  // a value and a bound for each element, and the forward pass's answers before them
    return RepeatedRows::answer_bytes(problem) +
           2 * sizeof(float) *
               static_cast<double>(row_count(problem) * problem.hd +
                                   problem.batch * problem.sk * problem.kv_heads * (problem.hd + problem.hdv));
  if (problem.has_pair_rules())  // only a sample of the rows has answers
    return static_cast<double>(row_count(problem) * problem.hdv) * 2 * sizeof(float) *
           std::min(1.0, kPatternBudget / full_reference_cost(problem));
  return problem.has_topk() ? RepeatedHeads(problem, kPatternBudget, Random(0)).answer_bytes()
                            : RepeatedRows::answer_bytes(problem);
}

Trial::Trial(const Problem& problem, const Inputs& inputs, Criteria criteria, Bounds bounds, double budget,
             uint64_t seed)
    : problem_(problem),
      inputs_(&inputs),
      criteria_(std::move(criteria)),
      bounds_(bounds),
      budget_(budget),
      seed_(seed) {}

Trial Trial::of_pattern(Pattern pattern, const Problem& problem, const TrialSettings& settings, Inputs& inputs) {
  const bool classic = pattern == Pattern::kClassic;
  const bool gauss = pattern == Pattern::kGauss;
  Criteria criteria{.inputs = std::string(name_of(pattern)), .gain_test = gauss && weights_round_at_random(problem)};
  if (gauss || classic) criteria.min_cosine = min_cosine(problem, settings);
  const bool random_data = !classic && pattern != Pattern::kFlat;
  Trial trial(problem, inputs, std::move(criteria), random_data ? Bounds::kTight : Bounds::kHard, kPatternBudget,
              settings.seed);
  trial.pattern_ = pattern;

  const Random random = Random(settings.seed).fork(static_cast<uint64_t>(pattern));
  // Under pair rules no two rows have one answer, so a large problem gets a sample.
  if (classic || problem.has_pair_rules() || full_reference_cost(problem) <= kPatternBudget) {
    fill_pattern(pattern, problem, random, inputs);
  } else if (problem.has_topk()) {
    fill_pattern(pattern, problem, random, inputs);
    trial.repeated_heads_.emplace(problem, kPatternBudget, random).repeat(inputs);
  } else {
    trial.repeated_rows_.emplace(pattern, problem, random).fill(inputs);
  }
  return trial;
}

Trial Trial::for_timing(const Problem& problem, const TrialSettings& settings, Inputs& inputs) {
  const Random random = Random(settings.seed).fork('t');
  fill_pattern(Pattern::kGauss, problem, random, inputs);
  fill_full_indices(problem, random, inputs);
  quantise_mx(MxScaling::kTimed, random, inputs);
  return of_timed_call(problem, settings, inputs, false);
}

Trial Trial::of_timed_call(const Problem& problem, const TrialSettings& settings, const Inputs& inputs, bool is_quick) {
  Criteria criteria{.inputs = "timed", .gain_test = weights_round_at_random(problem)};
  // Among many small outputs, a right one could miss a cosine by chance.
  if (!is_quick) criteria.min_cosine = min_cosine(problem, settings);
  return {problem,      inputs, std::move(criteria), Bounds::kTight, is_quick ? kQuickBudget : kPatternBudget,
          settings.seed};
}

Trial Trial::of_file(const Problem& problem, const TrialSettings& settings, const Inputs& inputs, double budget) {
  Criteria criteria{.inputs = "file"};
  if (inputs.key_error > 0) criteria.min_cosine = settings.min_cosine;  // the bounds then say little
  return {problem, inputs, std::move(criteria), Bounds::kHard, budget, settings.seed};
}

bool Trial::poisons_unseen_keys() const {
  return pattern_ && pattern_ != Pattern::kGauss && pattern_ != Pattern::kClassic && has_unused_rows(problem_);
}

const Expectation& Trial::expectation(bool prescaled_q, bool lse_without_sink) {
  const ReferenceOptions options{bounds_, prescaled_q, lse_without_sink && problem_.sinks};
  const std::pair kind(options.prescaled_q, options.lse_without_sink);
  if (!expectations_.contains(kind))
    expectations_.emplace(kind, repeated_rows_    ? repeated_rows_->expect(options)
                                : repeated_heads_ ? repeated_heads_->expect(*inputs_, options)
                                                  : expect_within(budget_, problem_, *inputs_, options, seed_));
  return expectations_.at(kind);
}

Comparison Trial::judge(const Outputs& outputs, bool prescaled_q) {
  return compare(problem_, *inputs_, expectation(prescaled_q, outputs.lse_without_sink), outputs, criteria_);
}

void Trial::judge_into(Verdict& verdict, const Outputs& outputs, bool prescaled_q,
                       const std::map<std::string, int64_t>& tuning) {
  Comparison comparison = judge(outputs, prescaled_q);
  if (!comparison.passed)
    improve_diagnosis(verdict.diagnosis,
                      {problem_, *inputs_, expectation(prescaled_q, outputs.lse_without_sink), outputs, prescaled_q},
                      comparison, tuning);
  add_comparison(verdict, std::move(comparison));
}

}  // namespace fmha
