#include "check/explain/wrong_weights.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <numbers>

#include "check/explain/misread.hpp"
#include "check/explain/phrases.hpp"
#include "core/number_format.hpp"

namespace fmha::explaining {
namespace {

using Keys = std::vector<int>;

constexpr size_t kMaxSampleLines = 8;
constexpr size_t kMaxRecentKeys = 512;
/// So many weights do not fit by chance.
constexpr int kMinWeights = 6;

/// Tries one explanation after another, the most specific first.
class WrongWeights {
 public:
  WrongWeights(Ledger& ledger, const ValueStep& step, int line, int place, Suspicion& suspicion)
      : ledger_(ledger),
        attention_(ledger.attention),
        step_(step),
        p_(step.p()),
        line_(line),
        place_(place),
        query_(step.queries[line]),
        key_(step.v.rows[place]),
        suspicion_(suspicion),
        samples_{line} {
    const std::vector<int>& scored = step.tile->keys;
    recent_.assign(scored.end() - static_cast<ptrdiff_t>(std::min(scored.size(), kMaxRecentKeys)), scored.end());
    for (int other = p_.count - 1; other >= 0 && samples_.size() < kMaxSampleLines; --other)
      if (other != line && step.queries[other] >= 0) samples_.push_back(other);
  }

  void describe() {
    if (has_short_sum() || has_other_keys() || is_unpacked() || has_other_type() || has_other_scale() ||
        has_other_rows() || has_moved_runs() || has_moved_columns() || lacks_scores() || has_overwritten_scores())
      return;
    const float weight = p_.at(line_, place_);
    if (!std::isfinite(weight) || weight < 0)
      return blame(fmt::format("holds {:.3g} for {} and {}, which no exponential gives.{}", weight,
                               attention_.query_name(query_), attention_.key_name(key_), where_p_lies()));
    int other = 0;
    while (other < place_ && (step_.v.rows[other] < 0 || p_.at(line_, other) <= kNoWeight)) ++other;
    const double ratio = std::exp(ledger_.logit(query_, key_) - ledger_.logit(query_, step_.v.rows[other]));
    blame(
        fmt::format("is not in proportion to exp(S): for {}, {} has {:.3g} times the weight of {}, and should have "
                    "{:.3g} times.{}",
                    attention_.query_name(query_), attention_.key_name(key_), weight / p_.at(line_, other),
                    attention_.key_name(step_.v.rows[other]), ratio, where_p_lies()));
  }

 private:
  void blame(std::string_view what) { blame_weights(step_, line_, place_, what, suspicion_); }

  bool fits(const Lines& p, std::span<const int> keys) const {
    int weights = 0;
    for (const int line : samples_) {
      const RowFit fit = fit_row(ledger_, p, line, step_.queries[line], keys);
      if (fit.misfit >= 0) return false;
      weights += std::max(fit.weights - 1, 0);
    }
    return weights >= kMinWeights;
  }

  /// A run of the scored keys that these lines are the weights of.
  std::optional<Keys> window_for(const Lines& p) const {
    for (size_t first = 0; first + p.length <= recent_.size(); ++first)
      if (const auto keys = std::span(recent_).subspan(first, p.length); fits(p, keys))
        return Keys(keys.begin(), keys.end());
    return std::nullopt;
  }

  /// Other columns of tensor memory that hold P's type, where the operand's own do not.
  std::string where_p_lies() const {
    const Operand& operand = step_.p_operand();
    const auto has_type = [&](const Writer& writer) { return writer.type == operand.type.name; };
    if (operand.place != sim::MmaMatrix::Place::kTmem || has_type(operand.writer_at(step_.first_line + line_, place_)))
      return "";
    const std::vector<WrittenColumns>& map = step_.mma.tmem_before;
    const auto distance = [&](const WrittenColumns& written) {
      return has_type(written.writer) ? std::abs(int64_t{written.first} - operand.tmem.column) : INT64_MAX;
    };
    auto nearest = std::ranges::min_element(map, {}, distance);
    if (nearest == map.end() || !has_type(nearest->writer)) return "";
    auto last = nearest;
    const auto adjoin = [&](const WrittenColumns& a, const WrittenColumns& b) {
      return a.end == b.first && has_type(a.writer) && has_type(b.writer);
    };
    while (nearest != map.begin() && adjoin(nearest[-1], *nearest)) --nearest;
    while (last + 1 != map.end() && adjoin(*last, last[1])) ++last;
    return fmt::format(" The nearest {} values are in {}, stored at {}.", operand.type.name,
                       tmem_columns(nearest->first, last->end - nearest->first), nearest->writer.where.value().text());
  }

  bool has_short_sum() {
    const int scored = ledger_.pair(query_, key_).scored;
    const Mma* scores = step_.scores_of(key_);
    if (scores == nullptr || scored == 0 || scored >= attention_.k.columns) return false;
    suspicion_.stage = AttentionStage::kScores;
    suspicion_.mma = scores;
    suspicion_.message =
        fmt::format("Q and K are right, but the sum that ends at {} covers only {} of the {} columns of the head dim.",
                    scores->where.text(), scored, attention_.k.columns);
    return true;
  }

  bool has_other_keys() {
    const Keys& of_v = step_.v.rows;
    for (int flip = 1; flip < p_.length && std::has_single_bit(of_v.size()); ++flip) {
      Keys keys(of_v.size());
      for (int place = 0; place < p_.length; ++place) keys[place] = of_v[place ^ flip];
      if (fits(p_, keys)) return blame_order(keys);
    }
    Keys sorted = of_v;
    std::ranges::sort(sorted);
    if (fits(p_, sorted)) return blame_order(sorted);
    const std::optional<Keys> keys = window_for(p_);
    return keys && blame_order(*keys);
  }

  /// V's keys may be the ones that are due, and K's not. That shows if they are never multiplied by Q.
  void suspect_scores(const Keys& of_p) {
    const Mma* scores = step_.scores_of(of_p[0]);
    if (scores == nullptr || step_.scores_of(key_) != nullptr || attention_.times_seen(query_, key_) == 0) return;
    const Operand& k = ledger_.keys.find(scores->b.rows(), Search::kExact) ? scores->b : scores->a;
    ledger_.suspect({AttentionStage::kOperands, Suspicion::Effect::kUnscored, scores, query_, suspicion_.is_weak, key_},
                    [&](Suspicion& suspicion) {
                      suspicion.message =
                          fmt::format("{} is K of the wrong tile: it has {} where V has {}, which it never holds.{}",
                                      subject(*scores, k), listed_keys(attention_, of_p),
                                      listed_keys(attention_, step_.v.rows), origin_of(k, 0, 0));
                      suspicion.stored_at = k.writer_at(0, 0).where;
                    });
  }

  /// P is right for these keys, and V has others. Of the two, the one that breaks the order of S is wrong.
  bool blame_order(const Keys& of_p) {
    const Keys& of_v = step_.v.rows;
    const auto repeats = [&](const Keys& keys) { return step_.has_used(keys[0]); };
    const auto rank = [&](const Keys& keys) {
      const auto first = std::ranges::find(recent_, keys[0]);
      const bool is_in_order =
          first != recent_.end() && std::ranges::mismatch(keys, std::span(first, recent_.end())).in1 == keys.end();
      return std::tuple(first == recent_.end(), repeats(keys), !is_in_order, first - recent_.begin());
    };
    suspect_scores(of_p);
    const bool blames_v = rank(of_v) > rank(of_p);
    const std::string_view again =
        repeats(blames_v ? of_v : of_p) ? " a second time: it does not advance as it should" : "";
    if (blames_v) {
      const bool has_other_head = attention_.k.rows > attention_.problem.sk && of_v[0] >= 0 &&
                                  of_v[0] / attention_.problem.sk != of_p[0] / attention_.problem.sk;
      suspicion_.stage = AttentionStage::kOperands;
      suspicion_.message =
          fmt::format("{} should be V for {}, as P is, and is V for {}{}.{}", subject(step_.mma, step_.v_operand),
                      listed_keys(attention_, of_p), listed_keys(attention_, of_v),
                      has_other_head ? " of another head" : again, origin_of(step_.v_operand, 0, 0));
      suspicion_.stored_at = step_.v_operand.writer_at(0, 0).where;
      return true;
    }
    bool swaps_pairs = true;
    for (size_t place = 0; place < of_p.size(); ++place) swaps_pairs &= of_p[place] == of_v[place ^ 1];
    blame(swaps_pairs ? "is P with columns 2i and 2i+1 swapped."
                      : fmt::format("is P for {}{}, while V has {}.", listed_keys(attention_, of_p),
                                    again.empty() ? "" : " a second time", listed_keys(attention_, of_v)));
    return true;
  }

  /// Each two 16-bit values, as the fp32 whose bits they are.
  FloatMatrix as_fp32() const {
    const DType dtype = step_.p_operand().type.name == "f16" ? DType::kFp16 : DType::kBf16;
    FloatMatrix wide(p_.count, p_.length / 2);
    for (int line = 0; line < wide.rows; ++line)
      for (int i = 0; i < wide.columns; ++i)
        wide.at(line, i) =
            std::bit_cast<float>(encode(p_.at(line, 2 * i), dtype) | encode(p_.at(line, 2 * i + 1), dtype) << 16);
    return wide;
  }

  bool is_unpacked() {
    if (step_.p_operand().type.bits != 16) return false;
    constexpr Spacing kOfHighHalf{0x1p-7, 0};  // a low half that is a NaN has lost its bits
    FloatMatrix wide = as_fp32();
    const std::string_view type = step_.p_operand().type.name;
    const Lines even = p_.part(0, p_.length / 2, 2);
    if (window_for(even)) {
      blame(fmt::format("is P unpacked: it has one {} value in each 32-bit cell, where the MMA reads two.", type));
    } else if (window_for(Lines::rows_of(wide, kOfHighHalf))) {
      blame(fmt::format("is P unpacked: it is still fp32, and the MMA reads each value as two of {}.", type));
    } else {
      for (float& value : wide.values) value = static_cast<float>(std::exp(attention_.logit_of(value)));
      if (!window_for(Lines::rows_of(wide, {4 * kOfHighHalf.relative, 0}))) return false;
      blame(fmt::format("is S, still in fp32: P was not stored where the MMA reads it.{}", where_p_lies()));
    }
    return true;
  }

  bool has_other_type() {
    const Operand& operand = step_.p_operand();
    const FloatMatrix other = as_other_type(operand);
    constexpr Spacing kOfEither{0x1p-7, 0x1p-24};
    if (other.values.empty() || !fits(Lines::rows_of(other, kOfEither).some(step_.first_line, p_.count), step_.v.rows))
      return false;
    blame(fmt::format("is P in {}, which the MMA reads as {}.", operand.type.name == "f16" ? "bf16" : "f16",
                      operand.type.name));
    return true;
  }

  /// The slopes of log(P) over the products that every two weights of a row allow.
  Range slope() const {
    Range slope;
    for (int line = 0; line < p_.count; ++line) {
      for (int a = 0; a < p_.length && step_.queries[line] >= 0; ++a) {
        for (int b = 0; b < p_.length; ++b) {
          if (std::min(step_.v.rows[a], step_.v.rows[b]) < 0 || p_.at(line, a) == 0 || p_.at(line, b) == 0) continue;
          const double run = ledger_.product(step_.queries[line], step_.v.rows[b]) -
                             ledger_.product(step_.queries[line], step_.v.rows[a]);
          const Range from = offset_of(ledger_, p_.at(line, a), p_.spacing, 0);
          const Range to = offset_of(ledger_, p_.at(line, b), p_.spacing, 0);
          if (from.is_empty()) return from;
          if (run > 0) slope = slope.meet({(to.low - from.high) / run, (to.high - from.low) / run});
        }
      }
    }
    return slope;
  }

  bool has_enough_weights() const { return fit_row(ledger_, p_, line_, query_, step_.v.rows).weights > kMinWeights; }

  bool blame_logits() {
    ledger_.has_other_logits = true;
    blame(fmt::format("rises with q.k, so its layout is right, but it is not exp({:.3g} q.k){}.", attention_.scale,
                      attention_.problem.softcap ? " under the softcap" : ""));
    return true;
  }

  bool has_other_scale() {
    const Range scale = slope();
    if (!std::isfinite(scale.high - scale.low)) return false;
    // No one slope fits, but every two weights allow a rising one.
    if (scale.is_empty()) return scale.high > 0 && has_enough_weights() && blame_logits();
    if (!ledger_.shown_scale) ledger_.shown_scale = scale;
    const auto is_times = [&](double factor) {
      return scale.low <= factor * attention_.scale && factor * attention_.scale <= scale.high;
    };
    if (is_times(1) && !is_times(0) && !attention_.problem.softcap) return blame_logits();
    ledger_.has_other_logits |= std::ranges::none_of(std::array{0.0, std::numbers::ln2, std::numbers::log2e}, is_times);
    if (is_times(0) || is_times(1))
      blame(is_times(0) ? "has the same weight for every key." : "lacks the softcap.");
    else
      blame(fmt::format("is exp({:.3g} q.k), where the scale is {:.3g}.{}", scale.middle(), attention_.scale,
                        is_times(std::numbers::ln2)     ? " That is exp2 without the factor log2(e)."
                        : is_times(std::numbers::log2e) ? " That is one factor of log2(e) too many."
                                                        : ""));
    return true;
  }

  /// The queries that this line of P may belong to, its own first.
  std::vector<int> queries_nearby() const {
    std::vector<int> queries{query_};
    for (const QueryTile& tile : ledger_.tiles)
      for (const int query : tile.queries)
        if (query >= 0 && queries.size() < kMaxRecentKeys && std::ranges::count(queries, query) == 0)
          queries.push_back(query);
    return queries;
  }

  bool fits_alone(const Lines& p, int query, std::span<const int> keys) const {
    const RowFit fit = fit_row(ledger_, p, line_, query, keys);
    return fit.misfit < 0 && fit.weights > kMinWeights;
  }

  bool has_other_rows() {
    const std::vector<int> queries = queries_nearby();
    const auto found = std::ranges::find_if(queries, [&](int query) { return fits_alone(p_, query, step_.v.rows); });
    if (found == queries.end()) return false;
    blame(fmt::format("has its rows mixed up: the row of {} holds the P of {}.", attention_.query_name(query_),
                      attention_.query_name(*found)));
    return true;
  }

  /// Looks for each 16 bytes of the line on their own.
  bool has_moved_runs() {
    const int run = p_.length / 2;
    const std::vector<int> queries = queries_nearby();
    bool has_own_runs = true;
    const auto find = [&](const Lines& part) -> std::optional<std::string> {
      for (const int query : queries) {
        for (size_t first = 0; first + run <= recent_.size(); first += run) {
          const auto keys = std::span(recent_).subspan(first, run);
          if (!fits_alone(part, query, keys)) continue;
          has_own_runs &= query == query_;
          return listed_keys(attention_, keys) + (query == query_ ? "" : " of " + attention_.query_name(query));
        }
      }
      return std::nullopt;
    };
    const std::optional<std::string> low = find(p_.part(0, run));
    const std::optional<std::string> high = find(p_.part(run, run));
    if (!low && !high) return false;
    const bool is_swizzled = low && high && has_own_runs && step_.p_operand().place == sim::MmaMatrix::Place::kShared;
    if (!low) place_ = 0;
    if (!high) place_ = run;
    blame(fmt::format("is P in the wrong layout: the row of {} should have {}, and has {} and then {}.{}{}",
                      attention_.query_name(query_), listed_keys(attention_, step_.v.rows),
                      low.value_or("other values"), high.value_or("other values"),
                      is_swizzled ? " That is what a tile looks like when it is stored with another swizzle than it is "
                                    "read with."
                                  : "",
                      where_p_lies()));
    return true;
  }

  /// Whether two columns of P go with these two keys, in all the sampled lines.
  bool go_with(int place_a, int key_a, int place_b, int key_b) const {
    const std::array keys{key_a, key_b};
    int evidence = 0;
    for (const int line : samples_) {
      const RowFit fit = fit_row(ledger_, p_.part(place_a, 2, place_b - place_a), line, step_.queries[line], keys);
      if (fit.misfit >= 0) return false;
      evidence += fit.weights / 2;
    }
    return 2 * evidence > static_cast<int>(kMaxSampleLines);
  }

  /// Whether each column whose key was found is in its place.
  bool is_partly_right(const Keys& of_p) {
    Keys others;
    for (int place = 0; place < p_.length; ++place) {
      if (of_p[place] == step_.v.rows[place]) continue;
      if (of_p[place] != kStray) return false;
      others.push_back(step_.v.rows[place]);
    }
    if (others.empty()) return false;
    blame(
        fmt::format("has weights for {} that are out of proportion to the others, which are right. The threads that "
                    "share a row may subtract different maxima.",
                    listed_keys(attention_, others)));
    return true;
  }

  /// Finds each column's key on its own, which takes several queries.
  bool has_moved_columns() {
    for (const int anchor : {0, p_.length - 1}) {
      const int beside = anchor == 0 ? 1 : anchor - 1;
      for (const int anchor_key : recent_) {
        const auto key_at = [&](int place) {
          const auto found =
              std::ranges::find_if(recent_, [&](int key) { return go_with(anchor, anchor_key, place, key); });
          return found != recent_.end() ? *found : kStray;
        };
        if (const int key = key_at(beside); key == kStray || key == anchor_key) continue;
        Keys keys(p_.length);
        for (int place = 0; place < p_.length; ++place) keys[place] = place == anchor ? anchor_key : key_at(place);
        if (const auto stray = std::ranges::find(keys, kStray); stray != keys.end())
          place_ = static_cast<int>(stray - keys.begin());
        if (2 * std::ranges::count(keys, kStray) <= p_.length) return is_partly_right(keys) || blame_order(keys);
      }
    }
    return false;
  }

  bool lacks_scores() {
    if (ledger_.pair(query_, key_).scored > 0) return false;
    suspicion_.stage = AttentionStage::kOperands;
    suspicion_.effect = Suspicion::Effect::kUnscored;
    suspicion_.key = key_;
    suspicion_.is_weak = true;  // a suspicion of Q or K says more
    suspicion_.message =
        fmt::format("{} is V for {}, but no MMA has multiplied {} by {}.", subject(step_.mma, step_.v_operand),
                    listed_keys(attention_, step_.v.rows), attention_.query_name(query_), attention_.key_name(key_));
    return true;
  }

  bool has_overwritten_scores() {
    const Mma* scores = step_.scores_of(key_);
    for (size_t index = scores != nullptr ? scores->index + 1 : step_.mma.index; index < step_.mma.index; ++index) {
      const Mma& other = ledger_.recording.mmas[index];
      if (!other.overlaps(*scores)) continue;
      blame(fmt::format("is not in proportion to exp(S). S lay in {}, and the MMA at {} has since written {}.",
                        tmem_columns(scores->d.tmem.column, scores->d.values.columns), other.where.text(),
                        tmem_columns(other.d.tmem.column, other.d.values.columns)));
      return true;
    }
    return false;
  }

  Ledger& ledger_;
  const Attention& attention_;
  const ValueStep& step_;
  Lines p_;
  int line_;
  int place_;
  int query_;
  int key_;
  Suspicion& suspicion_;
  std::vector<int> samples_;  ///< lines of P
  Keys recent_;               ///< the last that these queries were multiplied by
};

}  // namespace

void blame_weights(const ValueStep& step, int line, int place, std::string_view what, Suspicion& suspicion) {
  const Operand& operand = step.p_operand();
  suspicion.stage = AttentionStage::kProbabilities;
  suspicion.message = fmt::format("{} should be P, and {}{}", subject(step.mma, operand), what,
                                  origin_of(operand, step.first_line + line, place));
  suspicion.stored_at = operand.writer_at(step.first_line + line, place).where;
}

void describe_weights(Ledger& ledger, const ValueStep& step, int line, int place, Suspicion& suspicion) {
  WrongWeights(ledger, step, line, place, suspicion).describe();
}

}  // namespace fmha::explaining
