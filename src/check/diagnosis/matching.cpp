#include "check/diagnosis/matching.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <span>
#include <tuple>
#include <utility>

#include "check/matrix.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

constexpr double kUnexplained = kUnexplainedShare * kUnexplainedShare;  // all distances here are squared
constexpr double kClearlyBetter = 0.8;

struct Distance {
  double o = 0;
  double lse = 0;

  void operator+=(const Distance& more) {
    o += more.o;
    lse += more.lse;
  }
};

double lse_distance(double got, double guessed) {
  if (std::isinf(got) && std::isinf(guessed)) return 0;
  return (got - guessed) * (got - guessed);
}

/// How far one variant of a fault is from one row.
struct Trace {
  LikelyCause explanation;
  Distance residual;
};

/// Every variant of every fault, in the same order for each row of a head.
std::vector<Trace> trace_faults(const Evidence& evidence, const RowEvidence& row, const KernelTraits& kernel) {
  const RowModel model(evidence.problem, evidence.inputs, row.id, evidence.prescaled_q,
                       evidence.outputs.lse_without_sink);
  // A guess that makes no claim about the LSE is not held to it, and cannot explain an error there.
  const double unclaimed_lse = row.o_is_wrong() ? row.got_lse : row.expected_lse;
  std::vector<std::vector<Trace>> by_fault(known_faults().size());
  parallel_for(std::ssize(by_fault), [&](int64_t i) {
    const KnownFault& fault = known_faults()[i];
    fault.model(model, kernel, [&](std::string words, const Guess& guess) {
      const double lse =
          evidence.outputs.lse ? lse_distance(row.got_lse, std::isnan(guess.lse) ? unclaimed_lse : guess.lse) : 0;
      by_fault[i].push_back({{std::string(fault.cause), std::move(words)}, {squared_distance(row.got, guess.o), lse}});
    });
  });
  std::vector<Trace> traces;
  for (std::vector<Trace>& variants : by_fault) std::ranges::move(variants, std::back_inserter(traces));
  return traces;
}

/// The factor on the logits that comes nearest to the row: a coarse search, then ever finer ones around the best.
double fit_scale_factor(const Evidence& evidence, const RowEvidence& row) {
  const RowModel model(evidence.problem, evidence.inputs, row.id, evidence.prescaled_q,
                       evidence.outputs.lse_without_sink);
  const bool by_o = row.o_is_wrong();
  const auto distance_at = [&](double log2_factor) {
    const Guess guess = model.attend([&, factor = std::exp2(log2_factor)](int64_t key) {
      return capped(evidence.problem, model.product(key) * factor);
    });
    return by_o ? squared_distance(row.got, guess.o) : lse_distance(row.got_lse, guess.lse);
  };
  std::pair best{distance_at(0), 0.0};
  const auto consider = [&](double at) { best = std::min(best, {distance_at(at), at}); };
  for (int doublings = -5; doublings <= 5; ++doublings) consider(doublings);
  for (int halvings = 1; halvings <= 11; ++halvings) {
    const double centre = best.second;
    consider(centre - std::exp2(-halvings));
    consider(centre + std::exp2(-halvings));
  }
  return std::exp2(best.second);
}

/// Judges the variants on the first `rows.size()` rows' traces.
Matches best_of(const std::vector<std::vector<Trace>>& traces, std::span<const RowEvidence> rows) {
  Distance error;
  Distance noise;
  for (const RowEvidence& row : rows) {
    error += {squared_distance(row.got, row.expected), lse_distance(row.got_lse, row.expected_lse)};
    noise += {dot(row.bound, row.bound.data()) / 4, row.lse_bound * row.lse_bound};
  }
  const bool o_is_wrong = rows.front().o_is_wrong();
  Matches matches;
  double best_whole = kUnexplained * (o_is_wrong ? error.o : error.lse);
  double best_o = o_is_wrong ? best_whole : 0;
  for (size_t variant = 0; variant < traces.front().size(); ++variant) {
    const LikelyCause& explanation = traces.front()[variant].explanation;
    Distance residual;
    for (size_t r = 0; r < rows.size(); ++r) residual += traces[r][variant].residual;
    const double left = o_is_wrong ? residual.o : residual.lse;
    const bool rest_fits =
        o_is_wrong ? residual.lse <= std::max(noise.lse, kUnexplained * error.lse) : residual.o <= noise.o;
    if (left < best_whole && rest_fits)
      std::tie(matches.whole, best_whole) = std::pair(explanation, left * kClearlyBetter);
    if (left < best_o) std::tie(matches.o_only, best_o) = std::pair(explanation, left * kClearlyBetter);
  }
  return matches;
}

}  // namespace

Matches match_known_faults(const Evidence& evidence, const std::vector<RowEvidence>& rows, KernelTraits kernel) {
  kernel.scale_factor = fit_scale_factor(evidence, rows.front());
  std::vector<std::vector<Trace>> traces(rows.size());
  for (size_t r = 0; r < rows.size(); ++r) traces[r] = trace_faults(evidence, rows[r], kernel);
  const Matches all = best_of(traces, rows);
  // Rows may differ in the tile that was struck, so one row alone is worth a try.
  return all.whole || all.o_only ? all : best_of(traces, std::span(rows).first(1));
}

}  // namespace fmha
