#include "check/explain/coverage.hpp"

#include <algorithm>

#include "core/number_format.hpp"

namespace fmha::explaining {
namespace {

struct SeenKey {
  int key;
  int times;
  double logit;
};

std::vector<SeenKey> keys_seen_by(Ledger& ledger, const Attention& attention, int query) {
  std::vector<SeenKey> seen;
  const KeyRange reach = attention.keys_in_reach(query);
  for (auto key = static_cast<int>(reach.begin); key < reach.end; ++key) {
    const Pair* pair = ledger.find_pair(query, key);
    const int times = attention.knows_mask                 ? attention.times_seen(query, key)
                      : pair != nullptr && pair->taken > 0 ? 1
                                                           : 0;
    if (times > 0) seen.push_back({key, times, ledger.logit(query, key)});
  }
  return seen;
}

double maximum_of(const std::vector<SeenKey>& seen) {
  return seen.empty() ? 0 : std::ranges::max(seen, {}, &SeenKey::logit).logit;
}

}  // namespace

RowCoverage coverage_of(Ledger& ledger, const Attention& attention, int query) {
  const std::vector<SeenKey> seen = keys_seen_by(ledger, attention, query);
  constexpr float kLostInSum = 0x1p-24F;
  const double lowest = maximum_of(seen) + std::log(2 * std::max(ledger.spacing_of_p.absolute, kLostInSum));
  RowCoverage coverage;
  const auto note = [](int& first, bool happens, int key) { first = first < 0 && happens ? key : first; };
  for (const auto& [key, times, logit] : seen) {
    const Pair& pair = ledger.pair(query, key);
    note(coverage.unscored, logit > lowest && pair.scored < attention.k.columns, key);
    note(coverage.untaken, logit > lowest && pair.taken < times * attention.v.columns, key);
    note(coverage.retaken, pair.taken > times * attention.v.columns, key);
  }
  for (int key = 0; key < attention.k.rows && attention.knows_mask; ++key)
    if (const Pair* pair = ledger.find_pair(query, key); pair != nullptr && pair->taken > 0)
      note(coverage.unmasked, attention.times_seen(query, key) == 0, key);
  return coverage;
}

Answer answer_for(Ledger& ledger, const Attention& attention, int query) {
  const std::vector<SeenKey> seen = keys_seen_by(ledger, attention, query);
  const FloatMatrix& v = attention.v;
  double maximum = maximum_of(seen);
  double total = 0;
  if (!attention.sinks.empty()) {
    const double sink = attention.sinks[query / attention.problem.sq % attention.problem.heads];
    maximum = std::max(maximum, sink);
    total = std::exp(sink - maximum);
  }
  Answer answer;
  std::vector<double> sums(v.columns);
  double squares = 0;
  for (const auto& [key, times, logit] : seen) {
    const double weight = times * std::exp(logit - maximum);
    const double error =
        ledger.spacing_of_p.at(weight) + weight * (ledger.input_error + attention.scale_error) * (std::abs(logit) + 1);
    total += weight;
    for (int column = 0; column < v.columns; ++column) {
      sums[column] += weight * v.at(key, column);
      squares += error * error * v.at(key, column) * v.at(key, column);
    }
  }
  const double factor = total > 0 ? attention.value_scale.value_or(1) / total : 0;
  double length = 0;
  for (const double sum : sums) {
    answer.o.push_back(static_cast<float>(sum * factor));
    length += sum * sum;
  }
  answer.error = 2 * factor * (std::sqrt(squares) + 2 * precision_of(DType::kBf16).unit_roundoff * std::sqrt(length));
  return answer;
}

}  // namespace fmha::explaining
