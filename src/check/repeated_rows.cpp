#include "check/repeated_rows.hpp"

#include <algorithm>

#include "check/mx_blocks.hpp"
#include "check/packing.hpp"
#include "check/range_reference.hpp"
#include "check/repeated_heads.hpp"
#include "core/parallel.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

constexpr int64_t kDistinctRows = 32;     // enough for the gain test
constexpr int64_t kMaxHeadVariants = 16;  // under a mask, each costs an answer for every token
constexpr int64_t kSeekers = 64;          // more needles on one axis would dilute each other
constexpr int64_t kDistinctSinks = 4;
constexpr std::byte kSignBit{0x80};  // in an element's last byte
constexpr int64_t kRepeatedRowsPerChunk = 1 << 13;

/// One sequence, as long as the longest, with one head.
Problem single_sequence(Problem problem) {
  problem.batch = problem.kv_heads = problem.heads = 1;
  problem.q_lens = problem.kv_lens = {};
  return problem;
}

Inputs make_base(const Problem& problem) {
  Problem base = single_sequence(problem);
  base.sq = kDistinctRows;
  Inputs inputs(base);
  inputs.scales = pattern_scales(problem);
  if (problem.sinks) inputs.sinks.emplace(DType::kFp32, std::vector{kDistinctSinks});
  return inputs;
}

/// Sign bits for elements of this type, as [batch][kv_heads][columns].
std::vector<std::byte> random_signs(const Problem& problem, int64_t columns, DType dtype, const Random& random) {
  const int bytes = element_bytes(dtype);
  std::vector<std::byte> signs(problem.batch * problem.kv_heads * columns * bytes);
  for (int64_t head = 0; head < problem.batch * problem.kv_heads; ++head) {
    Random draws = random.fork(head);
    for (int64_t d = 0; d < columns; ++d)
      signs[(head * columns + d + 1) * bytes - 1] = static_cast<std::byte>(draws.next()) & kSignBit;
  }
  return signs;
}

/// The same signs, given a byte for each, in the tokens of a packed cache.
std::vector<std::byte> packed_signs(const PackedLayout& layout, const std::vector<std::byte>& signs) {
  std::vector<std::byte> tokens(signs.size() / layout.columns * layout.token_bytes);
  for (int64_t i = 0; i < std::ssize(signs); ++i)
    if (signs[i] == kSignBit)
      set_sign_bit(layout, i % layout.columns, std::span(tokens).subspan(i / layout.columns * layout.token_bytes));
  return tokens;
}

FMHA_VECTORISED void copy_with_signs(const std::byte* from, const std::byte* signs, std::span<std::byte> to) {
  std::byte* target = to.data();
  const size_t count = to.size();
#pragma omp simd
  for (size_t i = 0; i < count; ++i) target[i] = from[i] ^ signs[i];
}

/// Fills each row of `to` from row `source(token, head)` of `base`, under the signs of its KV head.
template <class Source>
void expand(const Tensor& base, const Source& source, const std::vector<std::byte>& signs, int64_t group, Tensor& to) {
  const size_t row_bytes = to.row_bytes(0).size();
  const int64_t tokens = to.shape()[1];
  const int64_t heads = to.shape()[2];
  parallel_chunks(
      to.rows() / heads, std::max<int64_t>(1, kRepeatedRowsPerChunk / heads), [&](int64_t begin, int64_t end) {
        for (int64_t position = begin; position < end; ++position) {
          const int64_t token = position % tokens;
          const int64_t first_head = position / tokens * heads;
          for (int64_t head = 0; head < heads; ++head)
            copy_with_signs(base.row_bytes(source(token, head)).data(), &signs[(first_head + head) / group * row_bytes],
                            to.row(position * heads + head).bytes());
        }
      });
}

}  // namespace

RepeatedRows::RepeatedRows(Pattern pattern, const Problem& problem, const Random& random)
    : problem_(problem),
      base_(make_base(problem)),
      row_of_token_(problem.sq),
      variant_of_head_(deal_variants(problem, kMaxHeadVariants, random.fork('h'))),
      sink_of_head_(problem.heads),
      signs_(random.fork('a')) {
  Random draws = random.fork('r');
  for (uint8_t& row : row_of_token_) row = draws.below(kDistinctRows);
  for (int64_t head = 0; head < problem.heads && problem.sinks; ++head)
    sink_of_head_[head] =
        draws.fork(head / problem.group() * kMaxHeadVariants + variant_of_head_[head]).below(kDistinctSinks);
  fill_queries(pattern, problem, random, base_.q);
  fill_keys(pattern, single_sequence(problem), random, choose_seekers(random.fork('s')), base_);
  quantise_mx(MxScaling::kCoarsest, random, base_);
  if (base_.sinks) fill_sinks(pattern, problem, random, *base_.sinks);
}

int64_t RepeatedRows::distinct_row(int64_t token, int64_t head) const {
  return (row_of_token_[token] + variant_of_head_[head]) % kDistinctRows;
}

int64_t RepeatedRows::kind_of(int64_t token, int64_t head) const {
  return sink_of_head_[head] * kDistinctRows + distinct_row(token, head);
}

std::vector<Seeker> RepeatedRows::choose_seekers(Random random) const {
  std::vector<Seeker> seekers;
  for (int64_t i = 0; i < kSeekers; ++i) {
    const Sequence sequence = problem_.sequence(random.below(problem_.batch));
    if (sequence.sq == 0) continue;
    const int64_t token = i == 0 ? sequence.sq - 1 : random.below(sequence.sq);
    seekers.push_back({0, sequence.keys_of(token), distinct_row(token, i % problem_.heads) % problem_.hd});
  }
  return seekers;
}

std::vector<std::byte> RepeatedRows::key_signs(DType dtype) const {
  return random_signs(problem_, problem_.hd, dtype, signs_);
}

/// Shared KV takes the same draws as K, and so the signs of its first columns.
std::vector<std::byte> RepeatedRows::value_signs(DType dtype) const {
  return random_signs(problem_, problem_.hdv, dtype, problem_.shared_kv ? signs_ : signs_.fork('v'));
}

void RepeatedRows::fill(Inputs& inputs) const {
  const auto query = [&](int64_t token, int64_t head) { return distinct_row(token, head); };
  const auto key = [](int64_t token, int64_t /*head*/) { return token; };
  expand(base_.q, query, key_signs(inputs.q.dtype()), problem_.group(), inputs.q);
  expand(base_.k, key, key_signs(inputs.k.dtype()), 1, inputs.k);
  expand(base_.v, key, value_signs(inputs.v.dtype()), 1, inputs.v);
  for (const PackedTensor& packed : packed_tensors(problem_))
    expand(base_.packed[packed.index], key,
           packed_signs(packed.layout, packed.is_v ? value_signs(DType::kFp8) : key_signs(DType::kFp8)), 1,
           inputs.packed[packed.index]);
  quantise_mx(MxScaling::kRandom, signs_.fork('m'), inputs);
  inputs.scales = base_.scales;
  for (int64_t head = 0; head < problem_.heads && inputs.sinks; ++head)
    inputs.sinks->row(0).set(head, *base_.sink_of(sink_of_head_[head]));
}

std::vector<std::vector<KeyRange>> RepeatedRows::topk_questions() const {
  std::vector<std::vector<KeyRange>> questions(kDistinctRows * kDistinctSinks);
  for (int64_t batch = 0; batch < problem_.distinct_sequences(); ++batch) {
    const Sequence sequence = problem_.sequence(batch);
    for (int64_t token = 0; token < sequence.sq; ++token) {
      const KeyRange keys = sequence.keys_of(token);
      for (int64_t head = 0; head < problem_.heads; ++head)
        if (auto& ranges = questions[kind_of(token, head)]; ranges.empty() || ranges.back() != keys)
          ranges.push_back(keys);
    }
  }
  for (std::vector<KeyRange>& ranges : questions) {
    std::ranges::sort(ranges);
    ranges.erase(std::unique(ranges.begin(), ranges.end()), ranges.end());
  }
  return questions;
}

Expectation RepeatedRows::expect(const ReferenceOptions& options) const {
  const std::vector<std::vector<KeyRange>> questions = topk_questions();
  std::vector<int64_t> first_answer = {0};
  for (const auto& ranges : questions) first_answer.push_back(first_answer.back() + std::ssize(ranges));
  Expectation expectation(problem_, ComparisonMethod::kRepeatedRows, first_answer.back());

  parallel_for(kDistinctRows * (problem_.sinks ? kDistinctSinks : 1), [&](int64_t kind) {
    if (questions[kind].empty()) return;
    RangeReference reference(problem_, base_, kind % kDistinctRows, base_.sink_of(kind / kDistinctRows), options);
    int64_t answer = first_answer[kind];
    for (const KeyRange& keys : questions[kind]) expectation.set_answer(answer++, reference.answer_over(keys));
  });
  parallel_chunks(row_count(problem_), 2 * kRepeatedRowsPerChunk, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const RowId row = row_at(index, problem_);
      if (is_padding(row, problem_)) continue;
      const int64_t kind = kind_of(row.token, row.head);
      const auto found = std::ranges::lower_bound(questions[kind], keys_of(row, problem_));
      expectation.assign(index, first_answer[kind] + (found - questions[kind].begin()));
    }
  });
  const std::vector<std::byte> signs = value_signs(DType::kFp8);  // a byte each
  auto sign = signs.begin();
  for (int64_t head = 0; head < problem_.batch * problem_.kv_heads; ++head)
    for (float& factor : expectation.signs(head / problem_.kv_heads, head % problem_.kv_heads))
      factor = *sign++ == kSignBit ? -1 : 1;
  return expectation;
}

double RepeatedRows::answer_bytes(const Problem& problem) {
  const int64_t kinds_per_token =
      std::min(problem.group(), kMaxHeadVariants) * (problem.sinks ? std::min(problem.kv_heads, kDistinctSinks) : 1);
  const int64_t tokens = problem.is_ragged() ? real_row_count(problem) / problem.heads : problem.sq;
  const int64_t distinct =
      !problem.is_masked() ? std::min(tokens, kDistinctRows * problem.distinct_sequences()) : tokens;
  return static_cast<double>(distinct) * static_cast<double>(kinds_per_token * problem.hdv) * 2 * sizeof(float);
}

}  // namespace fmha
