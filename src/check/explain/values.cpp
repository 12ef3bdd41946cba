#include "check/explain/values.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "check/explain/accumulator.hpp"
#include "check/explain/misread.hpp"
#include "check/explain/phrases.hpp"
#include "check/explain/weights.hpp"
#include "check/explain/wrong_weights.hpp"

namespace fmha::explaining {
namespace {

constexpr size_t kMaxGuesses = 12;

/// Some rows of P, taken for some queries.
struct Guess {
  ValueStep step;
  int distance = 0;  ///< 0: the same warp or tensor memory; 1: the same rows of another warpgroup; 2: any other
  bool is_scored = false;
  bool is_used = false;

  std::vector<RowFit> rows;
  int real = 0;
  int fitting = 0;
  int misfits = 0;
  int hidden = 0;
  int dropped = 0;
  int continued = 0;  ///< rows whose C is what their query's last P V left

  bool is_proven() const { return fitting > misfits; }
  bool is_certain() const { return misfits + hidden == 0 && 2 * fitting > real; }
  /// The least is the likeliest.
  auto rank() const {
    return std::tuple(is_proven() ? -fitting : 0, -continued, distance, misfits + hidden > 0, !is_scored, is_used,
                      dropped);
  }
};

void try_out(Ledger& ledger, Guess& guess) {
  const ValueStep& step = guess.step;
  const Lines p = step.p();
  guess.rows.resize(p.count);
  for (int line = 0; line < p.count; ++line) {
    if (step.queries[line] < 0) continue;
    const RowFit& fit = guess.rows[line] = fit_row(ledger, p, line, step.queries[line], step.v.rows);
    ++guess.real;
    guess.fitting += fit.is_evidence() ? 1 : 0;
    guess.misfits += fit.misfit >= 0 ? 1 : 0;
    guess.hidden += fit.hidden >= 0 ? 1 : 0;
    guess.dropped += fit.dropped;
  }
  for (int line = 0; line < p.count && !guess.is_certain(); ++line)
    guess.continued += step.queries[line] >= 0 && continues_sum(ledger, step, line) ? 1 : 0;
}

/// One block of rows of a P V.
class ValueBlock {
 public:
  ValueBlock(Ledger& ledger, const ValueStep& step, int lines) : ledger_(ledger), blank_(step), lines_(lines) {}

  void follow() {
    std::vector<Guess> guesses = list_guesses();
    const Guess* best = nullptr;
    for (Guess& guess : guesses) {
      try_out(ledger_, guess);
      if (guess.distance > nearest_ && !guess.is_proven()) continue;
      if (best == nullptr || guess.is_certain() || guess.rank() < best->rank()) best = &guess;
      if (guess.is_certain()) break;
    }
    if (best == nullptr) return;
    if (const Guess& due = guesses.front(); best->is_used && best->is_proven() && due.is_scored && !due.is_used)
      suspect_repeat(best->step, due.step);
    enter(*best);
  }

 private:
  std::vector<Guess> list_guesses() {
    const int key = *std::ranges::find_if(blank_.v.rows, [](int row) { return row >= 0; });
    const int first_row = blank_.p_operand().first_row + blank_.first_line;
    std::vector<Guess> guesses;
    int nearest_padding = kFar + 1;
    for (QueryTile& tile : ledger_.tiles) {
      for (int first = 0; first + lines_ <= std::ssize(tile.queries); first += lines_) {
        ValueStep step = blank_;
        step.tile = &tile;
        step.first_of_tile = first;
        step.queries = std::span(tile.queries).subspan(first, lines_);
        const bool has_same_rows = tile.first->cta == step.mma.cta && tile.first_row + first == first_row;
        const int distance = tile.first->has_holder_of(step.mma) ? 0 : has_same_rows ? 1 : kFar;
        nearest_ = std::min(nearest_, distance);
        if (std::ranges::max(step.queries) < 0)
          nearest_padding = std::min(nearest_padding, distance);
        else
          guesses.push_back({step, distance, step.scores_of(key) != nullptr, step.has_used(key)});
      }
    }
    may_be_padding_ = nearest_padding == nearest_;
    return likeliest(guesses);
  }

  static std::vector<Guess> likeliest(const std::vector<Guess>& guesses) {
    std::vector<const Guess*> order;
    for (const Guess& guess : guesses) order.push_back(&guess);
    // Those that still wait for these keys come oldest first, and the others newest first.
    std::ranges::sort(order, {}, [&](const Guess* guess) {
      const ptrdiff_t age = guess - guesses.data();
      const bool waits = guess->is_scored && !guess->is_used;
      return std::tuple(guess->distance, !waits, waits ? age : -age);
    });
    std::vector<Guess> kept;
    for (size_t i = 0; i < std::min(order.size(), kMaxGuesses); ++i) kept.push_back(*order[i]);
    return kept;
  }

  void enter(const Guess& guess) {
    const ValueStep& step = guess.step;
    is_weak_ = may_be_padding_ && !guess.is_proven();
    if (ledger_.first_values == nullptr) ledger_.first_values = &step.mma;
    ledger_.spacing_of_p = step.p().spacing;
    check_other_lines(guess);
    check_weights(guess);
    for (int line = 0; line < lines_ && (guess.misfits == 0 || guess.is_proven()); ++line) {
      if (step.queries[line] < 0 || guess.rows[line].misfit >= 0) continue;
      take_row(step, line);
      if (guess.rows[line].weights > 0) follow_sum(ledger_, step, line, guess.rows[line].offset, is_weak_);
    }
    for (const int key : step.v.rows) step.tile->used.insert({step.first_of_tile, key, step.v.columns[0]});
  }

  void take_row(const ValueStep& step, int line) {
    const auto columns =
        static_cast<int32_t>(std::ssize(step.v.columns) - std::ranges::count(step.v.columns, kPadding));
    const Lines p = step.p();
    for (int place = 0; place < p.length; ++place) {
      if (step.v.rows[place] < 0) continue;
      Pair& pair = ledger_.pair(step.queries[line], step.v.rows[place]);
      if (p.at(line, place) > kNoWeight)
        pair.taken += columns;
      else if (pair.zeroed_by == nullptr)
        pair.zeroed_by = &step.mma;
    }
  }

  void suspect(Suspicion::Effect effect, int query, const std::function<void(Suspicion&)>& describe) {
    ledger_.suspect({AttentionStage::kProbabilities, effect, &blank_.mma, query, is_weak_}, describe);
  }

  void suspect_repeat(const ValueStep& step, const ValueStep& due) {
    const auto line =
        static_cast<int>(std::ranges::find_if(due.queries, [](int row) { return row >= 0; }) - due.queries.begin());
    suspect(Suspicion::Effect::kUntaken, due.queries[line], [&](Suspicion& suspicion) {
      blame_weights(step, line, 0,
                    fmt::format("is the P of the wrong tile of queries: it has {} a second time, where {} is due.",
                                ledger_.attention.query_name(std::max(step.queries[line], 0)),
                                ledger_.attention.query_name(due.queries[line])),
                    suspicion);
    });
  }

  void check_weights(const Guess& guess) {
    const ValueStep& step = guess.step;
    int worst = -1;
    for (int line = 0; line < lines_; ++line)
      if (const RowFit& fit = guess.rows[line]; fit.misfit >= 0 && fit.sees_any)
        if (worst < 0 || fit.weights > guess.rows[worst].weights) worst = line;
    if (worst >= 0)
      return suspect(Suspicion::Effect::kUntaken, step.queries[worst], [&](Suspicion& suspicion) {
        describe_weights(ledger_, step, worst, guess.rows[worst].misfit, suspicion);
      });

    const auto hidden = std::ranges::find_if(guess.rows, [](const RowFit& fit) { return fit.hidden >= 0; });
    if (hidden == guess.rows.end()) return;
    const auto line = static_cast<int>(hidden - guess.rows.begin());
    suspect(Suspicion::Effect::kWrongOutput, step.queries[line], [&](Suspicion& suspicion) {
      blame_weights(
          step, line, hidden->hidden,
          fmt::format("is not masked as it should be: {} must not see {}, and has the weight {:.3g} for it.",
                      ledger_.attention.query_name(step.queries[line]),
                      ledger_.attention.key_name(step.v.rows[hidden->hidden]), step.p().at(line, hidden->hidden)),
          suspicion);
    });
  }

  /// Where V's operand holds no key, P must be zero, and even then a NaN gets through.
  void check_other_lines(const Guess& guess) {
    const ValueStep& step = guess.step;
    const std::vector<int>& keys = step.v.rows;
    const Lines p = step.p();
    for (int place = 0; place < p.length; ++place) {
      for (int line = 0; line < lines_ && keys[place] < 0; ++line) {
        const bool has_weight = !(std::abs(p.at(line, place)) <= kNoWeight);
        if (step.queries[line] < 0 || (!has_weight && keys[place] != kNotFinite)) continue;
        const bool is_past_end = place > 0 && keys[place - 1] >= 0 &&
                                 ledger_.attention.is_last_of_sequence(keys[place - 1]) &&
                                 std::all_of(keys.begin() + place, keys.end(), [](int key) { return key < 0; });
        if (is_past_end && guess.rows[line].misfit >= 0) return;
        const auto effect = is_past_end || !has_weight ? Suspicion::Effect::kWrongOutput : Suspicion::Effect::kUntaken;
        return suspect(effect, step.queries[line], [&](Suspicion& suspicion) {
          if (!is_past_end || !has_weight) return describe_misread(ledger_, Role::kV, step.v_operand, place, suspicion);
          blame_weights(step, line, place,
                        fmt::format("is not masked past the last key: {} has the weight {:.3g} there.",
                                    ledger_.attention.query_name(step.queries[line]), p.at(line, place)),
                        suspicion);
        });
      }
    }
  }

  static constexpr int kFar = 2;

  Ledger& ledger_;
  const ValueStep& blank_;
  int lines_;
  int nearest_ = kFar;
  bool may_be_padding_ = false;
  bool is_weak_ = false;
};

}  // namespace

void follow_values(Ledger& ledger, const Mma& mma, const Operand& v_operand, const Match& v) {
  if (ledger.tiles.empty()) return;
  if (std::ranges::count(v.columns, kPadding) == 0 && !std::ranges::is_sorted(v.columns))
    ledger.permuted_columns = v.columns;
  const int rows = mma.partner_of(v_operand).values.rows;
  const int lines = std::gcd(rows, static_cast<int>(ledger.tiles.back().queries.size()));
  for (int first = 0; first < rows; first += lines) {
    const ValueStep step{mma, v_operand, v, first};
    ValueBlock(ledger, step, lines).follow();
  }
}

}  // namespace fmha::explaining
