#include "check/diagnosis/evidence.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

#include "check/compare.hpp"

namespace fmha {
namespace {

/// Looks in each of `most` equal stretches of the `count` rows for the first wrong one.
std::vector<RowEvidence> spread_of_wrong_rows(const Evidence& evidence, const RowId& worst, int64_t most, int64_t count,
                                              const std::function<RowId(int64_t)>& row_of) {
  constexpr int64_t kLongestSearch = 1024;
  std::vector<RowEvidence> rows;
  const auto take_if_wrong = [&](const RowId& id) {
    if (!evidence.expectation.covers(index_of(id, evidence.problem))) return false;
    RowEvidence row = evidence.row(id);
    if (!row.is_wrong()) return false;
    rows.push_back(std::move(row));
    return true;
  };
  take_if_wrong(worst);
  for (int64_t stretch = 0; stretch < most - 1; ++stretch) {
    const int64_t begin = count * stretch / (most - 1);
    const int64_t end = std::min(count * (stretch + 1) / (most - 1), begin + kLongestSearch);
    for (int64_t i = begin; i < end; ++i)
      if (row_of(i) != worst && take_if_wrong(row_of(i))) break;
  }
  return rows;
}

}  // namespace

double RowEvidence::ratio(int64_t column) const { return error_ratio(got[column], expected[column], bound[column]); }

bool RowEvidence::o_is_wrong() const {
  for (int64_t column = 0; column < std::ssize(got); ++column)
    if (ratio(column) > 1) return true;
  return false;
}

RowEvidence Evidence::row(const RowId& id) const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  const int64_t index = index_of(id, problem);
  RowEvidence row{.id = id,
                  .got = std::vector<double>(problem.hdv),
                  .expected = std::vector<double>(problem.hdv),
                  .bound = std::vector<double>(problem.hdv, kInfinity),
                  .lse_bound = kInfinity};
  if (is_padding(id, problem)) return row;
  outputs.o.read_row(index, row.got.data());
  if (expectation.covers(index)) {
    const ExpectedRow answer = expectation.row(index);
    std::transform(answer.o, answer.o + problem.hdv, answer.signs, row.expected.begin(), std::multiplies{});
    std::copy_n(answer.o_bound, problem.hdv, row.bound.begin());
    row.expected_lse = answer.lse;
    row.lse_bound = answer.lse_bound;
  } else if (is_empty(id, problem, inputs, outputs.lse_without_sink)) {
    row.expected_lse = -kInfinity;
  }
  row.got_lse = outputs.lse ? outputs.lse_of(id) : row.expected_lse;
  row.lse_ratio = lse_error_ratio(row.got_lse, {.lse = row.expected_lse, .lse_bound = row.lse_bound});
  return row;
}

std::vector<RowEvidence> Evidence::wrong_rows_of_head(const RowId& worst, int64_t most) const {
  return spread_of_wrong_rows(*this, worst, most, problem.sq,
                              [&](int64_t token) { return RowId{worst.batch, token, worst.head}; });
}

std::vector<RowEvidence> Evidence::wrong_rows(const RowId& worst, int64_t most) const {
  return spread_of_wrong_rows(*this, worst, most, row_count(problem),
                              [&](int64_t index) { return row_at(index, problem); });
}

double squared_distance(const std::vector<double>& a, const std::vector<double>& b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += (a[i] - b[i]) * (a[i] - b[i]);
  return sum;
}

}  // namespace fmha
