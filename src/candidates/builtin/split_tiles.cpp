#include "candidates/builtin/split_tiles.hpp"

#include <algorithm>
#include <map>

#include "candidates/builtin/attention_arguments.hpp"
#include "candidates/builtin/dealer.hpp"
#include "core/math.hpp"

namespace fmha {

TileSplitter::TileSplitter(std::span<const abi::BackwardItem> tiles, const BackwardSteps& steps, int workers)
    : tiles_(tiles), steps_(steps), workers_(workers) {
  Dealer dealer(workers);
  std::vector<int64_t> ends;
  for (const abi::BackwardItem& tile : tiles) ends.push_back(dealer.deal(steps_.count(tile)).end);
  for (size_t i = 0; i < tiles.size(); ++i) {
    is_late_.push_back(static_cast<double>(ends[i]) > dealer.busy_share() * static_cast<double>(dealer.end()));
    if (is_late_.back()) longest_late_ = std::max(longest_late_, q_tiles_of(tiles[i]));
  }
}

int TileSplitter::best_pieces() const {
  constexpr double kLeastGain = 1.005;
  int best = 1;
  int64_t best_end = end_of(split(1));
  for (const int pieces : {2, 3, 4, 5, 6, 7, 8, 10, 12, 16, 24, 32, 48, 64}) {
    if (pieces > longest_late_) break;
    const int64_t end = end_of(split(pieces));
    if (kLeastGain * static_cast<double>(end) >= static_cast<double>(best_end)) continue;
    best = pieces;
    best_end = end;
  }
  return best;
}

/// All tiles are cut at the same queries, so that pieces which add to the same dQ do so at about the same time.
std::vector<TilePiece> TileSplitter::split(int pieces) const {
  const int queries = ceil_div(longest_late_, pieces) * steps_.tile_queries();
  std::vector<TilePiece> all;
  int slots = 0;
  for (size_t i = 0; i < tiles_.size(); ++i) {
    const abi::BackwardItem& tile = tiles_[i];
    const bool is_cut = pieces > 1 && is_late_[i] && tile.q_end > tile.q_begin;
    const int top = tile.q_end + (round_up(tile.band.queries, steps_.tile_queries()) - tile.q_end) % queries;
    const int count = is_cut ? ceil_div(top - tile.q_begin, queries) : 1;
    const size_t first = all.size();
    for (int piece = 0; piece < count; ++piece) {
      abi::BackwardItem part = tile;
      if (piece > 0) part.q_end = top - piece * queries;
      if (piece + 1 < count) part.q_begin = top - (piece + 1) * queries;
      // A pair mask may leave a piece nothing.
      if (count == 1 || steps_.count(part) > 0) all.push_back({steps_.trimmed(part)});
    }
    const auto kept = static_cast<int>(all.size() - first);
    for (int piece = 0; piece < kept; ++piece) all[first + piece].split = {slots, piece, kept};
    slots += kept - 1;
  }
  return all;
}

/// Writing or reading a slot takes about a step, and the last piece cannot end before the others.
int64_t TileSplitter::end_of(const std::vector<TilePiece>& pieces) const {
  Dealer dealer(workers_);
  int64_t others_end = 0;
  for (const auto& [tile, split] : pieces) {
    if (split.piece == 0) others_end = 0;
    if (split.piece + 1 < split.pieces)
      others_end = std::max(others_end, dealer.deal(steps_.count(tile) + 1).end);
    else
      dealer.deal(std::max(steps_.count(tile), others_end - dealer.next_start()) + split.piece);
  }
  return dealer.end();
}

std::vector<TilePiece> joined_groups(std::vector<TilePiece> pieces, int group_splits) {
  if (group_splits == 1) return pieces;
  // One item is enough to write the zeros of keys that no query sees.
  std::erase_if(pieces, [&](const TilePiece& piece) {
    return piece.tile.q_end <= piece.tile.q_begin && piece.tile.batch_kv_head % group_splits != 0;
  });
  std::map<std::pair<int, int>, std::vector<abi::Split*>> of_tile;
  for (auto& [tile, split] : pieces) of_tile[{tile.batch_kv_head / group_splits, tile.key}].push_back(&split);
  int slots = 0;
  for (const auto& [tile, splits] : of_tile) {
    const auto count = static_cast<int>(splits.size());
    for (int piece = 0; piece < count; ++piece) *splits[piece] = {slots, piece, count};
    slots += count - 1;
  }
  return pieces;
}

int slots_for(const std::vector<TilePiece>& pieces) {
  return static_cast<int>(std::ranges::count_if(pieces, [](const TilePiece& one) { return one.split.piece > 0; }));
}

void add_split_slots(Plan& plan, Argument& argument, size_t offset_bytes, int64_t slots, int64_t slot_bytes) {
  if (slots == 0) return;
  add_workspace(plan, argument, offset_bytes + offsetof(abi::SplitSlots, sums), {"slots", slots * slot_bytes});
  add_workspace(plan, argument, offset_bytes + offsetof(abi::SplitSlots, counters),
                {"slot_counters", slots * abi::SplitSlots::kCounters * kCounterBytes, Workspace::Start::kZero});
}

}  // namespace fmha
