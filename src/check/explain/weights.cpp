#include "check/explain/weights.hpp"

#include "check/bounds.hpp"

namespace fmha::explaining {
namespace {

/// How far a right kernel's logit may be off. A wrong layout is off by far more, so this is generous.
double logit_error(const Ledger& ledger, double logit) {
  constexpr double kOfExp = 1e-3;
  constexpr double kOfSum = 0x1p-20;
  constexpr double kOfFp8Sum = 0x1p-11;  // Hopper keeps 13 bits
  constexpr double kTypicalLogit = 3;    // terms of this size may cancel to a small logit
  const Attention& attention = ledger.attention;
  const double relative = (attention.problem.dtype == DType::kFp8 ? kOfFp8Sum : kOfSum) + ledger.input_error +
                          attention.scale_error + (attention.problem.softcap ? WeightError::kTanhRelativeError : 0);
  return kOfExp + relative * (std::abs(logit) + kTypicalLogit);
}

}  // namespace

Range offset_of(const Ledger& ledger, float weight, Spacing spacing, double logit) {
  if (!(weight > 0) || std::isinf(weight)) return {1, 0};
  const double step = spacing.at(weight);
  const double error = logit_error(ledger, logit);
  return {std::log(std::max(weight - step, 0.0)) - logit - error, std::log(weight + step) - logit + error};
}

RowFit fit_row(Ledger& ledger, const Lines& p, int line, int query, std::span<const int> keys) {
  RowFit fit;
  for (int place = 0; place < p.length; ++place) {
    if (keys[place] < 0) continue;
    const float weight = p.at(line, place);
    const bool is_seen = ledger.attention.times_seen(query, keys[place]) > 0;
    fit.sees_any |= is_seen;
    if (std::abs(weight) <= kNoWeight) {
      fit.dropped += is_seen ? 1 : 0;
      continue;
    }
    ++fit.weights;
    if (!is_seen && fit.hidden < 0) fit.hidden = place;
    if (fit.misfit >= 0) continue;
    fit.offset = fit.offset.meet(offset_of(ledger, weight, p.spacing, ledger.logit(query, keys[place])));
    if (fit.offset.is_empty()) fit.misfit = place;
  }
  return fit;
}

const Mma* ValueStep::scores_of(int key) const {
  const auto found = tile->score_of.find(key);
  return found != tile->score_of.end() ? found->second : nullptr;
}

}  // namespace fmha::explaining
