#include "candidates/builtin/overlap.hpp"

#include <algorithm>
#include <cmath>
#include <queue>

namespace fmha {
namespace {

/// Plays a launch through.
class Rehearsal {
 public:
  explicit Rehearsal(const OverlapRules& rules) : rules_(&rules) {}

  /// Returns how many workers are streaming then.
  int64_t await_worker() {
    if (running() == rules_->workers) finish_one();
    return std::ssize(streaming_);
  }

  void start(const TileCost& tile) {
    await_worker();
    (tile.is_streamed ? streaming_ : computing_).push((tile.is_streamed ? progress_ : time_) + tile.time);
  }

  double finish() {
    while (running() > 0) finish_one();
    return time_;
  }

 private:
  using Ends = std::priority_queue<double, std::vector<double>, std::greater<>>;

  int64_t running() const { return std::ssize(streaming_) + std::ssize(computing_); }

  void finish_one() {
    const double rate = std::min(1.0, rules_->saturating / static_cast<double>(std::max<size_t>(streaming_.size(), 1)));
    const double to_streamed = streaming_.empty() ? HUGE_VAL : (streaming_.top() - progress_) / rate;
    const double to_computed = computing_.empty() ? HUGE_VAL : computing_.top() - time_;
    (to_streamed < to_computed ? streaming_ : computing_).pop();
    time_ += std::min(to_streamed, to_computed);
    progress_ += std::min(to_streamed, to_computed) * rate;
  }

  const OverlapRules* rules_;
  double time_ = 0;
  double progress_ = 0;  ///< the clock of the streamed tiles, which the memory slows down all alike
  Ends streaming_;       ///< by `progress_`
  Ends computing_;       ///< by `time_`
};

/// At most `limit` workers stream for as long as there are tiles to compute. Returns the order's time too.
std::pair<Overlap, double> interleave(std::span<const TileCost> tiles, const OverlapRules& rules, int limit,
                                      int split_tiles) {
  std::queue<size_t> streamed, computed;
  for (size_t i = 0; i < tiles.size(); ++i) (tiles[i].is_streamed ? streamed : computed).push(i);
  Overlap overlap{.split_tiles = split_tiles};
  Rehearsal launch(rules);
  while (overlap.order.size() < tiles.size()) {
    const bool has_whole_streamed = std::ssize(streamed) > split_tiles;
    const bool streams = computed.empty() || (has_whole_streamed && launch.await_worker() < limit);
    std::queue<size_t>& queue = streams ? streamed : computed;
    const TileCost& tile = tiles[overlap.order.emplace_back(queue.front())];
    queue.pop();
    if (streams && !has_whole_streamed)
      for (int split = 0; split < rules.splits; ++split)
        launch.start({tile.time / rules.splits + rules.split_time, true});
    else
      launch.start(tile);
  }
  return {std::move(overlap), launch.finish()};
}

}  // namespace

std::optional<Overlap> overlap_tiles(std::span<const TileCost> tiles, const OverlapRules& rules) {
  const auto streamed = static_cast<int>(std::ranges::count_if(tiles, &TileCost::is_streamed));
  if (streamed == 0 || streamed == std::ssize(tiles)) return std::nullopt;
  Rehearsal as_given(rules);
  for (const TileCost& tile : tiles) as_given.start(tile);

  // The model is rough. Of orders that nearly tie, the one with the most workers streaming leaves most room for error.
  constexpr int kSteps = 16;
  constexpr double kWorthReordering = 0.97, kWorthChanging = 0.99;
  double time_to_beat = kWorthReordering * as_given.finish();
  std::optional<Overlap> best;
  for (int step = kSteps; step > 0; --step) {
    const int limit = std::max(rules.workers * step / kSteps, 1);
    // Worth splitting are the tiles that would stream in a last, part-filled round.
    for (const int split_tiles : {0, rules.splits > 1 ? streamed % limit : 0})
      if (auto [overlap, time] = interleave(tiles, rules, limit, split_tiles); time < time_to_beat) {
        time_to_beat = kWorthChanging * time;
        best = std::move(overlap);
      }
  }
  return best;
}

}  // namespace fmha
