#include "check/diagnosis/diagnose.hpp"

#include <algorithm>
#include <utility>

#include "check/diagnosis/matching.hpp"
#include "check/diagnosis/region.hpp"
#include "check/diagnosis/symptoms.hpp"
#include "check/patterns.hpp"

namespace fmha {
namespace {

constexpr int64_t kMaxFittedRows = 32;
constexpr int64_t kMaxModelledRows = 8;
constexpr int64_t kModelledElements = int64_t{1} << 22;  // of V, over all rows: each is read some hundred times

enum class Certainty : uint8_t { kUnknown, kLoose, kNamed };

Certainty certainty_of(std::string_view cause) {
  if (cause == "unknown") return Certainty::kUnknown;
  const bool loose = cause == "zeros" || cause == "row-factor" || cause == "not-finite" || cause == "rounding-bias";
  return loose ? Certainty::kLoose : Certainty::kNamed;
}

/// A fault that is plain on N(0,1) data and fits nothing there is none of the known ones. The other patterns put
/// all weight on a few keys, where unrelated faults can agree by chance.
bool is_settled(const Diagnosis& diagnosis) {
  constexpr double kPlainRatio = 30;
  const auto is_plain = [](const std::vector<double>& ratios) { return std::ranges::max(ratios) > kPlainRatio; };
  return certainty_of(diagnosis.cause) == Certainty::kNamed ||
         (diagnosis.inputs == name_of(Pattern::kGauss) && std::ranges::any_of(diagnosis.map.ratios, is_plain));
}

KernelTraits traits_from(const std::map<std::string, int64_t>& tuning) {
  const auto with_own_first = [&](const char* axis, std::vector<int64_t> usual) {
    if (const auto own = tuning.find(axis); own != tuning.end() && own->second > 1) {
      std::erase(usual, own->second);
      usual.insert(usual.begin(), own->second);
    }
    return usual;
  };
  return {.tile_keys = with_own_first("tile_n", {128, 64, 32}), .splits = with_own_first("splits", {2, 3, 4, 8})};
}

LikelyCause explain(const Evidence& evidence, const Comparison& comparison, const RowId& worst,
                    const KernelTraits& kernel) {
  const std::vector<RowEvidence> rows = evidence.wrong_rows(worst, kMaxFittedRows);
  if (const RowEvidence row = evidence.row(worst); row.is_wrong())
    if (auto found = explain_non_finite(evidence, rows.empty() || rows[0].id != worst ? std::vector{row} : rows))
      return *found;
  if (rows.empty()) {
    if (comparison.gain_ratio > 1)
      return {"rounding-bias", "a bias in rounding, such as P or O cut off and not rounded"};
    return {"unknown", ""};
  }
  // Zeros lie near any fault that keeps little of O, and would be mistaken for it.
  if (auto found = explain_loosely(rows); found && found->cause == "zeros") return *found;
  const Problem& problem = evidence.problem;
  const int64_t affordable =
      kModelledElements / ((problem.has_topk() ? longest_row(problem) : problem.sk) * problem.hdv);
  const Matches matches = match_known_faults(
      evidence, evidence.wrong_rows_of_head(rows[0].id, std::clamp<int64_t>(affordable, 1, kMaxModelledRows)), kernel);
  if (matches.whole) return *matches.whole;
  if (auto found = explain_misplacement(evidence, rows)) return *found;
  if (auto found = explain_one_factor(rows)) return *found;
  if (matches.o_only) return *matches.o_only;
  return explain_loosely(rows).value_or(LikelyCause{"unknown", ""});
}

}  // namespace

void improve_diagnosis(std::optional<Diagnosis>& diagnosis, const Evidence& evidence, const Comparison& comparison,
                       const std::map<std::string, int64_t>& tuning) {
  if (diagnosis && is_settled(*diagnosis)) return;
  const RowId worst{comparison.worst->batch, comparison.worst->row, comparison.worst->head};
  LikelyCause explanation = explain(evidence, comparison, worst, traits_from(tuning));
  if (diagnosis && certainty_of(explanation.cause) <= certainty_of(diagnosis->cause)) return;
  diagnosis = {.inputs = comparison.inputs,
               .where = describe_region(evidence),
               .cause = std::move(explanation.cause),
               .explanation = std::move(explanation.words),
               .map = map_errors(evidence, worst.batch, worst.head)};
}

}  // namespace fmha
