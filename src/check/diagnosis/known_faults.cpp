#include "check/diagnosis/known_faults.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <set>
#include <utility>

#include "check/diagnosis/cache_faults.hpp"
#include "check/diagnosis/feature_faults.hpp"
#include "check/diagnosis/gather_faults.hpp"
#include "check/diagnosis/rule_faults.hpp"
#include "check/diagnosis/tile_faults.hpp"
#include "core/math.hpp"

namespace fmha {
namespace {

Guess attend_up_to(const RowModel& row, int64_t end) {
  return row.sum(0, std::clamp<int64_t>(end, 0, row.problem().sk)).finish();
}

void scores_stored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  const Problem& problem = row.problem();
  for (const int64_t first : {int64_t{0}, (problem.sk - 1) / kernel.tile_keys.front() * kernel.tile_keys.front()}) {
    for (const double factor : {1 / problem.softmax_scale(), 1.0, std::numbers::log2e}) {
      Guess guess{std::vector<double>(problem.hdv), kNoClaim};
      for (int64_t d = 0; d < problem.hdv; ++d) guess.o[d] = row.product(first + d) * factor;
      sink(fmt::format("Q K^T itself, from key {} on: the scores are stored in place of O", first), guess);
    }
  }
}

void mean_of_v(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  if (row.seen_keys() > 1)
    sink("the mean of V: all scores are equal, as if Q or K were zero", row.attend([](int64_t) { return 0.0; }));
}

std::string_view name_of_scale_error(double factor, double scale) {
  const auto near = [&](double value) { return std::abs(factor / value - 1) < 0.01; };
  if (near(std::numbers::ln2)) return ": exp2 is used without log2(e)";
  if (near(std::numbers::log2e)) return ": log2(e) is applied once too often";
  if (near(scale)) return ": the scale is applied twice, or is 1/hd";
  if (near(1 / scale)) return ": the scale is never applied";
  return "";
}

void wrong_scale(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  const double factor = kernel.scale_factor;
  sink(fmt::format("a softmax scale {:.4g} times the right one{}", factor,
                   name_of_scale_error(factor, row.problem().softmax_scale())),
       row.attend([&](int64_t key) { return capped(row.problem(), row.product(key) * factor); }));
}

/// In the accumulator of mma and wgmma, four threads share a row: each holds two of every eight columns.
void sum_not_reduced(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  constexpr int64_t kThreads = 4;
  const auto thread_of = [](int64_t column) { return column / 2 % kThreads; };
  if (row.seen_keys() < 2 * kThreads) return;
  const Partial right = row.sum(0, row.visible_keys());
  std::array<double, kThreads> sums{};
  for (int64_t key = row.first_visible_key(); key < row.visible_keys(); ++key)
    if (!row.is_gap(key)) sums[thread_of(key)] += std::exp(row.logit(key) - right.maximum);
  Guess guess{right.values, kNoClaim};
  for (int64_t d = 0; d < row.problem().hdv; ++d)
    guess.o[d] = sums[thread_of(d)] == 0 ? 0 : guess.o[d] / sums[thread_of(d)];
  sink("a row's sum that is not added up across the four threads that share the row", guess);
}

void head_dim_cut(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  constexpr int64_t kStep = 16;
  const int64_t hd = row.problem().hd;
  if (hd <= kStep) return;
  const int64_t last_step = (hd - 1) / kStep * kStep;
  const std::set<std::pair<int64_t, int64_t>> ranges = {{0, kStep},     {0, hd / 2}, {0, std::min<int64_t>(64, hd / 2)},
                                                        {0, last_step}, {kStep, hd}, {last_step, hd}};
  for (const auto& [first, end] : ranges) {
    const std::vector<double> products = row.products_of(row.source(), first, end);
    sink(fmt::format("Q K^T summed over only columns {}-{} of {}", first, end - 1, hd),
         row.attend([&](int64_t key) { return capped(row.problem(), products[key]); }));
  }
}

void tail_unmasked(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  const int64_t sk = row.problem().sk;
  if (row.problem().mask != Mask::kNone && row.problem().diagonal() + row.problem().sq <= sk) return;
  std::vector<int64_t> ends;
  for (const int64_t tile_keys : kernel.tile_keys) ends.push_back(round_up(sk, tile_keys));
  if (ends.front() > sk) ends.insert(ends.end(), {round_up(sk, 16), sk + 1});
  for (const int64_t end : ends) {
    const int64_t reach =
        row.problem().is_masked() ? std::min(end, row.row().token + row.problem().diagonal() + 1) : end;
    if (end > sk)
      sink(fmt::format("an unmasked tail: {} past sk = {} count as zeros",
                       end - sk == 1 ? "one key's K and V" : fmt::format("{} keys", end - sk), sk),
           row.sum(0, reach).finish());
  }
}

void mask_off_by_one(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (problem.mask == Mask::kNone || problem.diagonal() + 1 >= problem.sk) return;
  const int64_t end = row.row().token + problem.diagonal() + 1;
  sink("a mask off by one: each row sees one key too many", attend_up_to(row, end + 1));
  sink("a mask off by one: each row sees one key too few", attend_up_to(row, end - 1));
}

void last_key_dropped(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const int64_t last = row.seen_keys() - 1;
  sink(fmt::format("the last key, {}, being dropped", last), attend_up_to(row, std::min(row.visible_keys(), last)));
}

void mask_misaligned(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Problem& problem = row.problem();
  if (problem.mask == Mask::kNone || problem.sq == problem.sk) return;
  Problem other = problem;
  other.mask = problem.mask == Mask::kCausal ? Mask::kCausalTopLeft : Mask::kCausal;
  sink(fmt::format("a mask aligned the other way, as '{}' is", name_of(other.mask)),
       attend_up_to(row, other.visible_keys(row.row().token)));
}

void mask_ignored(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  if (row.problem().mask == Mask::kNone || row.problem().diagonal() + 1 >= row.problem().sk) return;
  sink("no mask: each row sees every key", attend_up_to(row, row.problem().sk));
  for (const int64_t tile_keys : kernel.tile_keys)
    sink(fmt::format("no mask inside a row's last tile of {} keys", tile_keys),
         attend_up_to(row, round_up(row.visible_keys(), tile_keys)));
}

void mask_unwanted(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  Problem other = row.problem();
  if (other.mask != Mask::kNone || other.sq < 2 || other.sk < 2) return;
  for (const Mask mask : {Mask::kCausal, Mask::kCausalTopLeft}) {
    other.mask = mask;
    sink(fmt::format("the mask '{}', where none was asked for", name_of(mask)),
         attend_up_to(row, other.visible_keys(row.row().token)));
  }
}

void v_transposed(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const int64_t sk = row.problem().sk;
  const int64_t hdv = row.problem().hdv;
  const auto misread = [&](std::string how, const auto& element) {
    sink("V transposed: " + how, row.attend({}, [&](int64_t key, double* to) {
      for (int64_t d = 0; d < hdv; ++d) to[d] = element(key, d);
    }));
  };
  if (sk < 2) return;
  misread("[sk][hdv] is read as [hdv][sk]",
          [&](int64_t key, int64_t d) { return row.value((d * sk + key) / hdv, (d * sk + key) % hdv); });
  misread("[hdv][sk] is read as [sk][hdv]",
          [&](int64_t key, int64_t d) { return row.value((key * hdv + d) % sk, (key * hdv + d) / sk); });
  for (const int64_t side : {8, 16, 64, 128})
    misread(fmt::format("within each block of {0} by {0}", side), [&](int64_t key, int64_t d) {
      const int64_t swapped = (key ^ d) & (side - 1);
      return row.value(key ^ swapped, d ^ swapped);
    });
}

void keys_permuted(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  for (int64_t bit = 1; bit <= 64 && bit < row.seen_keys(); bit *= 2)
    sink(fmt::format("P and V out of step: the weight of key j meets the value of key j xor {}", bit),
         row.attend({}, [&](int64_t key, double* to) { row.read_value(row.source(), key ^ bit, to); }));
}

void misaddressed(const RowModel& row, const RowModel::Source& other, const std::string& where, const GuessSink& sink) {
  const std::vector<double> products = row.products_of(other, 0, row.problem().hd);
  const auto other_logit = [&](int64_t key) { return capped(row.problem(), products[key]); };
  const auto other_value = [&](int64_t key, double* to) { row.read_value(other, key, to); };
  sink(fmt::format("{}, for K and V", where), row.attend(other_logit, other_value));
  sink(fmt::format("{}, for K", where), row.attend(other_logit));
  sink(fmt::format("{}, for V", where), row.attend({}, other_value));
}

/// The likely mistakes for an index, among the others that there are.
std::set<int64_t> mistaken_for(int64_t right, int64_t count, std::set<int64_t> others) {
  others.insert({0, (right + 1) % count, (right + count - 1) % count});
  others.erase(right);
  return others;
}

void wrong_kv_head(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const auto [batch, right] = row.source();
  const int64_t count = row.problem().kv_heads;
  for (const int64_t head : mistaken_for(right, count, {row.row().head % count}))
    misaddressed(row, {batch, head},
                 fmt::format("the wrong KV head: query head {} reads {} in place of {}", row.row().head, head, right),
                 sink);
}

void wrong_batch(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const auto [right, kv_head] = row.source();
  for (const int64_t batch : mistaken_for(right, row.problem().batch, {}))
    misaddressed(row, {batch, kv_head}, fmt::format("the wrong batch entry: {} reads {}", right, batch), sink);
}

void lse_base_2(const RowModel& row, const KernelTraits& /*kernel*/, const GuessSink& sink) {
  const Partial right = row.sum(0, row.visible_keys());
  const Guess guess = right.finish();
  sink("an LSE in base 2: multiply it by ln 2", {guess.o, guess.lse * std::numbers::log2e});
  sink("an LSE whose maximum is still in base 2",
       {guess.o, right.maximum * std::numbers::log2e + std::log(right.weight)});
}

void lse_incomplete(const RowModel& row, const KernelTraits& kernel, const GuessSink& sink) {
  const Partial right = row.sum(0, row.visible_keys());
  const Guess guess = right.finish();
  // A kernel that seldom rescales still has the maximum of the tile that it began with.
  const int64_t tile_keys = kernel.tile_keys.front();
  for (const double maximum : {right.maximum, row.sum(0, std::min(tile_keys, row.visible_keys())).maximum,
                               row.sum(row.last_tile_start(tile_keys), row.visible_keys()).maximum}) {
    sink("an LSE that lacks the row's maximum", {guess.o, guess.lse - maximum});
    sink("an LSE that is only the row's maximum", {guess.o, maximum});
  }
}

constexpr std::string_view kOneTile = "no sk past one tile of 128 keys";
constexpr std::string_view kOneKey = "no row with a second key";
constexpr std::string_view kNoMask = "no causal mask that hides a key";
constexpr std::string_view kWideWindow = "no window that hides a key";

constexpr auto kKnownFaults = std::to_array<KnownFault>({
    {"scores-stored", "storing Q K^T as O", "", scores_stored},
    {"wrong-page", "the wrong page", "no paged sequence with a second key", faults::wrong_page, faults::is_paged},
    {"gap-as-key", "an index of -1 taken for a key", "", faults::gap_as_key, faults::has_topk},
    {"wrong-list", "another query's indices", "no second query with indices", faults::wrong_indices, faults::has_topk},
    {"list-misapplied", "ignored indices", "", faults::indices_misapplied, faults::has_topk},
    {"extra-cache-misapplied", "an ignored second cache", "", faults::extra_cache_misapplied, faults::has_extra_cache},
    {"block-scale-wrong", "another block's scale", "", faults::block_scale_wrong, faults::has_block_scales},
    {"scale-row-misplaced", "another key's scales", "no page with a second key", faults::scale_row_misplaced,
     faults::has_block_scales},
    {"nibbles-swapped", "swapped nibbles", "", faults::nibbles_swapped, faults::has_nibbles},
    {"pair-mask-misapplied", "an ignored mask expression or tensor", "", faults::pair_mask_misapplied,
     faults::has_pair_mask},
    {"score-misapplied", "an ignored score expression", "", faults::score_misapplied, faults::has_score_expr},
    {"alibi-wrong", "ignored ALiBi", "", faults::alibi_wrong, faults::has_alibi},
    {"mean-of-v", "ignoring Q", kOneKey, mean_of_v},
    {"not-normalised", "never dividing by the sum", kOneKey, faults::not_normalised},
    {"sum-not-reduced", "a sum of one thread's columns only", "no row with 8 keys", sum_not_reduced},
    {"no-rescale", "never rescaling O", kOneTile, faults::no_rescale},
    {"no-rescale-of-sum", "never rescaling the sum", kOneTile, faults::no_rescale_of_sum},
    {"mask-off-by-one", "a mask off by one", kNoMask, mask_off_by_one},
    {"mask-misaligned", "a mask aligned the other way", "no causal mask with sq != sk", mask_misaligned},
    {"mask-ignored", "an ignored mask", kNoMask, mask_ignored},
    {"mask-unwanted", "a mask that is always on", "no unmasked case with sq > 1", mask_unwanted},
    {"tail-unmasked", "an unmasked tail", "no ragged sk without a mask", tail_unmasked},
    {"last-key-dropped", "a dropped last key", "", last_key_dropped},
    {"tile-dropped", "a dropped tile", kOneTile, faults::tile_dropped},
    {"accumulator-overwritten", "a P V that overwrites O", kOneTile, faults::accumulator_overwritten},
    {"stale-k", "a stale K tile", kOneTile, faults::stale_k},
    {"stale-v", "a stale V tile", kOneTile, faults::stale_v},
    {"equal-split-weights", "splits merged with equal weights", kOneTile, faults::equal_split_weights},
    {"v-transposed", "a transposed V", kOneKey, v_transposed},
    {"keys-permuted", "P's columns out of order", kOneKey, keys_permuted},
    {"head-dim-cut", "a Q K^T over part of the head dim", "no hd above 16", head_dim_cut},
    {"wrong-kv-head", "the wrong KV head", "no second KV head", wrong_kv_head},
    {"wrong-batch", "the wrong batch entry", "no batch above 1", wrong_batch},
    {"lse-base-2", "an LSE in base 2", "", lse_base_2},
    {"lse-incomplete", "an LSE without the maximum", "", lse_incomplete},
    {"window-off-by-one", "a window off by one", kWideWindow, faults::window_off_by_one, faults::has_window},
    {"window-ignored", "an ignored window", kWideWindow, faults::window_ignored, faults::has_window},
    {"chunk-ignored", "ignored chunks", "no chunks that hide a key", faults::chunk_wrong, faults::has_chunks},
    {"softcap-ignored", "an ignored softcap", "", faults::softcap_ignored, faults::has_softcap},
    {"sink-wrong", "an ignored sink", "", faults::sink_wrong, faults::has_sinks},
    {"length-ignored", "an ignored KV length", "no sequence with keys that is shorter than the longest",
     faults::length_ignored, faults::is_ragged},
    {"fp8-scale-wrong", "an fp8 scale left out", "", faults::fp8_scale_wrong, faults::has_scales},
    {"shared-columns-wrong", "V from the wrong end of K", "", faults::shared_columns_wrong,
     faults::shares_some_columns},
    {"wrong-scale", "a scale 2% too high", "", wrong_scale},
});

}  // namespace

std::span<const KnownFault> known_faults() { return kKnownFaults; }

}  // namespace fmha
