#include "check/backward/patterns.hpp"

#include <algorithm>
#include <cmath>

#include "check/expectation.hpp"
#include "check/repeated_rows.hpp"
#include "check/unused_rows.hpp"
#include "core/digest.hpp"
#include "core/parallel.hpp"

namespace fmha {
namespace {

template <class Change>
void for_each_query_row(const Problem& problem, const Change& change) {
  constexpr int64_t kRows = 1 << 12;
  parallel_chunks(row_count(problem), kRows, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) change(index, row_at(index, problem));
  });
}

void round_into(const Problem& problem, const Expectation& exact, Outputs& given) {
  for_each_query_row(problem, [&](int64_t index, const RowId& row) {
    const TensorRow o = given.o.row(index);
    given.set_lse(row, exact.covers(index) ? exact.row(index).lse : 0);
    if (!exact.covers(index)) return void(std::ranges::fill(o.bytes(), std::byte{}));
    const ExpectedRow answer = exact.row(index);
    for (int64_t d = 0; d < problem.hdv; ++d) o.set(d, answer.o[d] * answer.signs[d]);
  });
}

/// One column of dV shows each tile of queries.
void fill_comb_gradient(const Problem& problem, Random random, Tensor& d_o) {
  std::ranges::fill(d_o.bytes(), std::byte{});
  for_each_query_row(problem, [&](int64_t index, const RowId& row) {
    d_o.row(index).set(row.token / kCombTileKeys % problem.hdv, random.fork(index).below(2) == 0 ? 1 : -1);
  });
}

/// A row's dO follows from its Q. Under the comb it is one column, and each distinct row speaks for only some tiles.
void fill_repeated_gradient(Pattern pattern, const Problem& problem, const Random& random, BackwardInputs& inputs) {
  constexpr int64_t kChoices = 1021, kTilesBetweenTeeth = 8;
  Tensor choices(problem.dtype, {kChoices, problem.hdv});
  fill_normal(choices, 1, random);
  for_each_query_row(problem, [&](int64_t index, const RowId& row) {
    const TensorRow d_o = inputs.d_o.row(index);
    const bool is_negative = random.fork(index).below(2) == 0;
    if (pattern == Pattern::kComb) {
      std::ranges::fill(d_o.bytes(), std::byte{});
      int64_t column = 0;  // the one that this row of Q has
      while (column + 1 < problem.hd && inputs.forward.q.at(index, column) == 0) ++column;
      if ((row.token / kCombTileKeys + column) % kTilesBetweenTeeth == 0)
        d_o.set(column % problem.hdv, is_negative ? -1 : 1);
      return;
    }
    const auto choice = static_cast<int64_t>(Digest64().add(inputs.forward.q.row_bytes(index)).value() % kChoices);
    std::ranges::copy(choices.row_bytes(choice), d_o.bytes().begin());
    for (size_t high = 1; high < d_o.bytes().size() && is_negative; high += 2) d_o.bytes()[high] ^= std::byte{0x80};
  });
}

}  // namespace

void fill_backward_pattern(Pattern pattern, const Problem& problem, const Random& random, bool repeats,
                           BackwardInputs& inputs) {
  if (repeats) {
    const RepeatedRows rows(pattern, problem, random);
    rows.fill(inputs.forward);
    round_into(problem, rows.expect({.bounds = Bounds::kNone}), inputs.given);
    return fill_repeated_gradient(pattern, problem, random.fork('g'), inputs);
  }
  fill_pattern(pattern, problem, random, inputs.forward);
  give_forward_outputs(problem, inputs);
  if (pattern == Pattern::kComb)
    fill_comb_gradient(problem, random.fork('g'), inputs.d_o);
  else
    fill_normal(inputs.d_o, 1, random.fork('g'));
}

void give_forward_outputs(const Problem& problem, BackwardInputs& inputs) {
  round_into(problem,
             expect_within(full_reference_cost(problem), problem, inputs.forward, {.bounds = Bounds::kNone}, 0),
             inputs.given);
}

void poison_unused_backward_rows(const Problem& problem, BackwardInputs& inputs) {
  poison_unused_rows(problem, inputs.forward);
  for_each_query_row(problem, [&](int64_t index, const RowId& row) {
    if (!is_padding(row, problem)) return;
    for (Tensor* tensor : {&inputs.given.o, &inputs.d_o}) std::ranges::fill(tensor->row(index).bytes(), kPoison);
    inputs.given.set_lse(row, std::nan(""));
  });
}

}  // namespace fmha
