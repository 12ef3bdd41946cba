#include "check/repeated_heads.hpp"

#include <algorithm>
#include <numeric>
#include <span>

#include "check/matrix.hpp"
#include "check/reference.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

/// Enough for every token of 4096 with lists of 2048 keys of 576 columns.
constexpr double kMaxBudgets = 40;
constexpr int64_t kQueriesPerChunk = 64;

Problem with_group(Problem problem, int64_t group) {
  problem.heads = problem.kv_heads * std::min(group, problem.group());
  return problem;
}

Problem with_affordable_group(const Problem& problem, double budget) {
  int64_t group = kMatrixTile;  // fewer would cost the same
  while (group < problem.group() && full_reference_cost(with_group(problem, 2 * group)) <= budget) group *= 2;
  return with_group(problem, group);
}

}  // namespace

std::vector<int64_t> deal_variants(const Problem& problem, int64_t variants, Random random) {
  std::vector<int64_t> dealt(problem.heads);
  for (int64_t head = 0; head < problem.heads;) {
    const int64_t place = head % problem.group();
    const auto run = std::span(dealt).subspan(head, std::min(variants, problem.group() - place));
    std::iota(run.begin(), run.end(), 0);
    if (place > 0) random.shuffle(run);
    head += std::ssize(run);
  }
  return dealt;
}

RepeatedHeads::RepeatedHeads(const Problem& problem, double budget, const Random& random)
    : problem_(problem),
      distinct_(with_affordable_group(problem, budget)),
      share_(std::min(1.0, kMaxBudgets * budget / full_reference_cost(distinct_))),
      token_draws_(random.fork('t')),
      variant_of_head_(deal_variants(problem, distinct_.group(), random.fork('h'))) {}

int64_t RepeatedHeads::original_of(int64_t head) const {
  return head - head % problem_.group() + variant_of_head_[head];
}

void RepeatedHeads::repeat(Inputs& inputs) const {
  parallel_chunks(row_count(problem_), kQueriesPerChunk * problem_.heads, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index)
      if (const int64_t head = index % problem_.heads; original_of(head) != head)
        std::ranges::copy(inputs.q.row_bytes(index - head + original_of(head)), inputs.q.row(index).bytes().begin());
  });
  for (int64_t head = 0; head < problem_.heads && inputs.sinks; ++head)
    inputs.sinks->row(0).set(head, inputs.sinks->at(0, original_of(head)));
}

Expectation RepeatedHeads::expect(const Inputs& inputs, const ReferenceOptions& options) const {
  std::vector<RowId> rows = all_rows(distinct_);
  const size_t left_out = std::erase_if(rows, [&](const RowId& row) {
    const auto draw = static_cast<double>(token_draws_.fork(row.batch * problem_.sq + row.token).next()) * 0x1p-64;
    return draw > share_ && row.token != problem_.sequence(row.batch).sq - 1;
  });
  for (RowId& row : rows) row.head = row.head / distinct_.group() * problem_.group() + row.head % distinct_.group();

  Expectation expectation(problem_, left_out > 0 ? ComparisonMethod::kSampledRows : ComparisonMethod::kRepeatedRows,
                          std::ssize(rows));
  compute_reference(problem_, inputs, rows, options, [&](size_t index, const RowAnswer& answer) {
    const auto& [batch, token, original] = rows[index];
    expectation.set_answer(static_cast<int64_t>(index), answer);
    const int64_t end = (original / problem_.group() + 1) * problem_.group();
    for (int64_t head = original; head < end; ++head)
      if (variant_of_head_[head] == variant_of_head_[original])
        expectation.assign(index_of({batch, token, head}, problem_), static_cast<int64_t>(index));
  });
  return expectation;
}

double RepeatedHeads::answer_bytes() const {
  return share_ * static_cast<double>(real_row_count(distinct_)) * static_cast<double>(problem_.hdv) * 2 *
         sizeof(float);
}

}  // namespace fmha
