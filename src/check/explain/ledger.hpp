#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <limits>
#include <map>
#include <memory>
#include <set>
#include <tuple>
#include <unordered_map>

#include "check/explain/attention.hpp"
#include "check/explain/recording.hpp"
#include "check/explain/row_finder.hpp"
#include "core/explanation.hpp"

namespace fmha::explaining {

/// How far the kernel has come with one query and one key.
struct Pair {
  double product = std::numeric_limits<double>::quiet_NaN();  ///< the reference's, once it is needed
  const Mma* zeroed_by = nullptr;                             ///< a P V whose P was zero here
  int32_t scored = 0;                                         ///< columns of Q and K that were multiplied
  int32_t taken = 0;                                          ///< columns of V that were added with the right weight
};

/// What a number can be, given the rounding of all that shows it.
struct Range {
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();

  bool is_empty() const { return !(low <= high); }
  double middle() const { return std::isfinite(low) ? (low + high) / 2 : high; }
  Range meet(const Range& other) const { return {std::max(low, other.low), std::min(high, other.high)}; }
};

/// Queries that some Q K^T had in one operand. A P does not show whose rows it has, but they are likely such a tile's.
struct QueryTile {
  const Mma* first = nullptr;
  int first_row = 0;                             ///< of that operand
  std::vector<int> queries;                      ///< negative for padding
  std::vector<int> keys;                         ///< that they were multiplied by, in that order
  std::unordered_map<int, const Mma*> score_of;  ///< by key: the last step of its S
  std::set<std::tuple<int, int, int>> used;      ///< by P V: the first of these rows, a key, the first column of V
};

/// Some columns of one query's O, as a P V left them.
struct PartialSum {
  Columns columns;
  std::vector<float> values;
  Range offset;  ///< of log(P) from the logit: minus the maximum that the kernel subtracts, whichever it uses
  const Mma* first = nullptr;  ///< which started from zero
  const Mma* last = nullptr;
  const Mma* last_scores = nullptr;  ///< the S behind the P of `last`
};

/// Something that does not fit. Right kernels compute garbage too, in rows and columns that they drop, so it counts
/// only if it had the effect that it should have.
struct Suspicion {
  enum class Effect : uint8_t {
    kUnscored,    ///< the query lacks a part of S: for the key, if there is one. With no query, any will do
    kUntaken,     ///< it lacks a part of P V
    kWrongOutput  ///< its O is wrong
  };

  AttentionStage stage;
  Effect effect;
  const Mma* mma;
  int query = -1;
  bool is_weak = false;  ///< padding could look the same
  int key = -1;
  std::string message;
  std::optional<Where> stored_at;
};

/// What is known of a kernel after some of its MMAs.
class Ledger {
 public:
  Ledger(const Attention& its_attention, const Recording& its_recording);

  Pair& pair(int query, int key);
  /// Null if no MMA has come near it.
  const Pair* find_pair(int query, int key) const;
  double product(int query, int key);
  double logit(int query, int key) { return attention.logit_of(product(query, key)); }

  /// Keeps the first few of each kind. `describe` completes those, which can take long.
  void suspect(Suspicion suspicion, const std::function<void(Suspicion&)>& describe);

  const Attention& attention;
  const Recording& recording;
  RowFinder queries;
  RowFinder keys;
  RowFinder values;

  std::deque<QueryTile> tiles;                    ///< of the cluster in hand
  std::vector<std::vector<PartialSum>> partials;  ///< by query
  std::vector<Suspicion> suspicions;              ///< in the order of the MMAs
  std::set<const Mma*> score_steps;
  const Mma* first_scores = nullptr;
  const Mma* first_values = nullptr;
  float input_error = 0;  ///< relative, where Q or K was scaled and rounded again
  Spacing spacing_of_p;
  std::optional<Columns> permuted_columns;  ///< of V, which the epilogue must undo
  std::optional<Range> shown_scale;         ///< where P fits another scale than the reference's
  bool has_other_logits = false;            ///< P is in the right layout, but made by an unknown function of S

 private:
  static constexpr int kPageKeys = 64;
  using Page = std::array<Pair, kPageKeys>;

  std::vector<std::vector<std::unique_ptr<Page>>> pages_;
  std::map<std::tuple<AttentionStage, Suspicion::Effect, bool>, std::vector<uint32_t>> suspected_pcs_;
};

}  // namespace fmha::explaining
