#include "check/diagnosis/feature_faults.hpp"

#include <fmt/core.h>

#include <cmath>
#include <numbers>
#include <utility>

namespace fmha::faults {
namespace {

bool window_hides_keys(const RowModel& row) {
  const Sequence sequence = row.whole_sequence();
  return row.whole_problem().window && sequence.first_visible_key(sequence.sq - 1) > 0;
}

/// Gives the row under another mask, unless that is the same for all of the sequence.
void attend_under(const RowModel& row, const Sequence& other, std::string words, const GuessSink& sink) {
  if (other.visible_pairs() == row.whole_sequence().visible_pairs() &&
      other.keys_of(0) == row.whole_sequence().keys_of(0))
    return;
  sink(std::move(words), row.attend_stored(keys_in({}, other.keys_of(row.row().token))));
}

Sequence with_band(const RowModel& row, std::optional<int64_t> left, std::optional<int64_t> right) {
  Problem other = row.problem();
  other.window_left = left;
  other.window_right = right;
  return other.sequence(0);
}

void band_off_by_one(const RowModel& row, const GuessSink& sink) {
  const std::optional<int64_t> left = row.problem().window_left, right = row.problem().window_right;
  for (const int64_t more : {1, -1}) {
    const auto moved = [&](std::optional<int64_t> side) {
      return side ? std::optional(std::max<int64_t>(*side + more, 0)) : side;
    };
    const std::string words = fmt::format("a window that is one key too {}", more > 0 ? "wide" : "narrow");
    if (left) attend_under(row, with_band(row, moved(left), right), words + " on the left", sink);
    if (right) attend_under(row, with_band(row, left, moved(right)), words + " on the right", sink);
    if (left && right) attend_under(row, with_band(row, moved(left), moved(right)), words + " on each side", sink);
  }
}

void band_ignored(const RowModel& row, const GuessSink& sink) {
  const std::optional<int64_t> left = row.problem().window_left, right = row.problem().window_right;
  if (!left && !right) return;
  attend_under(row, with_band(row, {}, {}), "no window on either side", sink);
  attend_under(row, with_band(row, left, {}), "no window on the right", sink);
  attend_under(row, with_band(row, {}, right), "no window on the left", sink);
  attend_under(row, with_band(row, left, 0), "a causal window: each row sees nothing to its right", sink);
}

Guess attend_from(const RowModel& row, int64_t first) {
  return row.attend_stored(
      keys_in(row.inputs().indices_of(row.row()), {first, row.whole_sequence().visible_keys(row.row().token)}));
}

/// With these in place of the inputs' scales.
Guess attend_with(const RowModel& row, const Scales& scales) {
  const Scales& right = row.inputs().scales;
  const double factor = scales.of_logits() / right.of_logits();
  Guess guess = row.attend([&](int64_t key) { return capped(row.problem(), row.product(key) * factor); });
  for (double& value : guess.o) value *= scales.v / right.v;
  return guess;
}

float nearest_power_of_two(float value) { return std::exp2(std::round(std::log2(value))); }

}  // namespace

void window_off_by_one(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  band_off_by_one(row, sink);
  if (!window_hides_keys(row)) return;
  const Sequence sequence = row.whole_sequence();
  sink("a window that is one key too wide", attend_from(row, sequence.first_visible_key(row.row().token - 1)));
  sink("a window that is one key too narrow", attend_from(row, sequence.first_visible_key(row.row().token + 1)));
}

void window_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  band_ignored(row, sink);
  if (!window_hides_keys(row)) return;
  sink("no window: each row sees all the keys before it", attend_from(row, 0));
  for (const int64_t tile_keys : kernel.tile_keys)
    sink(fmt::format("no mask inside the window's first tile of {} keys", tile_keys),
         attend_from(row, row.whole_sequence().first_visible_key(row.row().token) / tile_keys * tile_keys));
}

void chunk_wrong(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  if (!has_chunks(row.problem())) return;
  const Sequence right = row.whole_sequence();
  Sequence other = right;
  other.chunk = 0;
  attend_under(row, other, "no chunks: each row sees past the edges of its own", sink);
  if (row.problem().mask == Mask::kNone) return;
  other.window = std::min(right.window.value_or(right.chunk), right.chunk);
  attend_under(row, other, fmt::format("a sliding window of {} keys in place of chunks", right.chunk), sink);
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
  Partial other_way = right;
  other_way.lse_without_sink = !right.lse_without_sink;
  sink(right.lse_without_sink ? "a sink that is in the LSE, though the kernel declares lse-without-sink"
                              : "a sink that is in O and not in the LSE: if that is meant, declare lse-without-sink",
       other_way.finish());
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

void fp8_scale_wrong(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  if (!row.problem().has_scales()) return;
  const auto [q, k, v] = row.inputs().scales;
  sink("K's scale left out", attend_with(row, {q, 1, v}));
  sink("V's scale left out", attend_with(row, {q, k, 1}));
  sink("Q's scale left out", attend_with(row, {1, k, v}));
  sink("the scales of Q and K left out", attend_with(row, {1, 1, v}));
  sink("all scales left out", attend_with(row, {}));
  sink("K's scale used for V", attend_with(row, {q, k, k}));
  sink("V's scale rounded to a power of two", attend_with(row, {q, k, nearest_power_of_two(v)}));
  sink("all scales rounded to powers of two",
       attend_with(row, {nearest_power_of_two(q), nearest_power_of_two(k), nearest_power_of_two(v)}));
}

void shared_columns_wrong(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (!shares_some_columns(problem)) return;
  const Inputs& inputs = row.inputs();
  sink(fmt::format("V taken from the last {} columns of K, in place of the first", problem.hdv),
       row.attend({}, [&](int64_t key, double* to) {
         const int64_t index = inputs.k.row_index(row.row().batch, row.stored_key(key), row.source().kv_head);
         for (int64_t d = 0; d < problem.hdv; ++d)
           to[d] = inputs.scales.v * inputs.k.at(index, problem.hd - problem.hdv + d);
       }));
}

}  // namespace fmha::faults
