#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>

#include "check/compare.hpp"
#include "check/expectation.hpp"
#include "check/patterns.hpp"
#include "check/repeated_heads.hpp"
#include "check/repeated_rows.hpp"
#include "check/unused_rows.hpp"

namespace fmha {

/// The most reference work for one pattern, in the units of `reference_cost`: a third of a second on one core.
/// It is the same on every machine, and so is the verdict.
inline constexpr double kPatternBudget = 4e9;
/// For the timed call that is judged after each sample.
inline constexpr double kQuickBudget = kPatternBudget / 32;
/// A user's own tensors cannot be made cheap, and are the only ones compared, so they get more.
inline constexpr double kFileBudget = 3e11;

struct TrialSettings {
  uint64_t seed = 1;
  double min_cosine = 0.999;
};

/// About the host memory that the answers to one pattern take.
double answer_bytes(const Problem& problem);

/// One set of inputs and the way to judge an output of them. Making a trial fills `inputs`, which must outlive it.
class Trial {
 public:
  static Trial of_pattern(Pattern pattern, const Problem& problem, const TrialSettings& settings, Inputs& inputs);
  /// Independent N(0,1) values at any size, because a card's power, and so its speed, depends on the data.
  static Trial for_timing(const Problem& problem, const TrialSettings& settings, Inputs& inputs);
  /// For such inputs that are already filled.
  static Trial of_timed_call(const Problem& problem, const TrialSettings& settings, const Inputs& inputs,
                             bool is_quick);
  /// For inputs that are already filled, with anything.
  static Trial of_file(const Problem& problem, const TrialSettings& settings, const Inputs& inputs,
                       double budget = kFileBudget);

  /// Data of unknown make is held to no cosine unless this asks for one: right answers near zero can have any.
  void require_cosine(double least) { criteria_.min_cosine = least; }

  const std::string& name() const { return criteria_.inputs; }
  /// Whether keys that no query sees should be NaN, for a kernel that tolerates it. N(0,1) and given data stay as they
  /// are.
  bool poisons_unseen_keys() const;

  /// Computed once for each kind of kernel, when first asked for.
  const Expectation& expectation(bool prescaled_q, bool lse_without_sink = false);
  Comparison judge(const Outputs& outputs, bool prescaled_q);
  /// Adds the comparison to `verdict`, and a diagnosis if it failed. The tuning gives that its clues.
  void judge_into(Verdict& verdict, const Outputs& outputs, bool prescaled_q,
                  const std::map<std::string, int64_t>& tuning = {});

 private:
  Trial(const Problem& problem, const Inputs& inputs, Criteria criteria, Bounds bounds, double budget, uint64_t seed);

  Problem problem_;
  const Inputs* inputs_;
  Criteria criteria_;
  Bounds bounds_;
  double budget_;
  uint64_t seed_;
  std::optional<Pattern> pattern_;
  std::optional<RepeatedRows> repeated_rows_;
  std::optional<RepeatedHeads> repeated_heads_;
  std::map<std::pair<bool, bool>, Expectation> expectations_;  ///< by the arguments of `expectation`
};

}  // namespace fmha
