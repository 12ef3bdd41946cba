#include "check/explain/output.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "check/explain/accumulator.hpp"
#include "check/explain/phrases.hpp"
#include "core/number_format.hpp"

namespace fmha::explaining {
namespace {

/// Of a row's largest value: a few roundings of a 16-bit O.
constexpr double kOutputTolerance = 0.02;

double distance_from(std::span<const float> got, const Answer& answer, double factor) {
  double squares = 0;
  for (size_t i = 0; i < got.size(); ++i) squares += std::pow(got[i] - factor * answer.o[i], 2);
  return std::isnan(squares) ? std::numeric_limits<double>::infinity() : std::sqrt(squares);
}

bool is_near(std::span<const float> got, const Answer& answer, double factor = 1) {
  return distance_from(got, answer, factor) <= std::abs(factor) * answer.error;
}

double best_factor(std::span<const float> got, const Answer& answer) {
  return factor_between(answer.o, got, std::numeric_limits<double>::max()).value_or(1);
}

}  // namespace

OutputCheck::OutputCheck(Ledger& ledger, const Attention& attention, const FloatMatrix& o)
    : ledger_(ledger), attention_(attention), o_(o) {
  std::vector<double> factors;
  for (int query = 0; query < o.rows; ++query)
    factors.push_back(best_factor(row(query), answers_.emplace_back(answer_for(ledger, attention, query))));
  std::ranges::sort(factors);
  const double factor = attention.value_scale ? 1 : factors[factors.size() / 2];
  double furthest = 0;
  for (int query = 0; query < o.rows; ++query) {
    is_wrong_.push_back(!attention.is_padding(query) && !is_near(row(query), answers_[query], factor) &&
                        (attention.knows_mask || !drops_sums(query)));
    const double distance = distance_from(row(query), answers_[query], factor) / answers_[query].error;
    if (!is_wrong_.back() || distance <= furthest) continue;
    furthest = distance;
    worst_ = query;
  }
}

std::span<const float> OutputCheck::row(int query) const {
  return std::span(o_.values).subspan(static_cast<size_t>(query) * o_.columns, o_.columns);
}

int OutputCheck::wrong_rows() const { return static_cast<int>(std::count(is_wrong_.begin(), is_wrong_.end(), true)); }

/// Whether O is one of the query's several sums. Where sequences are packed, a tile runs on into the next sequence,
/// and what it sums for those queries is rightly dropped.
bool OutputCheck::drops_sums(int query) const {
  const std::vector<PartialSum>& sums = ledger_.partials[query];
  return std::ranges::any_of(sums, [&](const PartialSum& sum) {
    std::vector<float> got(sum.values.size());
    for (size_t place = 0; place < got.size(); ++place) got[place] = o_.at(query, sum.columns[place]);
    return std::ranges::count(sums, sum.columns, &PartialSum::columns) > 1 &&
           factor_between(sum.values, got, kOutputTolerance) > 0;
  });
}

/// A kernel may start several sums for one query, and add them itself.
std::optional<OutputCheck::Cause> OutputCheck::lost_sums(int query) const {
  const std::vector<PartialSum>& all = ledger_.partials[query];
  std::vector<const PartialSum*> sums;
  for (const PartialSum& sum : all)
    if (sum.columns == all.front().columns) sums.push_back(&sum);
  if (sums.size() < 2) return std::nullopt;

  std::vector<float> got;
  std::vector<float> unweighted(sums[0]->values.size());
  for (size_t place = 0; place < unweighted.size(); ++place) {
    got.push_back(o_.at(query, sums[0]->columns[place]));
    for (const PartialSum* sum : sums) unweighted[place] += sum->values[place];
  }
  const auto is_like = [&](const std::vector<float>& values) {
    return factor_between(values, got, kOutputTolerance) > 0;
  };
  const auto only = std::ranges::find_if(sums, [&](const PartialSum* sum) { return is_like(sum->values); });
  const std::string name = attention_.query_name(query);
  const Mma* restart = sums.back()->first;
  if (!std::ranges::all_of(sums, [&](const PartialSum* sum) { return sum->last->has_holder_of(*restart); }))
    return Cause{.message = fmt::format("the {} partial sums of {} are merged wrongly{}.", sums.size(), name,
                                        only != sums.end() ? ": O is one of them alone" : "")};
  const std::string lead = fmt::format(
      "P and V at {} are right, but the MMA there starts a new sum, and the O of {} is", restart->where.text(), name);
  return Cause{AttentionStage::kAccumulator, restart,
               only != sums.end()    ? lead + " one such sum alone. The others are lost: it should accumulate."
               : is_like(unweighted) ? lead + " those sums added up with no rescale."
                                     : lead + " not those sums, each rescaled to the last maximum."};
}

/// Finds the column of the answers that each column of O is, over several rows.
std::optional<std::string> OutputCheck::moved_columns(int query) const {
  constexpr int kRows = 16;
  const int end = std::min(query + kRows, o_.rows);
  const int first = std::max(end - kRows, 0);
  double allowed = 0;
  for (int other = first; other < end; ++other) allowed += std::pow(answers_[other].error, 2) / o_.columns;
  std::vector<int> sources;
  std::vector<int> wrong;
  for (int column = 0; column < o_.columns; ++column) {
    const auto distance = [&](int source) {
      double squares = 0;
      for (int other = first; other < end; ++other)
        if (!attention_.is_padding(other)) squares += std::pow(o_.at(other, column) - answers_[other].o[source], 2);
      return squares;
    };
    int best = column;
    for (int source = 0; source < o_.columns && !(distance(column) <= allowed); ++source)
      if (distance(source) < distance(best)) best = source;
    if (best == column && distance(best) <= allowed) continue;
    wrong.push_back(column);
    sources.push_back(distance(best) <= allowed ? best : kStray);
  }
  if (wrong.empty()) return std::nullopt;
  if (std::ranges::count(sources, kStray) == 0)
    return fmt::format("columns {} of O hold what belongs in columns {}.{}", listed(wrong), listed(sources),
                       ledger_.permuted_columns
                           ? fmt::format(" The MMAs read V's columns in the order {}, which must be "
                                         "undone.",
                                         listed(*ledger_.permuted_columns))
                           : "");
  if (4 * std::ssize(wrong) > 3 * o_.columns) return std::nullopt;
  return fmt::format("columns {} of O are wrong for {}, and the others are right.", listed(wrong),
                     attention_.query_name(query));
}

std::optional<std::string> OutputCheck::other_row(int query) const {
  for (int other = 0; other < o_.rows; ++other)
    if (answers_[other].error > 0 && is_near(row(query), answers_[other]))
      return fmt::format(
          "the row of {} holds the O of {}. Either Q is loaded from the wrong row, or O is stored to it.",
          attention_.query_name(query), attention_.query_name(other));
  return std::nullopt;
}

std::optional<std::string> OutputCheck::other_type(int query) const {
  for (const auto& [stored, wanted] : {std::pair(DType::kFp16, DType::kBf16), std::pair(DType::kBf16, DType::kFp16)}) {
    std::vector<float> values;
    for (const float value : row(query)) values.push_back(decode(encode(value, wanted), stored));
    if (is_near(values, answers_[query]))
      return fmt::format("O is stored as {}, and should be {}.", name_of(stored), name_of(wanted));
  }
  return std::nullopt;
}

/// A swizzle moves the runs of each row in its own way, so no one order of columns fits several rows.
std::optional<std::string> OutputCheck::swizzled_row(int query) const {
  constexpr int kRun = RowFinder::kRun;
  std::vector<float> values(o_.columns);
  for (int flip = kRun; flip < o_.columns; flip += kRun) {
    if (o_.columns % (2 * std::bit_floor(static_cast<unsigned>(flip))) != 0) break;
    for (int column = 0; column < o_.columns; ++column) values[column] = o_.at(query, column ^ flip);
    if (is_near(values, answers_[query]))
      return fmt::format(
          "the O of {} starts with columns {}-{}, and other rows have other orders. That is what a tile looks like "
          "when it is stored with another swizzle than it is copied out with.",
          attention_.query_name(query), flip, flip + kRun - 1);
  }
  return std::nullopt;
}

/// The threads that share a row each divide their own columns.
std::optional<std::string> OutputCheck::several_factors(int query) const {
  constexpr size_t kMaxFactors = 4;
  std::vector<std::pair<double, std::vector<int>>> groups;
  for (const PartialSum& sum : ledger_.partials[query]) {
    for (size_t place = 0; place < sum.values.size(); ++place) {
      const double factor = double{o_.at(query, sum.columns[place])} / sum.values[place];
      auto group = std::ranges::find_if(
          groups, [&](const auto& known) { return std::abs(known.first - factor) <= kOutputTolerance * factor; });
      if (group == groups.end()) group = groups.insert(group, {factor, {}});
      group->second.push_back(sum.columns[place]);
      if (groups.size() > kMaxFactors) return std::nullopt;
    }
  }
  if (groups.size() < 2) return std::nullopt;
  return fmt::format(
      "the accumulator of {} is divided by {:.3g} in columns {}, and by {:.3g} in columns {}. The threads that share a "
      "row do not have the same sum.",
      attention_.query_name(query), 1 / groups[0].first, listed(groups[0].second), 1 / groups[1].first,
      listed(groups[1].second));
}

OutputCheck::Cause OutputCheck::cause() const {
  const int query = worst_;
  const std::span<const float> got = row(query);
  const std::string name = attention_.query_name(query);
  if (std::ranges::none_of(got, [](float value) { return std::isfinite(value); }))
    return {.message = fmt::format("the O of {} is not finite, or was never written.", name), .is_specific = false};
  if (const double factor = best_factor(got, answers_[query]); is_near(got, answers_[query], factor))
    return {.message =
                fmt::format("the O of {} is {:.3g} times what it should be: the accumulator is divided by the wrong "
                            "sum, or lacks a scale.",
                            name, factor)};
  for (const auto describe :
       {&OutputCheck::other_row, &OutputCheck::other_type, &OutputCheck::moved_columns, &OutputCheck::swizzled_row})
    if (std::optional<std::string> message = (this->*describe)(query)) return {.message = std::move(*message)};
  if (std::optional<Cause> lost = lost_sums(query)) return std::move(*lost);
  if (std::optional<std::string> message = several_factors(query)) return {.message = std::move(*message)};
  return {.message = fmt::format("the O of {} is no multiple of its accumulator.", name), .is_specific = false};
}

}  // namespace fmha::explaining
