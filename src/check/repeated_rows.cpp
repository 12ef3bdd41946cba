#include "check/repeated_rows.hpp"

#include <algorithm>

#include "check/prefix_reference.hpp"
#include "core/parallel.hpp"
#include "core/vectorised.hpp"

namespace fmha {
namespace {

constexpr int64_t kDistinctRows = 32;      // enough for the gain test
constexpr int64_t kMostHeadVariants = 16;  // under a mask, each costs an answer for every token
constexpr int64_t kSeekers = 64;           // more needles on one axis would dilute each other
constexpr uint16_t kSignBit = 0x8000;
constexpr int64_t kRowsPerChunk = 1 << 13;

Problem base_of(Problem problem) {
  problem.batch = problem.heads = problem.kv_heads = 1;
  problem.sq = kDistinctRows;
  return problem;
}

int64_t head_variants(const Problem& problem) { return std::min(problem.group(), kMostHeadVariants); }

/// With no mask, a distinct row has the same answer wherever it stands.
bool answers_depend_on_token(const Problem& problem) {
  return problem.mask != Mask::kNone || problem.sq * head_variants(problem) < kDistinctRows;
}

std::vector<uint16_t> random_signs(int64_t count, Random random) {
  std::vector<uint16_t> signs(count);
  for (uint16_t& sign : signs) sign = random.next() & kSignBit;
  return signs;
}

FMHA_VECTORISED void copy_with_signs(const std::byte* from, const uint16_t* signs, std::span<std::byte> to) {
  const auto* sign_bytes = reinterpret_cast<const std::byte*>(signs);
  std::byte* target = to.data();
  const size_t count = to.size();
#pragma omp simd
  for (size_t i = 0; i < count; ++i) target[i] = from[i] ^ sign_bytes[i];
}

/// Fills each row of `to` from row `source(token, head)` of `base`, under the signs of its KV head.
template <class Source>
void expand(const Tensor& base, const Source& source, const std::vector<uint16_t>& signs, int64_t group, Tensor& to) {
  const int64_t tokens = to.shape()[1];
  const int64_t heads = to.shape()[2];
  parallel_chunks(to.rows() / heads, std::max<int64_t>(1, kRowsPerChunk / heads), [&](int64_t begin, int64_t end) {
    for (int64_t position = begin; position < end; ++position) {
      const int64_t token = position % tokens;
      const int64_t first_head = position / tokens * heads;
      for (int64_t head = 0; head < heads; ++head)
        copy_with_signs(base.row_bytes(source(token, head)).data(), &signs[(first_head + head) / group * to.columns()],
                        to.row(position * heads + head).bytes());
    }
  });
}

}  // namespace

RepeatedRows::RepeatedRows(Pattern pattern, const Problem& problem, const Random& random)
    : problem_(problem),
      base_(base_of(problem)),
      row_of_token_(problem.sq),
      key_signs_(random_signs(problem.batch * problem.kv_heads * problem.hd, random.fork('a'))),
      value_signs_(random_signs(problem.batch * problem.kv_heads * problem.hdv, random.fork('b'))) {
  Random rows = random.fork('r');
  for (uint8_t& row : row_of_token_) row = rows.below(kDistinctRows);
  fill_queries(pattern, problem, random, base_.q);
  fill_keys(pattern, problem, random, choose_seekers(random.fork('s')), base_);
}

int64_t RepeatedRows::distinct_row(int64_t token, int64_t head_in_group) const {
  return (row_of_token_[token] + head_in_group % kMostHeadVariants) % kDistinctRows;
}

int64_t RepeatedRows::answer_of(int64_t token, int64_t head_in_group) const {
  if (!answers_depend_on_token(problem_)) return distinct_row(token, head_in_group);
  return token * head_variants(problem_) + head_in_group % kMostHeadVariants;
}

std::vector<Seeker> RepeatedRows::choose_seekers(Random random) const {
  std::vector<Seeker> seekers;
  for (int64_t i = 0; i < kSeekers; ++i) {
    const int64_t token = i == 0 ? problem_.sq - 1 : random.below(problem_.sq);
    seekers.push_back({token, distinct_row(token, i % head_variants(problem_)) % problem_.hd});
  }
  return seekers;
}

void RepeatedRows::fill(Inputs& inputs) const {
  const int64_t group = problem_.group();
  const auto query = [&](int64_t token, int64_t head) { return distinct_row(token, head % group); };
  const auto key = [](int64_t token, int64_t /*head*/) { return token; };
  expand(base_.q, query, key_signs_, group, inputs.q);
  expand(base_.k, key, key_signs_, 1, inputs.k);
  expand(base_.v, key, value_signs_, 1, inputs.v);
}

Expectation RepeatedRows::expect(const ReferenceOptions& options) const {
  const int64_t variants = head_variants(problem_);
  Expectation expectation(problem_, ComparisonMethod::kRepeatedRows,
                          answers_depend_on_token(problem_) ? problem_.sq * variants : kDistinctRows);
  parallel_for(kDistinctRows, [&](int64_t row) {
    PrefixReference reference(problem_, base_, row, options);
    for (int64_t token = 0; token < problem_.sq; ++token) {
      const int64_t variant = (row + kDistinctRows - row_of_token_[token]) % kDistinctRows;
      if (variant >= variants) continue;
      expectation.set_answer(answer_of(token, variant), reference.answer_over(problem_.visible_keys(token)));
      if (!answers_depend_on_token(problem_)) break;
    }
  });
  parallel_chunks(row_count(problem_), 16 * kRowsPerChunk, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const RowId row = row_at(index, problem_);
      expectation.assign(index, answer_of(row.token, row.head % problem_.group()));
    }
  });
  auto sign = value_signs_.begin();
  for (int64_t head = 0; head < problem_.batch * problem_.kv_heads; ++head)
    for (float& factor : expectation.signs(head / problem_.kv_heads, head % problem_.kv_heads))
      factor = *sign++ == kSignBit ? -1 : 1;
  return expectation;
}

double RepeatedRows::answer_bytes(const Problem& problem) {
  const double tokens = problem.mask == Mask::kNone ? kDistinctRows : static_cast<double>(problem.sq);
  return tokens * static_cast<double>(head_variants(problem)) * static_cast<double>(problem.hdv) * 2 * sizeof(float);
}

}  // namespace fmha
