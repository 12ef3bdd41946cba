#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "expression/formula.hpp"
#include "problem/file_tables.hpp"
#include "problem/problem.hpp"

namespace fmha {

/// An expression is malformed, or has no value for some pair.
class RuleError : public InputError {
 public:
  RuleError(const char* axis, const std::string& why) : InputError("{}", why), axis_(axis) {}
  const char* axis() const { return axis_; }

 private:
  const char* axis_;
};

/// A query of one head, and a key.
struct Pair {
  int64_t batch;
  int64_t head;
  int64_t query;
  int64_t key;
};

struct PairBox {
  int64_t batch;
  KeyRange heads;
  KeyRange queries;
  KeyRange keys;
};

/// How many of a box's pairs are visible.
enum class Cover : uint8_t { kNone, kSome, kAll };

/// That of the ALiBi paper, also for a count of heads that is no power of two.
double alibi_slope(int64_t head, int64_t heads);

/// What a problem does to single pairs: the masks that are no range of keys, and the changes to logits. An expression
/// is evaluated only for pairs that the other masks leave. Anything here may throw RuleError.
class PairRules {
 public:
  /// A logit, and how far from it a kernel's may be.
  struct Logit {
    double value;
    double error;
  };

  struct Counts {
    int64_t pairs = 0;  ///< that are visible, over all sequences and heads
    int64_t keys = 0;   ///< that some query sees, over all sequences and KV heads
  };

  /// Null for a problem that has none. The last few are kept.
  static std::shared_ptr<const PairRules> of(const Problem& problem);
  explicit PairRules(Problem problem);

  /// For a pair in its query's range of keys.
  bool shows(const Pair& pair) const;
  /// These three are for a visible pair.
  double alibi_bias(const Pair& pair) const;
  double rescored(const Pair& pair, double logit) const;
  /// By the expression, and then by ALiBi.
  Logit changed(const Pair& pair, Logit logit) const;

  /// Under all the problem's masks. What lies outside the sequence does not count.
  Cover cover(const PairBox& box) const;
  /// Calls `visit` with boxes that hold each visible pair of `box` once.
  void for_each_visible(const PairBox& box, const std::function<void(const PairBox&)>& visit) const;
  /// The first call proves that the expressions have a value for every pair, whatever its logit.
  const Counts& counts() const;

  /// How many sequences, and heads, have a mask of their own: 1 or all.
  int64_t mask_batches() const { return mask_batches_; }
  int64_t mask_heads() const { return mask_heads_; }

  // For compiled code. A source is empty where there is no rule.
  std::string mask_source() const { return whole_mask_ ? whole_mask_->source() : ""; }
  std::string score_source() const { return score_ ? score_->source() : ""; }
  const std::vector<int32_t>& look_ups() const { return look_ups_; }
  bool needs_64_bits() const;
  /// fp32 could then decide a pair otherwise than the reference does.
  bool mask_has_reals() const { return mask_ && mask_->has_reals(); }
  bool reads_table(const std::string& name) const { return first_of_table_.contains(name); }

 private:
  /// Takes a box whose pairs are all visible or all hidden. False ends the walk.
  using Visit = std::function<bool(const PairBox&, bool is_visible)>;
  static constexpr size_t kVariables = 6;

  Formula parse(const char* axis, const std::string& text, bool sees_mask_bits = false);
  Formula::Table table_named(const std::string& name, bool sees_mask_bits);
  std::array<double, kVariables> point_of(const Pair& pair, double logit) const;
  std::array<Interval, kVariables> ranges_of(const PairBox& box, Interval logits) const;
  double value_of(const Formula& formula, const Pair& pair, double logit) const;
  Cover cover_at_a_glance(const PairBox& box) const;
  bool walk(const PairBox& box, const Visit& visit) const;
  PairBox clipped(PairBox box) const;
  int64_t seen_keys(const PairBox& box) const;
  void require_scores(const PairBox& box) const;
  Counts count() const;

  Problem problem_;
  const MaskBits* mask_bits_ = nullptr;
  std::vector<int32_t> look_ups_;
  std::map<std::string, int64_t> first_of_table_;
  std::optional<Formula> mask_;
  std::optional<Formula> whole_mask_;  ///< with the file's bits too, which the host reads more quickly by themselves
  std::optional<Formula> score_;
  std::vector<double> slopes_;
  int64_t mask_batches_ = 1;
  int64_t mask_heads_ = 1;
  mutable std::mutex counting_;
  mutable std::optional<Counts> counts_;
};

}  // namespace fmha
