#include "check/diagnosis/rule_faults.hpp"

#include <fmt/core.h>

#include <cmath>
#include <functional>
#include <limits>
#include <numbers>

#include "problem/pair_rules.hpp"

namespace fmha::faults {
namespace {

/// The three steps of the rules. The right one stands in for any that is left out.
struct RuleSteps {
  std::function<bool(const Pair&)> shows;
  std::function<double(const Pair&, double logit)> rescored;
  std::function<double(const Pair&)> bias;
};

Guess attend_by(const RowModel& row, const RuleSteps& steps) {
  const PairRules& rules = *row.inputs().rules;
  const auto rule = [&](int64_t key, double logit) {
    const Pair pair{row.row().batch, row.row().head, row.row().token, key};
    if (!(steps.shows ? steps.shows(pair) : rules.shows(pair))) return -std::numeric_limits<double>::infinity();
    return (steps.rescored ? steps.rescored(pair, logit) : rules.rescored(pair, logit)) +
           (steps.bias ? steps.bias(pair) : rules.alibi_bias(pair));
  };
  return row.under(rule).attend();
}

constexpr const char* kIndexForPosition = "the query's index taken for its position";

/// The pair whose position is this one's index.
Pair with_index_for_position(const RowModel& row, Pair pair) {
  pair.query -= row.whole_sequence().first_position;
  return pair;
}

}  // namespace

void pair_mask_misapplied(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  const Problem& problem = row.whole_problem();
  if (!problem.has_pair_mask()) return;
  const PairRules& rules = *row.inputs().rules;
  const auto with = [&](std::string_view how, const std::function<bool(const Pair&)>& shows) {
    sink(fmt::format("a mask by expression or tensor {}", how), attend_by(row, {.shows = shows}));
  };
  with("that is ignored", [](const Pair&) { return true; });
  with("that is inverted: true means visible", [&](const Pair& pair) { return !rules.shows(pair); });
  for (const int64_t size : kernel.tile_keys) {
    std::vector<Cover> tiles;
    for (int64_t key = 0; key < row.problem().sk; key += size)
      tiles.push_back(rules.cover({row.row().batch,
                                   {row.row().head, row.row().head + 1},
                                   {row.row().token, row.row().token + 1},
                                   {key, key + size}}));
    with(fmt::format("that only skips whole tiles of {} keys", size),
         [&](const Pair& pair) { return tiles[pair.key / size] != Cover::kNone; });
  }
  if (rules.mask_heads() > 1)
    with("in which all heads take head 0's",
         [&](const Pair& pair) { return rules.shows({pair.batch, 0, pair.query, pair.key}); });
  if (rules.mask_batches() > 1 && !problem.is_ragged())
    with("in which all sequences take the first one's",
         [&](const Pair& pair) { return rules.shows({0, pair.head, pair.query, pair.key}); });
  if (!problem.mask_tensor && row.whole_sequence().first_position != 0)
    with(fmt::format("with {}", kIndexForPosition),
         [&](const Pair& pair) { return rules.shows(with_index_for_position(row, pair)); });
}

void score_misapplied(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  if (!has_score_expr(row.problem())) return;
  const PairRules& rules = *row.inputs().rules;
  const auto with = [&](std::string_view how, const std::function<double(const Pair&, double)>& rescored) {
    sink(fmt::format("an expression for the logits {}", how), attend_by(row, {.rescored = rescored}));
  };
  const auto at_scale = [&](double factor) {
    return [&rules, factor](const Pair& pair, double logit) { return rules.rescored(pair, logit * factor) / factor; };
  };
  with("that is ignored", [](const Pair&, double logit) { return logit; });
  with("that is applied before the scale", at_scale(1 / row.problem().softmax_scale()));
  with("that is applied to logits in base 2", at_scale(std::numbers::log2e));
  if (row.whole_sequence().first_position != 0)
    with(fmt::format("with {}", kIndexForPosition),
         [&](const Pair& pair, double logit) { return rules.rescored(with_index_for_position(row, pair), logit); });
}

void alibi_wrong(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (!problem.alibi) return;
  const PairRules& rules = *row.inputs().rules;
  const auto times = [&](std::string words, double factor) {
    sink(std::move(words), attend_by(row, {.bias = [&](const Pair& pair) { return factor * rules.alibi_bias(pair); }}));
  };
  times("no ALiBi", 0);
  times("ALiBi with the wrong sign", -1);
  times("ALiBi added before the scale", problem.softmax_scale());
  times("ALiBi used with exp2 and without log2(e)", std::numbers::ln2);
  const int64_t own = row.row().head;
  for (const int64_t head : {int64_t{0}, row.source().kv_head, own - 1})
    if (head != own)
      times(fmt::format("ALiBi with the slope of head {}", head),
            alibi_slope(head, problem.heads) / alibi_slope(own, problem.heads));
  if (row.whole_sequence().first_position != 0)
    sink(fmt::format("ALiBi with {}", kIndexForPosition),
         attend_by(row,
                   {.bias = [&](const Pair& pair) { return rules.alibi_bias(with_index_for_position(row, pair)); }}));
}

}  // namespace fmha::faults
