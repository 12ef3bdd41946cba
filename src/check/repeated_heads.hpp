#pragma once

#include <cstdint>
#include <vector>

#include "check/expectation.hpp"
#include "core/random.hpp"

namespace fmha {

/// A number below `variants` for each query head. Each run of that many heads of a KV head has them all, in its own
/// order, so that heads a round number apart seldom agree.
std::vector<int64_t> deal_variants(const Problem& problem, int64_t variants, Random random);

/// The cheap reference for queries with lists, which leave no two tokens alike. Each token keeps its own data and its
/// own list, and the query heads of a KV head are copies of its first few.
class RepeatedHeads {
 public:
  /// There are as many distinct heads as `budget` allows, and four at least.
  RepeatedHeads(const Problem& problem, double budget, const Random& random);

  /// Copies those heads of Q, and their sinks, over the others.
  void repeat(Inputs& inputs) const;
  /// If even these heads cost far more than the budget, it answers for a sample of the tokens.
  Expectation expect(const Inputs& inputs, const ReferenceOptions& options) const;

  /// About the host memory that `expect` takes for its answers.
  double answer_bytes() const;

 private:
  int64_t original_of(int64_t head) const;

  Problem problem_;
  Problem distinct_;  ///< the same, with only the distinct heads
  double share_;      ///< of the tokens, that get answers
  Random token_draws_;
  std::vector<int64_t> variant_of_head_;
};

}  // namespace fmha
