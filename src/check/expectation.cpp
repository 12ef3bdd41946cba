#include "check/expectation.hpp"

#include <algorithm>
#include <numeric>
#include <set>

#include "check/reference.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"

namespace fmha {
namespace {

constexpr int64_t kRowsPerSampledHead = 32;

/// Row `index` of a KV head, whose rows run through its query heads and then its tokens.
RowId row_of_kv_head(const Problem& problem, int64_t kv_head_index, int64_t index) {
  return {.batch = kv_head_index / problem.kv_heads,
          .token = index / problem.group(),
          .head = kv_head_index % problem.kv_heads * problem.group() + index % problem.group()};
}

/// `count` of the numbers below `limit`: the `chosen` ones that are in range, and random others.
std::set<int64_t> sample(int64_t count, int64_t limit, const std::vector<int64_t>& chosen, Random& random) {
  std::set<int64_t> picks;
  for (const int64_t pick : chosen)
    if (pick >= 0 && pick < limit) picks.insert(pick);
  while (std::ssize(picks) < std::min(count, limit)) picks.insert(random.below(limit));
  return picks;
}

std::vector<int64_t> boundary_rows(const Sequence& sequence, int64_t group, Random& random) {
  std::vector<int64_t> rows = {0, sequence.sq * group - 1};
  const int64_t first_seeing = -sequence.diagonal;
  for (const int64_t edge : {int64_t{64}, int64_t{128}, (sequence.sq - 1) / 128 * 128, first_seeing,
                             first_seeing + sequence.window.value_or(0)})
    for (const int64_t token : {edge - 1, edge}) rows.push_back(token * group + random.below(group));
  return rows;
}

std::vector<RowId> sampled_rows(const Problem& problem, double budget, Random random) {
  const int64_t kv_heads = problem.batch * problem.kv_heads;
  const int64_t per_visit = std::min(kRowsPerSampledHead, problem.sq * problem.group());
  // Rows far apart share no keys under a window, so a visit may read all of them. With lists, each is on its own.
  const int64_t keys =
      std::min(problem.all_keys(), longest_row(problem) * (problem.has_topk() ? 1 : std::min(per_visit, problem.sq)));
  Problem lone_rows = problem;
  if (problem.sq > 1) lone_rows.heads = problem.kv_heads;
  const auto visits = static_cast<int64_t>(
      budget / reference_cost(lone_rows, static_cast<double>(per_visit), static_cast<double>(keys)));
  const int64_t rows_each = per_visit * std::max<int64_t>(1, visits / kv_heads);
  const int64_t longest = problem.is_ragged() ? std::ranges::max_element(problem.q_lens) - problem.q_lens.begin() : 0;

  std::vector<RowId> rows;
  // Where only a few heads can be visited, none is certain: a kernel could leave out all the others.
  std::vector<int64_t> certain{0, longest * problem.kv_heads, kv_heads - 1};
  if (visits < 2 * std::ssize(certain)) certain.clear();
  for (const int64_t head : sample(std::max<int64_t>(visits, 2), kv_heads, certain, random)) {
    const Sequence sequence = problem.sequence(head / problem.kv_heads);
    const std::vector<int64_t> edges = boundary_rows(sequence, problem.group(), random);
    for (const int64_t index : sample(rows_each, sequence.sq * problem.group(), edges, random))
      rows.push_back(row_of_kv_head(problem, head, index));
  }
  return rows;
}

}  // namespace

std::string_view name_of(ComparisonMethod method) {
  switch (method) {
    case ComparisonMethod::kFull: return "full";
    case ComparisonMethod::kRepeatedRows: return "repeated-rows";
    case ComparisonMethod::kSampledRows: break;
  }
  return "sampled-rows";
}

Expectation::Expectation(const Problem& problem, ComparisonMethod method, int64_t answers)
    : problem_(problem),
      method_(method),
      columns_(answers * 2 * problem.hdv * int64_t{sizeof(float)}),
      lse_(answers),
      answer_of_row_(row_count(problem), kNoAnswer),
      signs_(problem.batch * problem.kv_heads * problem.hdv, 1) {}

ExpectedRow Expectation::row(int64_t row_index) const {
  const int64_t answer = answer_of_row_[row_index];
  const RowId id = row_at(row_index, problem_);
  const float* o = &columns_.as<float>()[answer * 2 * problem_.hdv];
  return {.o = o,
          .o_bound = o + problem_.hdv,
          .signs = &signs_[(id.batch * problem_.kv_heads + id.head / problem_.group()) * problem_.hdv],
          .lse = lse_[answer].value,
          .lse_bound = lse_[answer].bound};
}

void Expectation::set_answer(int64_t answer, const RowAnswer& value) {
  float* o = &columns_.as<float>()[answer * 2 * problem_.hdv];
  std::ranges::copy(value.o, o);
  std::ranges::copy(value.o_bound, o + problem_.hdv);
  lse_[answer] = {value.lse, value.lse_bound};
}

std::span<float> Expectation::signs(int64_t batch, int64_t kv_head) {
  return std::span(signs_).subspan((batch * problem_.kv_heads + kv_head) * problem_.hdv, problem_.hdv);
}

std::vector<RowId> all_rows(const Problem& problem) {
  const int64_t per_head = problem.sq * problem.group();
  std::vector<RowId> rows(row_count(problem));
  for (int64_t i = 0; i < std::ssize(rows); ++i) rows[i] = row_of_kv_head(problem, i / per_head, i % per_head);
  std::erase_if(rows, [&](const RowId& row) { return is_padding(row, problem); });
  return rows;
}

int64_t real_row_count(const Problem& problem) {
  if (!problem.is_ragged()) return row_count(problem);
  return std::reduce(problem.q_lens.begin(), problem.q_lens.end()) * problem.heads;
}

double full_reference_cost(const Problem& problem) {
  double cost = 0;
  for (int64_t b = 0; b < problem.distinct_sequences(); ++b) {
    const Sequence sequence = problem.sequence(b);
    const auto queries = static_cast<double>(sequence.sq);
    if (sequence.sq > 0)
      cost += reference_cost(problem, queries * static_cast<double>(problem.group()),
                             static_cast<double>(attended_in(problem, sequence).pairs) / queries);
  }
  const int64_t copies = problem.batch / problem.distinct_sequences();
  return cost * static_cast<double>(copies) * static_cast<double>(problem.kv_heads);
}

double reference_seconds(double cost) {
  constexpr double kCostPerCoreSecond = 1.5e10;
  return cost / kCostPerCoreSecond / usable_cores();
}

Expectation expect_within(double budget, const Problem& problem, const Inputs& inputs, const ReferenceOptions& options,
                          uint64_t seed) {
  const std::vector<RowId> rows =
      full_reference_cost(problem) <= budget ? all_rows(problem) : sampled_rows(problem, budget, Random(seed));
  const ComparisonMethod method =
      std::ssize(rows) == real_row_count(problem) ? ComparisonMethod::kFull : ComparisonMethod::kSampledRows;
  Expectation expectation(problem, method, std::ssize(rows));
  compute_reference(problem, inputs, rows, options, [&](size_t index, const RowAnswer& answer) {
    expectation.set_answer(static_cast<int64_t>(index), answer);
    expectation.assign(index_of(rows[index], problem), static_cast<int64_t>(index));
  });
  return expectation;
}

}  // namespace fmha
