#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <vector>

#include "check/bounds.hpp"
#include "check/tensors.hpp"

namespace fmha {

inline constexpr double kNoClaim = std::numeric_limits<double>::quiet_NaN();

/// A row of O and its LSE, as some kernel would compute them with no rounding.
struct Guess {
  std::vector<double> o;
  double lse;  ///< or kNoClaim
};

/// A softmax over some of the keys, not yet divided by its sum.
struct Partial {
  explicit Partial(int64_t columns) : values(columns) {}

  /// Multiplies the weight and the values.
  void scale(double factor);
  /// Takes in another, whose maximum must not be far above this one's.
  void add(const Partial& other);
  Partial merged_with(const Partial& other) const;
  Guess finish() const;

  double maximum = -std::numeric_limits<double>::infinity();
  double weight = 0;
  std::vector<double> values;
  std::optional<double> sink;  ///< joins the sum in `finish`
  bool lse_without_sink = false;
};

/// The keys that a list names, then those of a range.
std::vector<int64_t> keys_in(std::span<const int32_t> list, KeyRange range);

/// One query's attention in pieces, to be put together wrongly. A row with a list is modelled as unmasked, and its
/// keys are places: those of the list, then those of its window.
class RowModel {
 public:
  using LogitOf = std::function<double(int64_t key)>;
  using ValueOf = std::function<void(int64_t key, double* row)>;

  /// What becomes of a key's logit under the problem's pair rules: -inf if it is hidden.
  using Rule = std::function<double(int64_t key, double logit)>;

  /// Where keys and values come from.
  struct Source {
    int64_t batch;
    int64_t kv_head;
  };

  RowModel(const Problem& problem, const Inputs& inputs, const RowId& row, bool prescaled_q,
           bool lse_without_sink = false);

  /// Every sum of this model is taken under that rule, in place of the right one.
  RowModel under(Rule rule) const;

  /// With the lengths of the row's own sequence as `sq` and `sk`.
  const Problem& problem() const { return problem_; }
  /// The longest sequence's, to which K and V are padded.
  int64_t padded_keys() const { return places_.empty() ? whole_.sk : problem_.sk; }
  const Problem& whole_problem() const { return whole_; }
  /// The row's own, whether or not it has a list too.
  Sequence whole_sequence() const { return whole_.sequence(row_.batch); }
  /// The row of K and V that a key is, or kNoKey.
  int64_t stored_key(int64_t key) const { return key >= 0 && key < std::ssize(places_) ? places_[key] : key; }
  bool is_gap(int64_t key) const { return stored_key(key) == kNoKey; }
  const Inputs& inputs() const { return inputs_; }
  const RowId& row() const { return row_; }
  Source source() const { return {row_.batch, row_.head / problem_.group()}; }
  /// The end of what any query of the sequence sees.
  int64_t seen_keys() const { return problem_.visible_keys(problem_.sq - 1); }
  int64_t first_visible_key() const { return problem_.first_visible_key(row_.token); }
  int64_t visible_keys() const { return problem_.visible_keys(row_.token); }
  int64_t last_tile_start(int64_t tile_keys) const {
    return std::max<int64_t>(visible_keys() - 1, 0) / tile_keys * tile_keys;
  }

  // Keys outside the tensor are zero, as a tensor map reads them.
  double product(int64_t key) const { return key >= 0 && key < problem_.sk ? products_[key] : 0; }
  /// The scaled product, after the softcap.
  double logit(int64_t key) const { return capped(problem_, product(key)); }
  double value(int64_t key, int64_t column) const;
  void read_value(const Source& from, int64_t key, double* row) const;
  void read_stored_value(const Source& from, int64_t stored, double* row) const;
  /// The scaled products with another head's keys, padding included, or from only the columns [first_column,
  /// end_column).
  std::vector<double> products_of(const Source& from, int64_t first_column, int64_t end_column) const;

  /// Over the keys [begin, end). The right logits and values stand in for a function that is left out.
  Partial sum_ignoring_window(int64_t begin, int64_t end, const LogitOf& logit_of = {},
                              const ValueOf& value_of = {}) const;
  /// The same, less any keys to the left of the window.
  Partial sum(int64_t begin, int64_t end, const LogitOf& logit_of = {}, const ValueOf& value_of = {}) const;
  /// The same, over the visible keys.
  Guess attend(const LogitOf& logit_of = {}, const ValueOf& value_of = {}) const;
  /// Over these rows of K and V, whatever the mask and the list. One outside the sequence is read as zeros.
  Guess attend_stored(const std::vector<int64_t>& stored) const;
  /// Over the row's own keys, where these give the stored columns of a row of K and of V.
  Guess attend_read_by(const ValueOf& read_key, const ValueOf& read_value) const;
  /// The right sums, for each tile that the problem has. A tile that the row does not see is empty.
  std::vector<Partial> tiles(int64_t tile_keys) const;

 private:
  double ruled(int64_t key, double logit) const;
  Partial sum_over(int64_t begin, int64_t end, const LogitOf& logit_of, const ValueOf& value_of) const;

  const Problem& whole_;
  std::vector<int32_t> places_;  ///< empty without a list
  Problem problem_;
  const Inputs& inputs_;
  RowId row_;
  bool lse_without_sink_;
  std::vector<double> query_;
  std::vector<double> products_;
  Rule rule_;  ///< null without pair rules
};

}  // namespace fmha
