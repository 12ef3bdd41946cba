#include "check/explain/conclusion.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "check/explain/matcher.hpp"
#include "check/explain/output.hpp"
#include "check/explain/phrases.hpp"
#include "core/text.hpp"

namespace fmha::explaining {
namespace {

using enum AttentionStage;

std::vector<AttentionStage> first_stages(int count) {
  std::vector<AttentionStage> stages;
  for (int stage = 0; stage < count; ++stage) stages.push_back(static_cast<AttentionStage>(stage));
  return stages;
}

/// The line that is shown may call the one that is to be mended.
std::string calls_to(std::string_view noun, const std::optional<Where>& where) {
  const std::string lines = where ? where->inlined_lines() : "";
  return lines.empty() ? "" : fmt::format(" The {} is inlined: {}.", noun, lines);
}

class Conclusion {
 public:
  Conclusion(Ledger& ledger, const Attention& attention, const Output& output)
      : ledger_(ledger), attention_(attention), output_(output) {
    for (int query = 0; query < attention.q.rows; ++query) rows_.push_back(coverage_of(ledger, attention, query));
    if (output.o && output.passed != true) check_.emplace(ledger, attention, *output.o);
    has_wrong_rows_ = check_ && check_->wrong_rows() > 0;
  }

  Explanation draw() const {
    if (!output_.has_completed) return for_cut_launch();
    const bool is_right = output_.passed.value_or(check_ && !has_wrong_rows_);
    if (is_right && attention_.knows_mask) return for_right_output();
    if (output_.only_lse_is_wrong && is_followed())
      return wrong(kOutput, std::nullopt, "Every MMA is right, and so is O. Only the LSE is wrong.");
    if (const Suspicion* suspicion = first_with_effect(false)) return wrong(*suspicion);
    if (query_with(&RowCoverage::unscored) || query_with(&RowCoverage::untaken)) {
      const Suspicion* suspicion = first_with_effect(true);
      return suspicion != nullptr && !is_only_zeroed() ? wrong(*suspicion) : for_missing_pair();
    }
    if (is_right) return for_right_output();
    if (!has_wrong_rows_) return for_unjudged_output();
    return for_wrong_output();
  }

 private:
  std::optional<int> query_with(int RowCoverage::* gap) const {
    const auto found = std::ranges::find_if(rows_, [&](const RowCoverage& row) { return row.*gap >= 0; });
    return found != rows_.end() ? std::optional(static_cast<int>(found - rows_.begin())) : std::nullopt;
  }

  /// With no mask to go by, nothing shows that a key was left out on purpose.
  bool lacks(int RowCoverage::* gap, int query) const {
    return !attention_.knows_mask || (query >= 0 ? rows_[query].*gap >= 0 : query_with(gap).has_value());
  }

  bool has_effect(const Suspicion& suspicion) const {
    switch (suspicion.effect) {
      case Suspicion::Effect::kUnscored:
        return suspicion.key >= 0 ? ledger_.pair(suspicion.query, suspicion.key).scored < attention_.k.columns
                                  : lacks(&RowCoverage::unscored, suspicion.query);
      case Suspicion::Effect::kUntaken: return lacks(&RowCoverage::untaken, suspicion.query);
      case Suspicion::Effect::kWrongOutput: break;
    }
    // Keys that it must not see are then likelier a wrong load than a wrong mask.
    if (suspicion.stage == kProbabilities && suspicion.query >= 0 && rows_[suspicion.query].unscored >= 0) return false;
    if (has_wrong_rows_)
      return suspicion.query < 0 || check_->is_wrong(suspicion.query) || suspicion.stage == kAccumulator;
    return output_.passed == false || (!check_ && suspicion.stage == kAccumulator);
  }

  const Suspicion* first_with_effect(bool is_weak) const {
    const auto found = std::ranges::find_if(ledger_.suspicions, [&](const Suspicion& suspicion) {
      return suspicion.is_weak == is_weak && has_effect(suspicion);
    });
    return found != ledger_.suspicions.end() ? &*found : nullptr;
  }

  bool has_broken_sum() const {
    return std::ranges::any_of(ledger_.suspicions, [](const Suspicion& suspicion) {
      return suspicion.stage == kAccumulator && !suspicion.is_weak;
    });
  }

  /// How many stages were seen to be right for every query and key.
  int stages_followed() const {
    if (ledger_.first_scores == nullptr || query_with(&RowCoverage::unscored)) return 0;
    if (ledger_.first_values == nullptr || query_with(&RowCoverage::untaken)) return static_cast<int>(kProbabilities);
    return static_cast<int>(has_broken_sum() ? kAccumulator : kOutput);
  }
  bool is_followed() const { return stages_followed() == static_cast<int>(kOutput); }

  std::string lead() const {
    return stages_followed() > 0 ? fmt::format("Q K^T at {} is right. ", ledger_.first_scores->where.text()) : "";
  }

  Explanation wrong(AttentionStage stage, const std::optional<Where>& where, const std::string& message) const {
    return {.stage = stage,
            .site = where ? where->site() : Site(),
            .message = message + calls_to(stage == kOutput ? "store" : "MMA", where),
            .right = first_stages(stage == kScores ? 1 : std::min(static_cast<int>(stage), stages_followed()))};
  }

  Explanation wrong(const Suspicion& suspicion) const {
    const bool is_of_scores = ledger_.score_steps.contains(suspicion.mma);
    Explanation explanation =
        wrong(suspicion.stage, suspicion.mma->where, (is_of_scores ? "" : lead()) + suspicion.message);
    if (suspicion.stored_at) explanation.stored_at = suspicion.stored_at->site();
    explanation.message += calls_to("writer", suspicion.stored_at);
    return explanation;
  }

  Explanation undecided(std::string message) const {
    return {.message = std::move(message), .right = first_stages(stages_followed())};
  }

  std::string all_mmas() const {
    return fmt::format("Q K^T at {} and P V at {} are right", ledger_.first_scores->where.text(),
                       ledger_.first_values->where.text());
  }

  /// Most is left undone, so that tells nothing.
  Explanation for_cut_launch() const {
    for (const Suspicion& suspicion : ledger_.suspicions)
      if (!suspicion.is_weak && suspicion.key < 0) return wrong(suspicion);
    return {.message = "No MMA before the fault is seen to be wrong."};
  }

  Explanation for_right_output() const {
    if (is_followed())
      return {.message = all_mmas() + ", and so is O.", .right = first_stages(static_cast<int>(kOutput) + 1)};
    Explanation explanation = undecided(
        lead() + fmt::format("O is right, but the kernel does something that could not be followed, from its {} on.",
                             name_of(static_cast<AttentionStage>(stages_followed()))));
    explanation.right.push_back(kOutput);
    return explanation;
  }

  Explanation for_unjudged_output() const {
    if (!is_followed()) return undecided(lead() + "No MMA was found to multiply P by V.");
    return undecided(all_mmas() + (output_.o ? ", to within the rounding of P. The error in O is too small to trace."
                                             : ". O was not found, so it is not checked."));
  }

  bool is_only_zeroed() const {
    const std::optional<int> query = query_with(&RowCoverage::untaken);
    return query && !query_with(&RowCoverage::unscored) &&
           ledger_.pair(*query, rows_[*query].untaken).zeroed_by != nullptr;
  }

  Explanation for_missing_pair() const {
    if (ledger_.first_scores == nullptr) return undecided("No MMA was found to multiply Q by K.");
    const std::optional<int> unscored = query_with(&RowCoverage::unscored);
    const int query = unscored ? *unscored : query_with(&RowCoverage::untaken).value_or(0);
    const int key = unscored ? rows_[query].unscored : rows_[query].untaken;
    const Pair& pair = ledger_.pair(query, key);
    const std::string query_name = attention_.query_name(query);
    const std::string key_name = attention_.key_name(key);
    if (unscored)
      return wrong(
          kOperands, ledger_.first_scores->where,
          fmt::format("Q K^T at {} is right as far as it goes, but it never multiplies {} by {}{}. A tile of Q "
                      "or K is left out, or another is loaded in its place.",
                      ledger_.first_scores->where.text(), query_name, key_name,
                      pair.scored > 0 ? " in all columns" : ""));
    if (ledger_.first_values == nullptr) return undecided(lead() + "No MMA was found to multiply P by V.");
    if (pair.zeroed_by != nullptr) {
      const Mma& mma = *pair.zeroed_by;
      const Operand& p = ledger_.values.find(mma.b.rows().transposed(), Search::kExact) ? mma.a : mma.b;
      return wrong(Suspicion{
          .stage = kProbabilities,
          .mma = &mma,
          .message = fmt::format("{} should be P, and is zero for {} and {}, which that query sees. {}{}",
                                 subject(mma, p), query_name, key_name,
                                 p.rows().is_zero() ? "The whole operand is zero." : "The mask hides too much.",
                                 origin_of(p, 0, 0)),
          .stored_at = p.writer_at(0, 0).where});
    }
    return wrong(
        kAccumulator, ledger_.first_values->where,
        lead() + fmt::format("P V at {} is right as far as it goes, but it adds {} columns of {} to the O of {}. "
                             "A step is left out.",
                             ledger_.first_values->where.text(),
                             pair.taken > 0 ? fmt::format("only {}", pair.taken) : "no", key_name, query_name));
  }

  Explanation for_wrong_output() const {
    if (!is_followed()) return undecided(lead() + "O is wrong, but the steps of P V could not be followed.");
    const OutputCheck::Cause cause = check_->cause();
    for (int query = 0; query < std::ssize(rows_) && !cause.is_specific; ++query)
      if (check_->is_wrong(query) && rows_[query].retaken >= 0)
        return wrong(
            kAccumulator, ledger_.first_values->where,
            lead() + fmt::format("P V at {} adds {} to the O of {} more than once.", ledger_.first_values->where.text(),
                                 attention_.key_name(rows_[query].retaken), attention_.query_name(query)));
    // A misfit that came on top of all the right steps, or weights for no key, which only enlarge the sum.
    for (const Suspicion& suspicion : ledger_.suspicions) {
      const bool is_extra = !cause.is_specific && suspicion.query >= 0 && check_->is_wrong(suspicion.query);
      if (is_extra || (suspicion.effect == Suspicion::Effect::kWrongOutput && suspicion.query < 0))
        return wrong(suspicion);
    }
    if (cause.mma != nullptr) return wrong(cause.stage, cause.mma->where, lead() + cause.message);
    return wrong(kOutput, output_.store, fmt::format("{}, but {}", all_mmas(), cause.message));
  }

  Ledger& ledger_;
  const Attention& attention_;
  const Output& output_;
  std::vector<RowCoverage> rows_;
  std::optional<OutputCheck> check_;
  bool has_wrong_rows_ = false;
};

}  // namespace

std::optional<std::string> why_not_followed(const Recording& recording) {
  if (recording.is_too_large())
    return fmt::format("Its MMAs take more than {} to record. Try fewer heads, queries or keys.",
                       format_bytes(static_cast<double>(Recording::kMaxBytes)));
  if (recording.mmas.empty()) return "It executed no MMA, so there is nothing to follow.";
  return std::nullopt;
}

Explanation conclude(Ledger& ledger, const Attention& attention, const Output& output) {
  if (ledger.queries.is_repetitive() || ledger.keys.is_repetitive() || ledger.values.is_repetitive())
    return {.message =
                "Q, K or V repeats its values, so they do not show where an operand came from. Try random ones."};
  Explanation explanation = Conclusion(ledger, attention, output).draw();
  explanation.message = printable(explanation.message);
  return explanation;
}

Explanation explain_recording(const Recording& recording, const Attention& attention, const Output& output) {
  if (std::optional<std::string> why = why_not_followed(recording)) return {.message = std::move(*why)};
  Ledger ledger(attention, recording);
  follow_mmas(ledger);
  return conclude(ledger, attention, output);
}

}  // namespace fmha::explaining
