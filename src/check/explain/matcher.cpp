#include "check/explain/matcher.hpp"

#include <fmt/core.h>

#include "check/explain/misread.hpp"
#include "check/explain/phrases.hpp"
#include "check/explain/scores.hpp"
#include "check/explain/values.hpp"

namespace fmha::explaining {
namespace {

/// A search for a new order reads a whole tensor, so a kernel whose operands are all garbage must not go on with it.
constexpr int kMaxVainSearches = 32;

bool looks_like_weights(const Lines& lines) {
  return !lines.is_zero() && lines.all([](float value) { return value >= 0 && std::isfinite(value); });
}

/// Inputs may be positive, as weights are.
bool holds_q_or_k(Ledger& ledger, const Operand& operand) {
  return runs_of(ledger, Role::kQ, operand) + runs_of(ledger, Role::kK, operand) > 0;
}

bool is_constant(const Lines& lines) {
  return lines.all([&](float value) { return value == lines.at(0, 0) || value == 0; });
}

/// Whether so many lines hold values that they fit only one order of columns, even in fp8.
bool settles_order(const Lines& lines) {
  int filled = 0;
  for (int line = 0; line < lines.count; ++line) filled += lines.some(line, 1).is_zero() ? 0 : 1;
  return filled >= static_cast<int>(RowFinder::kLinesForOrder);
}

/// Whole runs in the wrong direction are a wrong major, which no order of columns mends.
bool has_misplaced_runs(const Ledger& ledger, const Mma& mma) {
  return !ledger.attention.problem.shared_kv &&
         ledger.values.count_runs(mma.a.rows()) + ledger.values.count_runs(mma.b.rows()) > 0;
}

/// A tile that has a single key fits many orders of columns, so the fuller tiles must teach the right ones first.
void learn_orders(Ledger& ledger) {
  const auto finds = [&](const Mma& mma, Search search) {
    for (const Role role : {Role::kV, Role::kK})
      for (const Operand* operand : {&mma.b, &mma.a})
        if (const Lines lines = lines_as(role, *operand); search == Search::kExact || settles_order(lines))
          if ((role == Role::kV ? ledger.values : ledger.keys).find(lines, search)) return true;
    return false;
  };
  int vain_searches = 0;
  for (const Mma& mma : ledger.recording.mmas) {
    const Lines b = mma.b.rows();
    if (!settles_order(b) || !settles_order(b.transposed()) || is_constant(b)) continue;
    if (finds(mma, Search::kExact) || has_misplaced_runs(ledger, mma) || finds(mma, Search::kAnyOrder)) continue;
    if (++vain_searches == kMaxVainSearches) return;
  }
}

class Matcher {
 public:
  explicit Matcher(Ledger& ledger) : ledger_(ledger) {}

  void follow(const Mma& mma) {
    if (!scores_ || mma.cluster != cluster_) {
      cluster_ = mma.cluster;
      scores_.emplace(ledger_);
      ledger_.tiles.clear();
    }
    if (recognise(mma, Search::kExact) || recognise(mma, Search::kScaled)) return;
    if (mma.a.rows().is_zero() && mma.b.rows().is_zero()) return;
    const bool is_promising = !is_constant(mma.a.rows()) || !is_constant(mma.b.rows());
    if (is_promising && vain_searches_ < kMaxVainSearches && !has_misplaced_runs(ledger_, mma)) {
      if (recognise(mma, Search::kAnyOrder)) return;
      ++vain_searches_;
    }
    suspect_unknown(mma);
  }

 private:
  bool recognise(const Mma& mma, Search search) {
    for (const Operand* operand : {&mma.b, &mma.a}) {
      const std::optional<Match> v = ledger_.values.find(lines_as(Role::kV, *operand), search);
      if (!v) continue;
      follow_values(ledger_, mma, *operand, *v);
      return true;
    }
    for (const Operand* operand : {&mma.b, &mma.a}) {
      std::optional<Match> k = ledger_.keys.find(operand->rows(), search);
      if (!k) continue;
      const Operand& other = mma.partner_of(*operand);
      Match q = partner(ledger_.queries, other, *k);
      if (q.found() == 0 && k->found() == 1) settle_order(other, *operand, q, *k);
      // Where V is a part of K, V with the wrong major looks like K.
      if (q.found() == 0 && looks_like_weights(other.rows()) && ledger_.first_scores != nullptr) return false;
      scores_->follow({mma, *operand, q, *k});
      return true;
    }
    for (const Operand* operand : {&mma.a, &mma.b}) {
      const std::optional<Match> q = ledger_.queries.find(operand->rows(), search);
      if (!q) continue;
      const Operand& other = mma.partner_of(*operand);
      scores_->follow({mma, other, *q, partner(ledger_.keys, other, *q)});
      return true;
    }
    return false;
  }

  /// Q and K should have the same columns, but if one has others, those say more.
  static Match partner(RowFinder& finder, const Operand& operand, const Match& known) {
    Match match = finder.match(operand.rows(), known.columns);
    if (match.found() > 0 || std::ranges::count(match.rows, kStray) == 0) return match;
    for (const Search search : {Search::kExact, Search::kScaled})
      if (std::optional<Match> other = finder.find(operand.rows(), search)) return std::move(*other);
    return match;
  }

  /// One key alone leaves the order of its equal values open.
  void settle_order(const Operand& q_operand, const Operand& k_operand, Match& q, Match& k) {
    std::optional<Match> own = ledger_.queries.find(q_operand.rows(), Search::kAnyOrder);
    if (!own) return;
    Match other = ledger_.keys.match(k_operand.rows(), own->columns);
    if (other.found() == 0) return;
    q = std::move(*own);
    k = std::move(other);
  }

  void suspect_unknown(const Mma& mma) {
    const auto blank = [&](Suspicion::Effect effect, bool is_weak) {
      return Suspicion{.stage = AttentionStage::kOperands, .effect = effect, .mma = &mma, .is_weak = is_weak};
    };
    for (const Operand* operand : {&mma.b, &mma.a}) {
      const bool meets_weights = looks_like_weights(mma.partner_of(*operand).rows());
      for (const Role role :
           meets_weights ? std::array{Role::kV, Role::kK, Role::kQ} : std::array{Role::kK, Role::kQ, Role::kV}) {
        if (runs_of(ledger_, role, *operand) == 0) continue;
        return ledger_.suspect(blank(Suspicion::Effect::kUntaken, false), [&](Suspicion& suspicion) {
          const bool meets_p = meets_weights && !holds_q_or_k(ledger_, mma.partner_of(*operand));
          describe_misread(ledger_, meets_p ? Role::kV : role, *operand, 0, suspicion);
        });
      }
    }
    for (const Operand* operand : {&mma.b, &mma.a}) {
      if (!looks_like_weights(mma.partner_of(*operand).rows())) continue;
      // A product with ones gives the sums of P's rows.
      if (is_constant(operand->rows()) && !operand->rows().is_zero()) return;
      ledger_.suspect(blank(Suspicion::Effect::kUntaken, false),
                      [&](Suspicion& suspicion) { describe_misread(ledger_, Role::kV, *operand, 0, suspicion); });
      if (!operand->rows().is_zero()) return;
      return ledger_.suspect(
          {AttentionStage::kProbabilities, Suspicion::Effect::kWrongOutput, &mma, -1, true}, [&](Suspicion& suspicion) {
            suspicion.message = fmt::format("{} should be P, and is not masked: it has weights where V holds no key.",
                                            subject(mma, mma.partner_of(*operand)));
          });
    }
    ledger_.suspect(blank(Suspicion::Effect::kUntaken, true), [&](Suspicion& suspicion) {
      suspicion.message =
          fmt::format("Neither operand of the MMA at {} holds any part of Q, K or V.", mma.where.text());
    });
  }

  Ledger& ledger_;
  std::optional<ScoreFollower> scores_;
  size_t cluster_ = 0;
  int vain_searches_ = 0;
};

}  // namespace

void follow_mmas(Ledger& ledger) {
  learn_orders(ledger);
  Matcher matcher(ledger);
  for (const Mma& mma : ledger.recording.mmas) matcher.follow(mma);
}

}  // namespace fmha::explaining
