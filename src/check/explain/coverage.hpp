#pragma once

#include "check/explain/ledger.hpp"

namespace fmha::explaining {

/// What the MMAs have left undone for one query, or done too often. Each is a key, or -1.
struct RowCoverage {
  int unscored = -1;
  int untaken = -1;
  int retaken = -1;
  int unmasked = -1;
};

/// Under the mask of `attention`, which need not be the ledger's. A key whose weight rounds to zero may be left out.
/// With no mask known, it is the keys that the kernel took in some columns and not in others.
RowCoverage coverage_of(Ledger& ledger, const Attention& attention, int query);

/// One row of O, from the keys that its query sees.
struct Answer {
  std::vector<float> o;
  double error = 0;  ///< the length of the difference that rounding explains
};

Answer answer_for(Ledger& ledger, const Attention& attention, int query);

}  // namespace fmha::explaining
