#include "check/backward/reference.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "check/exponential.hpp"
#include "check/matrix.hpp"
#include "core/math.hpp"
#include "core/parallel.hpp"
#include "core/random.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

constexpr int64_t kOwnLines = 32;
constexpr int64_t kOtherLines = 128;

/// A block of queries against all their keys, or of keys against all their queries. The two are mirror images: each
/// side has a first matrix of hd columns, Q or K, and a second of hdv, dO or V.
class GradientBlock {
 public:
  GradientBlock(const GradientHead& head, bool owns_keys, std::span<const int64_t> own)
      : head_(head), owns_keys_(owns_keys), own_(own), count_(std::ssize(own)) {}

  void sum_over(KeyRange only) {
    KeyRange others{only.end, only.begin};
    for (int64_t i = 0; i < count_; ++i) {
      const KeyRange tokens =
          owns_keys_ ? head_.sequence.queries_of(own_[i]) : head_.sequence.keys_of(own_[i] / head_.group);
      const KeyRange kept{std::max(tokens.begin, only.begin), std::min(tokens.end, only.end)};
      const int64_t lines = owns_keys_ ? head_.group : 1;
      visible_.push_back({kept.begin * lines, kept.end * lines});
      if (kept.size() <= 0) continue;  // such a key may hold NaN
      others = others.size() < 0
                   ? visible_.back()
                   : KeyRange{std::min(others.begin, visible_.back().begin), std::max(others.end, visible_.back().end)};
      read(owns_keys_, own_[i], first_[0], second_[0]);
      for (int64_t d = 0; d < hd_; ++d) own_first_[d][i] = first_[0][d];
      for (int64_t d = 0; d < hdv_; ++d) own_second_[d][i] = second_[0][d];
    }
    for (int64_t begin = others.begin; begin < others.end; begin += kOtherLines)
      add({begin, std::min(begin + kOtherLines, others.end)});
  }

  void finish_queries(GradientHead& head, const AnswerRoom& room, size_t offset) const {
    for (int64_t i = 0; i < count_; ++i) {
      if (!head.is_tight) head.d_error[own_[i]] += head.roundoff * mean_dp_[i];
      head.finish(kDq, sums_[i], errors_[i], room(kDq, offset + i), head.d_error[own_[i]], other_sums_[i]);
    }
  }

  void finish_keys(const AnswerRoom& room, size_t offset) const {
    for (int64_t i = 0; i < count_; ++i) {
      head_.finish(kDk, sums_[i], errors_[i], room(kDk, offset + i));
      head_.finish(kDv, other_sums_[i], other_errors_[i], room(kDv, offset + i));
    }
  }

 private:
  void read(bool is_key, int64_t line, double* first, double* second) const {
    is_key ? head_.read_key(line, first, second) : head_.read_query(line, first, second);
  }

  double sized(double value) const { return head_.is_tight ? value * value : std::abs(value); }

  void add(KeyRange others) {
    const int64_t lines = others.size();
    for (int64_t j = 0; j < lines; ++j) read(!owns_keys_, others.begin + j, first_[j], second_[j]);
    const auto pair_up = [&](const Matrix& other, const Matrix& own, int64_t depth, Matrix& pairs) {
      std::fill_n(pairs[0], kOtherLines * pairs.pitch(), 0);
      multiply_add({lines, count_, depth, other[0], other.pitch(), 1, own[0], own.pitch(), pairs[0], pairs.pitch()});
    };
    pair_up(first_, own_first_, hd_, p_);
    pair_up(second_, own_second_, hdv_, ds_);
    for (int64_t j = 0; j < lines; ++j)
      for (int64_t i = 0; i < count_; ++i) weigh(i, j, others.begin + j);

    const auto gather = [&](const Matrix& pairs, const Matrix& other, int64_t columns, Matrix& sums) {
      multiply_add(
          {count_, columns, lines, pairs[0], 1, pairs.pitch(), other[0], other.pitch(), sums[0], sums.pitch()});
    };
    const auto gather_errors = [&](const Matrix& pairs, Matrix& other, int64_t columns, Matrix& sums) {
      for (int64_t j = 0; j < lines; ++j)
        std::transform(other[j], other[j] + columns, other[j], [&](double value) { return sized(value); });
      gather(pairs, other, columns, sums);
    };
    gather(ds_, first_, hd_, sums_);
    gather(p_, owns_keys_ ? second_ : first_, owns_keys_ ? hdv_ : hd_, other_sums_);
    gather_errors(ds_errors_, first_, hd_, errors_);
    if (owns_keys_) gather_errors(p_errors_, second_, hdv_, other_errors_);
  }

  /// Turns a pair's two products into its weight and its dS.
  void weigh(int64_t i, int64_t j, int64_t other) {
    const int64_t row = owns_keys_ ? other : own_[i];
    const PairRules* rules = head_.inputs->forward.rules.get();
    const RowId query = rules != nullptr ? head_.query_row(row) : RowId{};
    const Pair pair{query.batch, query.head, query.token, owns_keys_ ? own_[i] : other};
    if (!visible_[i].contains(other) || (rules != nullptr && head_.has_pair_mask && !rules->shows(pair))) {
      p_[j][i] = ds_[j][i] = p_errors_[j][i] = ds_errors_[j][i] = 0;
      return;
    }
    constexpr double kHeadroom = 30;  // a model of a fault may have weights above 1
    static const double kBack = std::exp(kHeadroom);
    const double bias = rules != nullptr && head_.has_alibi ? rules->alibi_bias(pair) : 0;
    const auto [logit, slope] = head_.logit_of(p_[j][i]);
    const double p = exp_nonpositive(std::min(logit + bias - head_.lse[row] - kHeadroom, 0.0)) * kBack;
    const double dp = ds_[j][i], d = head_.d[row];
    const double rounding = (head_.is_tight ? 2 : 1) * sized(head_.relative) * (sized(dp) + sized(d));
    // The error of D is the same for all of a row's keys, so dQ takes it apart.
    const double given = sized(head_.dp_error) + (owns_keys_ ? sized(head_.d_error[row]) : 0);
    ds_errors_[j][i] = sized(p * slope) * (rounding + given) + sized(p * head_.slope_error) * (sized(dp) + sized(d));
    p_errors_[j][i] = sized(head_.relative * p);
    ds_[j][i] = p * slope * (dp - d);
    p_[j][i] = owns_keys_ ? p : p * slope;
    mean_dp_[i] += p * std::abs(dp);
  }

  const GradientHead& head_;
  bool owns_keys_;
  std::span<const int64_t> own_;
  int64_t count_;
  int64_t hd_ = head_.problem->hd;
  int64_t hdv_ = head_.problem->hdv;
  std::vector<KeyRange> visible_;
  std::array<double, kOwnLines> mean_dp_{};
  Matrix own_first_{hd_, kOwnLines}, own_second_{hdv_, kOwnLines};  // transposed
  Matrix first_{kOtherLines, hd_}, second_{kOtherLines, hdv_};
  Matrix p_{kOtherLines, kOwnLines}, ds_{kOtherLines, kOwnLines};
  Matrix p_errors_{kOtherLines, kOwnLines}, ds_errors_{kOtherLines, kOwnLines};
  Matrix sums_{kOwnLines, hd_}, errors_{kOwnLines, hd_};
  /// dV; or for queries, the mean key, by which an error of D moves dQ.
  Matrix other_sums_{kOwnLines, std::max(hd_, hdv_)}, other_errors_{kOwnLines, hdv_};
};

template <class Finish>
void in_blocks(const GradientHead& head, bool owns_keys, std::span<const int64_t> own, KeyRange only, Finish finish) {
  for (size_t first = 0; first < own.size(); first += kOwnLines) {
    GradientBlock block(head, owns_keys, own.subspan(first, std::min<size_t>(kOwnLines, own.size() - first)));
    block.sum_over(only);
    finish(block, first);
  }
}

/// All the numbers below `limit`, or if those are over `count`, the two ends and random others.
std::vector<int64_t> some_below(int64_t limit, int64_t count, Random random) {
  std::vector<int64_t> all(std::min(limit, count));
  std::iota(all.begin(), all.end(), 0);
  if (limit <= count) return all;
  std::set<int64_t> picks;
  if (count > 4) picks = {0, limit - 1};
  while (std::ssize(picks) < count) picks.insert(random.below(limit));
  return {picks.begin(), picks.end()};
}

}  // namespace

void reference_for_queries(GradientHead& head, std::span<const int64_t> rows, const AnswerRoom& room, KeyRange only) {
  in_blocks(head, false, rows, only,
            [&](const GradientBlock& block, size_t first) { block.finish_queries(head, room, first); });
}

void reference_for_keys(const GradientHead& head, std::span<const int64_t> keys, const AnswerRoom& room,
                        KeyRange only) {
  in_blocks(head, true, keys, only, [&](const GradientBlock& block, size_t first) { block.finish_keys(room, first); });
}

double gradient_cost(const Problem& problem) {
  constexpr double kCostPerFlop = 1.5;  // eleven products in place of five, and the work on each pair
  constexpr double kCostPerByte = 2;
  const Work work = work_of(problem);
  return kCostPerFlop * static_cast<double>(work.flops) + kCostPerByte * static_cast<double>(work.bytes);
}

ExpectedGradients expect_gradients(double budget, const Problem& problem, const BackwardInputs& inputs,
                                   const ReferenceOptions& options, uint64_t seed) {
  const Random random(seed);
  const int64_t all_heads = problem.batch * problem.kv_heads;
  const double share = options.bounds == Bounds::kHard ? 1 : std::min(1.0, budget / gradient_cost(problem));
  // A sampled head gets at least one block from each side.
  const double blocks_of_head = static_cast<double>(std::min(problem.sq * problem.group(), problem.sk)) / kOwnLines;
  const auto head_count = static_cast<int64_t>(
      std::ceil(std::min(1.0, share * std::max(1.0, blocks_of_head)) * static_cast<double>(all_heads)));
  const std::vector<int64_t> chosen = some_below(all_heads, head_count, random);
  const double share_of_head = share * static_cast<double>(all_heads) / static_cast<double>(chosen.size());

  std::vector<std::optional<GradientHead>> heads(chosen.size());
  parallel_for(std::ssize(heads), [&](int64_t i) { heads[i].emplace(problem, inputs, chosen[i], options); });
  ExpectedGradients expected = no_answers(problem);
  for (const bool of_keys : {false, true}) {
    std::vector<std::pair<GradientHead*, std::vector<int64_t>>> jobs;
    for (std::optional<GradientHead>& head : heads) {
      const int64_t lines = of_keys ? head->sequence.sk : head->sequence.sq * head->group;
      const auto wanted =
          std::max(kOwnLines, static_cast<int64_t>(std::ceil(share_of_head * static_cast<double>(lines))));
      const std::vector<int64_t> own = some_below(lines, wanted, random.fork(jobs.size()));
      for (int64_t first = 0; first < std::ssize(own); first += kOwnLines)
        jobs.emplace_back(&*head,
                          std::vector(own.begin() + first, own.begin() + std::min(first + kOwnLines, std::ssize(own))));
    }
    parallel_for(std::ssize(jobs), [&](int64_t job) {
      GradientHead& head = *jobs[job].first;
      const std::vector<int64_t>& own = jobs[job].second;
      const AnswerRoom room = [&](Gradient gradient, size_t i) {
        return expected[gradient].answer(of_keys ? head.key_row(own[i]) : head.query_row(own[i]));
      };
      of_keys ? reference_for_keys(head, own, room) : reference_for_queries(head, own, room);
    });
  }
  if (problem.sinks) expect_sinks(problem, inputs, options, expected[kDsinks]);
  return expected;
}

void expect_sinks(const Problem& problem, const BackwardInputs& inputs, const ReferenceOptions& options,
                  ExpectedGradient& expected) {
  parallel_for(problem.kv_heads, [&](int64_t kv_head) {
    std::vector<double> sums(problem.group()), errors(problem.group());
    for (int64_t batch = 0; batch < problem.batch; ++batch) {
      const GradientHead head(problem, inputs, batch * problem.kv_heads + kv_head, options);
      for (int64_t row = 0; row < std::ssize(head.lse); ++row) {
        const double weight = std::exp(*inputs.forward.sink_of(head.query_row(row).head) - head.lse[row]);
        const double error = weight * (head.d_error[row] + head.relative * std::abs(head.d[row]));
        sums[row % head.group] -= weight * head.d[row];
        errors[row % head.group] += head.is_tight ? error * error : error;
      }
      for (int64_t i = 0; i < head.group && batch + 1 == problem.batch; ++i)
        head.finish(kDsinks, &sums[i], &errors[i], expected.answer({.head = kv_head * head.group + i}));
    }
  });
}

}  // namespace fmha
