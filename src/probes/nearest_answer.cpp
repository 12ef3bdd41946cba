#include "probes/nearest_answer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include "core/text.hpp"

namespace fmha {
namespace {

constexpr int kStepDepth = 16;
constexpr int kPanelColumns = 64;

struct Guess {
  std::string name;
  Values values;
};

double distance(const Values& a, const Values& b) {
  return std::sqrt(std::max(dot(a, a) - 2 * dot(a, b) + dot(b, b), 0.0));
}

/// Runs of a map that shift by one amount, as "8-15 hold 0-7".
std::string describe_map(const std::vector<int>& source) {
  constexpr size_t kMaxRuns = 8;
  std::vector<std::string> runs;
  for (int begin = 0, end = 1; begin < std::ssize(source); begin = end++) {
    while (end < std::ssize(source) && source[end] == source[end - 1] + 1) ++end;
    if (source[begin] == begin) continue;
    if (runs.size() == kMaxRuns) return join(runs, ", ") + ", ...";
    runs.push_back(end - begin == 1 ? fmt::format("{} holds {}", begin, source[begin])
                                    : fmt::format("{}-{} hold {}-{}", begin, end - 1, source[begin], source[end - 1]));
  }
  return join(runs, ", ");
}

/// Each row of `got` matched with the nearest row of `right`. None if that is always its own.
std::optional<Guess> match_rows(const Values& got, const Values& right, std::string_view what) {
  const Values overlap = got * right.transposed();
  const Values norms = right * right.transposed();
  std::vector<int> source(got.rows());
  for (int row = 0; row < got.rows(); ++row) {
    const auto gap = [&](int other) { return norms(other, other) - 2 * overlap(row, other); };
    source[row] = row;
    for (int other = 0; other < right.rows(); ++other)
      if (gap(other) < gap(source[row])) source[row] = other;
  }
  const std::string map = describe_map(source);
  if (map.empty()) return std::nullopt;
  return Guess{fmt::format("the product with its {} permuted: {}", what, map),
               {got.rows(), got.columns(), [&](int i, int j) { return right(source[i], j); }}};
}

/// Mistakes in how A's columns meet B's rows.
void add_depth_guesses(std::vector<Guess>& guesses, const Values& a, const Values& b) {
  const auto add = [&](std::string name, const Values::Formula& wrong_a) {
    guesses.push_back({std::move(name), Values(a.rows(), a.columns(), wrong_a) * b});
  };
  const auto only = [&](std::string_view name, int begin, int end) {
    add(fmt::format("the sum over {} only", name), [&](int i, int k) { return k >= begin && k < end ? a(i, k) : 0; });
  };
  add("the product with A's pairs swapped in their registers", [&](int i, int k) { return a(i, k ^ 1); });
  add("the product with A unpacked, one value to a column", [&](int i, int k) { return k % 2 ? 0 : a(i, k / 2); });
  add("the product with A's swizzle missing or doubled", [&](int i, int k) { return a(i, k ^ (i % 8 * 8)); });
  only("the last step", a.columns() - kStepDepth, a.columns());
  if (a.columns() > kPanelColumns) only("the first panel", 0, kPanelColumns);
  if (a.columns() > 2 * kPanelColumns) only("the last block", a.columns() - 2 * kPanelColumns, a.columns());
}

std::vector<Guess> guesses_for(const Values& got, const Values& a, const Values& b, const Values& right) {
  std::vector<Guess> guesses;
  add_depth_guesses(guesses, a, b);
  if (b.rows() == b.columns())
    guesses.push_back({"the product with B transposed: is its major right?", a * b.transposed()});
  if (right.rows() == right.columns()) guesses.push_back({"the product, transposed", right.transposed()});
  const double factor = dot(got, right) / dot(right, right);
  guesses.push_back({fmt::format("the product times {:.4g}", factor),
                     {right.rows(), right.columns(), [&](int i, int j) { return factor * right(i, j); }}});
  if (auto rows = match_rows(got, right, "rows")) guesses.push_back(std::move(*rows));
  if (auto columns = match_rows(got.transposed(), right.transposed(), "columns"))
    guesses.push_back({columns->name, columns->values.transposed()});
  return guesses;
}

}  // namespace

std::string nearest_wrong_answer(const Values& got, const Values& a, const Values& b) {
  constexpr double kMaxUnexplained = 0.2;
  const auto broken = std::ranges::count_if(got.elements(), [](float value) { return !std::isfinite(value); });
  if (broken > 0) return fmt::format("an output with {} elements unwritten or not finite", broken);
  if (dot(got, got) == 0) return "all zeros";

  const Values right = a * b;
  const std::vector<Guess> guesses = guesses_for(got, a, b, right);
  const Guess& best =
      *std::ranges::min_element(guesses, {}, [&](const Guess& guess) { return distance(got, guess.values); });
  const double unexplained = distance(got, best.values) / distance(got, right);
  if (unexplained <= kMaxUnexplained) return best.name;
  return fmt::format("unknown; {} comes closest, and leaves {:.0f}% of the error", best.name, 100 * unexplained);
}

}  // namespace fmha
