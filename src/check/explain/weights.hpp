#pragma once

#include <span>

#include "check/explain/ledger.hpp"

namespace fmha::explaining {

/// Anything smaller may stand for zero: a polynomial's exp2 does not reach it.
inline constexpr float kNoWeight = 1e-30F;

/// One row of P beside exp(logit). They need only be in proportion, since any maximum gives the same softmax.
struct RowFit {
  Range offset;
  int weights = 0;  ///< that are not zero
  int misfit = -1;  ///< the first place that no offset explains
  int hidden = -1;  ///< the first place that has a weight, though the query does not see its key
  int dropped = 0;  ///< zeros for keys that it sees
  bool sees_any = false;

  /// Fewer weights are in proportion to almost anything.
  bool is_evidence() const { return misfit < 0 && weights >= 3; }
};

/// What log(P) - logit is, for a weight that is not zero. Empty if no exponential is like it.
Range offset_of(const Ledger& ledger, float weight, Spacing spacing, double logit);

/// Places whose key is negative are left out.
RowFit fit_row(Ledger& ledger, const Lines& p, int line, int query, std::span<const int> keys);

/// An MMA that is one step of O = P V, or of its transpose, with the queries that some of its rows are taken for.
struct ValueStep {
  const Mma& mma;
  const Operand& v_operand;
  const Match& v;
  int first_line = 0;  ///< of P
  QueryTile* tile = nullptr;
  int first_of_tile = 0;
  std::span<const int> queries;

  const Operand& p_operand() const { return mma.partner_of(v_operand); }
  Lines p() const { return own(p_operand().rows()); }
  /// Without lines if the MMA does not accumulate.
  Lines c() const { return mma.c.values.empty() ? Lines{} : own(mma.by_rows_of(p_operand(), mma.c)); }
  Lines d() const { return own(mma.by_rows_of(p_operand(), mma.d.values)); }

  /// The last step of the S of this key. Null if there was none.
  const Mma* scores_of(int key) const;
  /// Whether these rows have met this key in these columns of V before.
  bool has_used(int key) const { return tile->used.contains({first_of_tile, key, v.columns[0]}); }

 private:
  Lines own(const Lines& lines) const { return lines.some(first_line, static_cast<int>(queries.size())); }
};

}  // namespace fmha::explaining
