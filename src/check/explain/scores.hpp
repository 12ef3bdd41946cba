#pragma once

#include <unordered_map>

#include "check/explain/ledger.hpp"

namespace fmha::explaining {

/// An MMA that is one step of S = Q K^T, or of its transpose. One of the matches may have found nothing.
struct ScoreStep {
  const Mma& mma;
  const Operand& k_operand;
  Match q;
  Match k;

  const Operand& q_operand() const { return mma.partner_of(k_operand); }
};

/// Follows the sums over the head dim in one cluster.
class ScoreFollower {
 public:
  explicit ScoreFollower(Ledger& ledger) : ledger_(ledger) {}

  void follow(const ScoreStep& step);

 private:
  /// The steps that have added to one accumulator.
  struct Sum {
    const Mma* last = nullptr;
    const QueryTile* tile = nullptr;
    std::vector<int> keys;
    std::set<int> columns;
  };

  QueryTile& tile_of(const ScoreStep& step);
  Sum sum_before(const ScoreStep& step, const QueryTile& tile);
  void check_fresh_start(const ScoreStep& step, const QueryTile& tile);
  bool check_columns(const ScoreStep& step, const Sum& sum);
  bool check_rows(const ScoreStep& step, const QueryTile& tile, const Sum& sum);
  void check_strays(const ScoreStep& step);
  void check_heads(const ScoreStep& step);
  void check_padding(const ScoreStep& step);
  void suspect(const ScoreStep& step, AttentionStage stage, const Operand* operand, std::string message);

  Ledger& ledger_;
  /// By a hash of their values, since each step may leave them in other registers.
  std::unordered_multimap<size_t, Sum> sums_;
  std::unordered_map<const QueryTile*, Sum> latest_;
};

}  // namespace fmha::explaining
