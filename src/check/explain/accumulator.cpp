#include "check/explain/accumulator.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "check/explain/phrases.hpp"
#include "check/explain/wrong_weights.hpp"

namespace fmha::explaining {
namespace {

/// Admits sums in fp16.
constexpr double kSumTolerance = 2e-3;

/// Without the columns past V's last. Empty if there are no lines.
std::vector<float> real_part(const Lines& sums, int line, const Columns& columns) {
  std::vector<float> values;
  for (int place = 0; place < sums.length && columns[place] != kPadding; ++place)
    values.push_back(sums.at(line, place));
  return values;
}

bool is_cleared(const std::vector<float>& values) {
  return std::ranges::all_of(values, [](float value) { return std::abs(value) <= kNoWeight; });
}

struct Continuation {
  PartialSum* sum = nullptr;
  double factor = 0;
};

Continuation continuation_in(std::vector<PartialSum>& sums, const Columns& columns, const std::vector<float>& c) {
  for (PartialSum& sum : std::views::reverse(sums))
    if (sum.columns == columns)
      if (const std::optional<double> factor = factor_between(sum.values, c, kSumTolerance); factor > 0)
        return {&sum, *factor};
  return {};
}

/// Describes a line of C that is no multiple of its query's sum so far.
class BrokenSum {
 public:
  BrokenSum(Ledger& ledger, const ValueStep& step, int query, const std::vector<float>& c, Suspicion& suspicion)
      : ledger_(ledger),
        step_(step),
        mma_(step.mma),
        query_(query),
        c_(c),
        suspicion_(suspicion),
        lead_(fmt::format("P and V at {} are right, but the accumulator that they are added to", mma_.where.text())) {}

  void describe() {
    for (const PartialSum& sum : ledger_.partials[query_])
      if (sum.columns == step_.v.columns && sum.last->has_holder_of(mma_)) before_ = &sum;
    if (is_overwritten() || has_other_columns() || is_of_other_query()) return;
    if (before_ != nullptr) return describe_change();
    suspicion_.message = fmt::format(
        "{} holds {} before the first P V of {}. That step must not accumulate, or else O must be cleared first.",
        lead_, std::ranges::all_of(c_, [](float value) { return std::isfinite(value); }) ? "other values" : "NaN",
        ledger_.attention.query_name(query_));
    blame_writer(0);
  }

 private:
  bool is_overwritten() {
    for (size_t index = mma_.index - 1; before_ != nullptr && index > before_->last->index; --index) {
      const Mma& other = ledger_.recording.mmas[index];
      const bool is_own = other.d.tmem.column == mma_.d.tmem.column && other.where.pc == before_->last->where.pc;
      if (!other.overlaps(mma_) || is_own) continue;
      suspicion_.message = fmt::format("{} was overwritten. O lies in {}, and the MMA at {} writes {}.", lead_,
                                       tmem_columns(mma_.d.tmem.column, mma_.d.values.columns), other.where.text(),
                                       tmem_columns(other.d.tmem.column, other.d.values.columns));
      suspicion_.stored_at = other.where;
      return true;
    }
    return false;
  }

  bool has_other_columns() {
    for (const PartialSum& sum : ledger_.partials[query_]) {
      if (!factor_between(sum.values, c_, kSumTolerance) || sum.columns == step_.v.columns) continue;
      suspicion_.stage = AttentionStage::kOperands;
      suspicion_.message =
          fmt::format("{} is columns {} of V, and is added to columns {} of O.{}", subject(mma_, step_.v_operand),
                      listed(step_.v.columns), listed(sum.columns), origin_of(step_.v_operand, 0, 0));
      suspicion_.stored_at = step_.v_operand.writer_at(0, 0).where;
      return true;
    }
    return false;
  }

  bool is_of_other_query() {
    for (int other = 0; other < std::ssize(ledger_.partials); ++other) {
      if (continuation_in(ledger_.partials[other], step_.v.columns, c_).sum == nullptr) continue;
      suspicion_.message = fmt::format("{} holds the O of {} in the row of {}.", lead_,
                                       ledger_.attention.query_name(other), ledger_.attention.query_name(query_));
      blame_writer(0);
      return true;
    }
    return false;
  }

  /// Finds the factor that most columns have, and names the others.
  void describe_change() {
    const std::vector<float>& before = before_->values;
    const auto others_under = [&](double factor) {
      std::vector<int> places;
      for (int place = 0; place < std::ssize(c_); ++place)
        if (!(std::abs(c_[place] - factor * before[place]) <= kSumTolerance * std::abs(factor * before[place])))
          places.push_back(place);
      return places;
    };
    double factor = 1;
    for (size_t place = 0; place < c_.size(); ++place)
      if (const double own = double{c_[place]} / before[place];
          own > 0 && others_under(own).size() < others_under(factor).size())
        factor = own;
    const std::vector<int> places = others_under(factor);
    const std::string lead = fmt::format("{} is not what the P V at {} left for {}", lead_, before_->last->where.text(),
                                         ledger_.attention.query_name(query_));
    if (places.empty() || places.size() + 2 >= c_.size()) {
      suspicion_.message = lead + ", nor any multiple of it.";
      return blame_writer(0);
    }
    std::vector<int> columns;
    for (const int place : places) columns.push_back(step_.v.columns[place]);
    const double own = double{c_[places[0]]} / before[places[0]];
    const bool has_two_factors = others_under(own).size() + places.size() == c_.size();
    suspicion_.message =
        fmt::format("{}: columns {} {}, and the others were multiplied by {:.3g}.", lead, listed(columns),
                    has_two_factors ? fmt::format("were multiplied by {:.3g}", own) : "hold other values", factor);
    blame_writer(places[0]);
  }

  void blame_writer(int place) {
    const uint32_t column = mma_.d.tmem.column + (&step_.v_operand == &mma_.b ? place : 0);
    for (const WrittenColumns& written : mma_.tmem_before) {
      if (column < written.first || column >= written.end || !written.writer.where) continue;
      suspicion_.stored_at = written.writer.where;
      suspicion_.message +=
          fmt::format(" Column {} of tensor memory was last written at {}.", column, written.writer.where->text());
    }
  }

  Ledger& ledger_;
  const ValueStep& step_;
  const Mma& mma_;
  int query_;
  const std::vector<float>& c_;
  Suspicion& suspicion_;
  std::string lead_;
  const PartialSum* before_ = nullptr;
};

void describe_rescale(const Ledger& ledger, const ValueStep& step, int line, const Continuation& found, double wanted,
                      const Mma* scores, Suspicion& suspicion) {
  const std::string query = ledger.attention.query_name(step.queries[line]);
  if (scores != nullptr && scores == found.sum->last_scores && found.factor == 1)
    return blame_weights(step, line, 0,
                         fmt::format("has two maxima within one tile: for {}, {} are {:.3g} times as large as the keys "
                                     "before them allow.",
                                     query, listed_keys(ledger.attention, step.v.rows), wanted),
                         suspicion);
  suspicion.message = fmt::format(
      "P and V at {} are right, but the accumulator {}. With {}, the maximum of {} moves so that its O must be "
      "multiplied by {:.3g}{}.",
      step.mma.where.text(), found.factor == 1 ? "was not rescaled" : "was rescaled wrongly",
      listed_keys(ledger.attention, step.v.rows), query, wanted,
      found.factor == 1 ? "" : fmt::format(", and it was multiplied by {:.3g}", found.factor));
  for (const WrittenColumns& written : step.mma.tmem_before)
    if (found.factor != 1 && written.first <= step.mma.d.tmem.column && step.mma.d.tmem.column < written.end)
      suspicion.stored_at = written.writer.where;
}

}  // namespace

std::optional<double> factor_between(std::span<const float> from, std::span<const float> to, double tolerance) {
  if (from.size() != to.size()) return std::nullopt;
  double cross = 0;
  double square = 0;
  double largest = 0;
  for (size_t i = 0; i < from.size(); ++i) {
    cross += double{from[i]} * to[i];
    square += double{from[i]} * from[i];
    largest = std::max<double>(largest, std::abs(to[i]));
  }
  const double factor = cross / square;
  for (size_t i = 0; i < from.size(); ++i)
    if (!(std::abs(to[i] - factor * from[i]) <= tolerance * largest)) return std::nullopt;
  return factor;
}

bool continues_sum(Ledger& ledger, const ValueStep& step, int line) {
  const std::vector<float> c = real_part(step.c(), line, step.v.columns);
  return !is_cleared(c) && continuation_in(ledger.partials[step.queries[line]], step.v.columns, c).sum != nullptr;
}

void follow_sum(Ledger& ledger, const ValueStep& step, int line, Range offset, bool is_weak) {
  const int query = step.queries[line];
  const Columns& columns = step.v.columns;
  const std::vector<float> c = real_part(step.c(), line, columns);
  const Mma* scores = step.scores_of(std::ranges::max(step.v.rows));
  const Suspicion blank{AttentionStage::kAccumulator, Suspicion::Effect::kWrongOutput, &step.mma, query, is_weak};

  std::vector<PartialSum>& sums = ledger.partials[query];
  Continuation found;
  if (!is_cleared(c)) {
    found = continuation_in(sums, columns, c);
    if (found.sum == nullptr)
      ledger.suspect(blank, [&](Suspicion& suspicion) { BrokenSum(ledger, step, query, c, suspicion).describe(); });
  }
  if (found.sum != nullptr) {
    const double shift = std::log(found.factor);
    const double slack = found.factor == 1 ? 0 : kSumTolerance;
    const Range both = offset.meet({found.sum->offset.low + shift - slack, found.sum->offset.high + shift + slack});
    if (both.is_empty())
      ledger.suspect(blank, [&](Suspicion& suspicion) {
        describe_rescale(ledger, step, line, found, std::exp(offset.middle() - found.sum->offset.middle()), scores,
                         suspicion);
      });
    else
      offset = both;
  }
  PartialSum& sum =
      found.sum != nullptr ? *found.sum : sums.emplace_back(PartialSum{.columns = columns, .first = &step.mma});
  sum.values = real_part(step.d(), line, columns);
  sum.offset = offset;
  sum.last = &step.mma;
  sum.last_scores = scores;
}

}  // namespace fmha::explaining
