#pragma once

#include <cstdint>
#include <vector>

#include "check/expectation.hpp"
#include "check/patterns.hpp"
#include "core/random.hpp"

namespace fmha {

/// Inputs of any size whose every output is cheap to know. Each query is one of a few distinct rows, and each KV head
/// holds the same keys and values under its own random signs: flipping a column of both Q and K leaves the logits
/// alone, and flipping one of V flips that column of O. Each sink is one of a few distinct values.
class RepeatedRows {
 public:
  RepeatedRows(Pattern pattern, const Problem& problem, const Random& random);

  void fill(Inputs& inputs) const;
  Expectation expect(const ReferenceOptions& options) const;

  /// About the host memory that `expect` takes for its answers.
  static double answer_bytes(const Problem& problem);

 private:
  /// Which of the distinct rows a query is. Query heads that share a KV head hold different ones.
  int64_t distinct_row(int64_t token, int64_t head) const;
  /// Its distinct row and its sink, as one number. Rows of one kind that see the same keys share an answer.
  int64_t kind_of(int64_t token, int64_t head) const;
  /// For each kind, the ranges of keys that its rows see, sorted.
  std::vector<std::vector<KeyRange>> topk_questions() const;
  std::vector<Seeker> choose_seekers(Random random) const;
  std::vector<std::byte> key_signs(DType dtype) const;
  std::vector<std::byte> value_signs(DType dtype) const;

  Problem problem_;
  Inputs base_;  ///< the distinct rows and sinks, and one KV head
  std::vector<uint8_t> row_of_token_;
  std::vector<int64_t> variant_of_head_;
  std::vector<uint8_t> sink_of_head_;
  Random signs_;
};

}  // namespace fmha
