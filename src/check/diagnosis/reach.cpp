#include "check/diagnosis/reach.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "check/compare.hpp"
#include "check/trial.hpp"

namespace fmha {
namespace {

/// A third head or batch entry reaches no fault that two do not, and nor do thousands more tiles.
Problem cut_down(Problem problem) {
  constexpr int64_t kLongest = 1 << 17;
  constexpr int64_t kKeptRemainder = 1 << 10;
  for (int64_t* length : {&problem.sq, &problem.sk}) *length = std::min(*length, kLongest + *length % kKeptRemainder);
  const int64_t group = std::min<int64_t>(problem.group(), 2);
  problem.batch = std::min<int64_t>(problem.batch, 2);
  problem.kv_heads = std::min<int64_t>(problem.kv_heads, 2);
  problem.heads = problem.kv_heads * group;
  return problem;
}

/// The same problem with one column, on which it is quick to ask whether a fault has a variant at all.
bool reaches(const Problem& problem, const KnownFault& fault) {
  Problem thin = problem;
  thin.hdv = 1;
  thin.hd = std::min<int64_t>(problem.hd, 32);
  Inputs inputs(thin);
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) std::ranges::fill(tensor->bytes(), std::byte{0});
  bool reached = false;
  fault.model(RowModel(thin, inputs, {}, false), {}, [&](const std::string&, const Guess&) { reached = true; });
  return reached;
}

/// The error of the fault's plainest variant over its bound.
double ratio_on_row(const KnownFault& fault, const RowModel& model, const ExpectedRow& expected) {
  std::optional<double> worst;
  fault.model(model, {}, [&](const std::string&, const Guess& guess) {
    if (worst) return;
    worst = std::isnan(guess.lse) ? 0 : lse_error_ratio(guess.lse, expected);
    for (size_t d = 0; d < guess.o.size(); ++d)
      worst = std::max(*worst, error_ratio(guess.o[d] * expected.signs[d], expected.o[d], expected.o_bound[d]));
  });
  return worst.value_or(0);
}

/// Rows of the last head, from both ends and between, that have answers.
std::set<RowId> rows_to_try(const Problem& problem, const Expectation& expectation) {
  constexpr int64_t kSteps = 5;
  std::set<RowId> rows;
  for (int64_t step = 0; step <= kSteps; ++step) {
    const RowId row{problem.batch - 1, (problem.sq - 1) * step / kSteps, problem.heads - 1};
    if (expectation.covers(index_of(row, problem))) rows.insert(row);
  }
  return rows;
}

void plant_in(const Problem& original, const std::vector<Pattern>& patterns, uint64_t seed,
              std::vector<FaultReach*> open) {
  const Problem problem = cut_down(original);
  std::erase_if(open, [&](const FaultReach* reach) { return !reaches(problem, *reach->fault); });
  if (open.empty()) return;
  Inputs inputs(problem);
  for (size_t i = 0; i < patterns.size() && !open.empty(); ++i) {
    Trial trial = Trial::of_pattern(patterns[i], problem, {.seed = seed}, inputs);
    const Expectation& expectation = trial.expectation(false);
    for (const RowId& row : rows_to_try(problem, expectation)) {
      const RowModel model(problem, inputs, row, false);
      for (FaultReach* reach : open) {
        const double ratio = ratio_on_row(*reach->fault, model, expectation.row(index_of(row, problem)));
        if (ratio >= reach->ratio)
          *reach = {reach->fault, ratio > 1 ? Detection::kCaught : Detection::kMissed, id_of(original), trial.name(),
                    ratio};
      }
    }
    std::erase_if(open, [](const FaultReach* reach) { return reach->detection == Detection::kCaught; });
  }
}

}  // namespace

std::vector<FaultReach> plant_known_faults(std::vector<Problem> problems, const std::vector<Pattern>& patterns,
                                           uint64_t seed) {
  std::vector<FaultReach> reaches;
  for (const KnownFault& fault : known_faults()) reaches.push_back({.fault = &fault});
  std::ranges::stable_sort(problems, {}, full_reference_cost);
  for (const Problem& problem : problems) {
    std::vector<FaultReach*> open;
    for (FaultReach& reach : reaches)
      if (reach.detection != Detection::kCaught) open.push_back(&reach);
    plant_in(problem, patterns, seed, open);
  }
  return reaches;
}

}  // namespace fmha
