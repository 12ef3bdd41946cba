#include "check/diagnosis/reach.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "check/compare.hpp"
#include "check/trial.hpp"

namespace fmha {
namespace {

/// A third head or batch entry reaches no fault that two do not, and nor do thousands more tiles.
Problem cut_down(Problem problem) {
  constexpr int64_t kLongest = 1 << 17;
  constexpr int64_t kKeptRemainder = 1 << 10;
  if (problem.has_pair_rules()) return problem;  // its sizes are a part of its rules
  if (!problem.is_ragged()) {
    problem.batch = std::min<int64_t>(problem.batch, 2);
    for (int64_t* length : {&problem.sq, &problem.sk}) *length = std::min(*length, kLongest + *length % kKeptRemainder);
  }
  const int64_t group = std::min<int64_t>(problem.group(), 2);
  problem.kv_heads = std::min<int64_t>(problem.kv_heads, 2);
  problem.heads = problem.kv_heads * group;
  return problem;
}

/// The last entry of an even batch. Of a ragged one, the shortest and the longest that have queries and keys.
std::set<int64_t> entries_to_try(const Problem& problem) {
  if (!problem.is_ragged()) return {problem.batch - 1};
  std::map<int64_t, int64_t> by_length;
  for (int64_t b = 0; b < problem.batch; ++b)
    if (problem.q_lens[b] > 0 && problem.kv_lens[b] > 0) by_length[problem.kv_lens[b]] = b;
  if (by_length.empty()) return {};
  return {by_length.begin()->second, by_length.rbegin()->second};
}

/// The same problem with one column, on which it is quick to ask whether a fault has a variant at all.
bool reaches(const Problem& problem, const KnownFault& fault) {
  Problem thin = problem;
  thin.hdv = problem.nvfp4_cache ? kNvfp4BlockColumns : 1;
  thin.hd = std::min<int64_t>(problem.hd, 32);
  Inputs inputs(thin);
  for (Tensor* tensor : {&inputs.q, &inputs.k, &inputs.v}) std::ranges::fill(tensor->bytes(), std::byte{0});
  for (Tensor& tokens : inputs.packed) std::ranges::fill(tokens.bytes(), std::byte{0});
  for (MxTensor& tensor : inputs.mx) std::ranges::fill(tensor.scales.bytes(), std::byte{0});
  if (inputs.sinks) std::ranges::fill(inputs.sinks->bytes(), std::byte{0});
  bool reached = false;
  for (const int64_t batch : entries_to_try(problem))
    fault.model(RowModel(thin, inputs, {.batch = batch}, false), {},
                [&](const std::string&, const Guess&) { reached = true; });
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
  for (const int64_t batch : entries_to_try(problem))
    for (int64_t step = 0; step <= kSteps; ++step) {
      const RowId row{batch, (problem.sequence(batch).sq - 1) * step / kSteps, problem.heads - 1};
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
  for (const KnownFault& fault : known_faults())
    if (fault.concerns == nullptr || std::ranges::any_of(problems, fault.concerns))
      reaches.push_back({.fault = &fault});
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
