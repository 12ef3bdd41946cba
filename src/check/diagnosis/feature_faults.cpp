#include "check/diagnosis/feature_faults.hpp"

#include <fmt/core.h>

#include <numbers>

namespace fmha::faults {
namespace {

bool window_hides_keys(const Problem& problem) { return problem.first_visible_key(problem.sq - 1) > 0; }

Guess attend_from(const RowModel& row, int64_t first) {
  return row.sum_ignoring_window(first, row.visible_keys()).finish();
}

}  // namespace

void window_off_by_one(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (!window_hides_keys(problem)) return;
  const int64_t before_window = row.row().token - *problem.window;
  sink("a window that is one key too wide", attend_from(row, problem.visible_keys(before_window - 1)));
  sink("a window that is one key too narrow", attend_from(row, problem.visible_keys(before_window + 1)));
}

void window_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  if (!window_hides_keys(row.problem())) return;
  sink("no window: each row sees all the keys before it", attend_from(row, 0));
  for (const int64_t tile_keys : kernel.tile_keys)
    sink(fmt::format("no mask inside the window's first tile of {} keys", tile_keys),
         attend_from(row, row.first_visible_key() / tile_keys * tile_keys));
}

void softcap_ignored(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (!problem.softcap) return;
  const auto capped_at_scale = [&](double factor) {
    return row.attend([&](int64_t key) { return capped(problem, row.product(key) * factor) / factor; });
  };
  sink("no softcap", row.attend([&](int64_t key) { return row.product(key); }));
  sink("the softcap applied before the scale", capped_at_scale(1 / problem.softmax_scale()));
  sink("the softcap applied to logits in base 2", capped_at_scale(std::numbers::log2e));
}

void sink_wrong(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (!problem.sinks) return;
  const Partial right = row.sum(0, row.visible_keys());
  const auto with = [&](std::optional<double> logit) {
    Partial changed = right;
    changed.sink = logit;
    return changed.finish();
  };
  sink("no sink", with(std::nullopt));
  sink("a sink that is in O and not in the LSE", {right.finish().o, with(std::nullopt).lse});
  sink("a sink used with exp2 and without log2(e)", with(*right.sink * std::numbers::ln2));
  sink("a sink multiplied by the softmax scale", with(*right.sink * problem.softmax_scale()));
  for (const int64_t head : {int64_t{0}, row.source().kv_head, row.row().head % problem.group()})
    if (head != row.row().head) sink(fmt::format("the sink of head {}", head), with(row.inputs().sink_of(head)));
}

void length_ignored(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (problem.sk == row.padded_keys()) return;
  const std::vector<double> products = row.products_of(row.source(), 0, problem.hd);
  const KeyRange keys = problem.sequence_of(problem.sq, row.padded_keys()).keys_of(row.row().token);
  const Partial padded = row.sum_ignoring_window(
      keys.begin, keys.end, [&](int64_t key) { return capped(problem, products[key]); },
      [&](int64_t key, double* to) { row.read_stored_value(row.source(), key, to); });
  sink(fmt::format("the longest sequence's {} keys, in place of this one's {}", row.padded_keys(), problem.sk),
       padded.finish());
}

}  // namespace fmha::faults
