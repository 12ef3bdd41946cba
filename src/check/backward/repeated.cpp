#include "check/backward/repeated.hpp"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>
#include <unordered_map>

#include "check/backward/reference.hpp"
#include "check/backward/sliding_sum.hpp"
#include "check/exponential.hpp"
#include "check/matrix.hpp"
#include "core/parallel.hpp"
#include "core/vectorised.hpp"

// A weight is e(key) f(row), with e = exp(logit - m) and f = exp(m - LSE), where m is the largest logit of the row's
// kind. So a sum over keys or over rows is one factor times a running sum of the other.

namespace fmha {
namespace {

/// The rows of a head that have the same Q, and the same dO or its negative.
struct RowKind {
  std::vector<int64_t> rows;
  std::vector<double> signs;
};

std::vector<RowKind> kinds_in(const GradientHead& head) {
  constexpr uint16_t kSign = 0x8000;
  std::vector<RowKind> kinds;
  std::unordered_map<std::u16string, size_t> places;
  const int64_t hd = head.problem->hd, hdv = head.problem->hdv;
  std::u16string key(hd + hdv, 0);
  for (int64_t row = 0; row < std::ssize(head.lse); ++row) {
    const int64_t index = index_of(head.query_row(row), *head.problem);
    const std::span<std::byte> bytes = std::as_writable_bytes(std::span(key));
    std::ranges::copy(head.inputs->d_o.row_bytes(index),
                      std::ranges::copy(head.inputs->forward.q.row_bytes(index), bytes.begin()).out);
    const auto d_o = std::span(key).last(hdv);
    const auto leading = std::ranges::find_if(d_o, [](char16_t bits) { return (bits & ~kSign) != 0; });
    const uint16_t flip = leading == d_o.end() ? 0 : *leading & kSign;
    for (char16_t& bits : d_o) bits = (bits & ~kSign) == 0 ? 0 : bits ^ flip;
    if (leading == d_o.end()) std::ranges::fill(key, 0);  // such rows are all alike
    const auto [place, is_new] = places.try_emplace(key, kinds.size());
    RowKind& kind = is_new ? kinds.emplace_back() : kinds[place->second];
    kind.rows.push_back(row);
    kind.signs.push_back(leading == d_o.end() ? 0 : flip != 0 ? -1 : 1);
  }
  return kinds;
}

struct KeyTerms {
  double weight;  ///< e
  double slope;
  double dp;
  double spread;  ///< the squared error of dS, over (f (dp^2 + D^2)^0.5)^2
};

/// `sums` holds five rows: dS's two parts times k, and the three parts of its squared error times k^2.
FMHA_VECTORISED void add_key_terms(const KeyTerms terms, const double* k, int64_t columns, double* sums) {
  const double weight = terms.weight * terms.slope;
#pragma omp simd
  for (int64_t i = 0; i < columns; ++i) {
    const double square = k[i] * k[i];
    sums[i] += weight * terms.dp * k[i];
    sums[columns + i] += weight * k[i];
    sums[2 * columns + i] += terms.spread * terms.dp * terms.dp * square;
    sums[3 * columns + i] += terms.spread * square;
    sums[4 * columns + i] += weight * weight * square;
  }
}

class RepeatedHead {
 public:
  RepeatedHead(const GradientHead& head, ExpectedGradients& expected)
      : head_(head), expected_(expected), kinds_(kinds_in(head)) {
    for (int64_t key = seen_.begin; key < seen_.end; ++key) head.read_key(key, k_[key], v_[key]);
  }

  bool answer() {
    for (size_t a = 0; a < kinds_.size(); ++a) {
      if (!weigh(a)) return false;
      answer_queries(kinds_[a]);
      sum_rows(a);
    }
    answer_keys(kDk, q_, ds_, ds_errors_);
    answer_keys(kDv, d_o_, p_, p_errors_);
    return true;
  }

 private:
  bool weigh(size_t a) {
    constexpr double kWidestSpread = 250;  // e is cut off at exp(-300)
    const RowKind& kind = kinds_[a];
    const auto at = static_cast<int64_t>(a);
    head_.read_query(kind.rows[0], q_[at], d_o_[at]);
    std::transform(d_o_[at], d_o_[at] + hdv_, d_o_[at], [&](double value) { return value * kind.signs[0]; });
    double largest = -std::numeric_limits<double>::infinity();
    for (int64_t key = seen_.begin; key < seen_.end; ++key) {
      const auto [logit, slope] = head_.logit_of(dot({q_[at], static_cast<size_t>(hd_)}, k_[key]));
      keys_[key] = {logit, slope, dot({d_o_[at], static_cast<size_t>(hdv_)}, v_[key])};
      largest = std::max(largest, logit);
    }
    for (int64_t key = seen_.begin; key < seen_.end; ++key) {
      KeyTerms& terms = keys_[key];
      terms.weight = exp_nonpositive(terms.weight - largest);
      terms.spread = square(terms.weight) * (2 * square(head_.relative * terms.slope) + square(head_.slope_error));
    }
    factors_.clear();
    for (size_t i = 0; i < kind.rows.size(); ++i) {
      const double gap = largest - head_.lse[kind.rows[i]];
      if (kind.signs[i] != 0 && gap > kWidestSpread) return false;
      factors_.push_back(kind.signs[i] == 0 ? 0 : std::exp(gap));
    }
    return true;
  }

  void answer_queries(const RowKind& kind) {
    SlidingSum over_keys(5 * hd_, [&](int64_t key, double* sums) { add_key_terms(keys_[key], k_[key], hd_, sums); });
    std::vector<double> dq(hd_), errors(hd_), mean_key(hd_);
    for (size_t i = 0; i < kind.rows.size(); ++i) {
      const int64_t row = kind.rows[i];
      const double f = factors_[i], d = head_.d[row];
      if (f != 0) {
        const double* sums = over_keys.over(head_.sequence.keys_of(row / head_.group));
        for (int64_t c = 0; c < hd_; ++c) {
          mean_key[c] = f * sums[hd_ + c];
          dq[c] = kind.signs[i] * f * sums[c] - d * mean_key[c];
          errors[c] =
              f * f * (sums[2 * hd_ + c] + d * d * sums[3 * hd_ + c] + square(head_.dp_error) * sums[4 * hd_ + c]);
        }
      } else {
        for (std::vector<double>* values : {&dq, &errors, &mean_key}) std::ranges::fill(*values, 0);
      }
      head_.finish(kDq, dq.data(), errors.data(), expected_[kDq].answer(head_.query_row(row)), head_.d_error[row],
                   mean_key.data());
    }
  }

  /// What this kind's row of Q and of dO count for in each key's gradients.
  void sum_rows(size_t a) {
    const RowKind& kind = kinds_[a];
    SlidingSum over_rows(5, [&](int64_t i, double* sums) {
      const double f = factors_[i], d = head_.d[kind.rows[i]];
      sums[0] += f * kind.signs[i];
      sums[1] += f * d;
      sums[2] += f * f;
      sums[3] += square(f * d);
      sums[4] += f * f * (square(head_.dp_error) + square(head_.d_error[kind.rows[i]]));
    });
    const auto rows_before = [&](int64_t token) {
      return std::ranges::lower_bound(kind.rows, token * head_.group) - kind.rows.begin();
    };
    const auto at = static_cast<int64_t>(a);
    for (int64_t key = seen_.begin; key < seen_.end; ++key) {
      const KeyRange tokens = head_.sequence.queries_of(key);
      const double* sums = over_rows.over({rows_before(tokens.begin), rows_before(tokens.end)});
      const auto [weight, slope, dp, spread] = keys_[key];
      p_[key][at] = weight * sums[0];
      p_errors_[key][at] = square(head_.relative * weight) * sums[2];
      ds_[key][at] = weight * slope * (dp * sums[0] - sums[1]);
      ds_errors_[key][at] = spread * (dp * dp * sums[2] + sums[3]) + square(weight * slope) * sums[4];
    }
  }

  void answer_keys(Gradient gradient, const Matrix& rows, const Matrix& weights, const Matrix& errors) {
    const int64_t columns = gradient == kDk ? hd_ : hdv_;
    Matrix squares(count_, columns), sums(2 * kMatrixTile, columns);
    for (int64_t a = 0; a < count_; ++a) std::transform(rows[a], rows[a] + columns, squares[a], square);
    for (int64_t first = 0; first < sk_; first += kMatrixTile) {
      std::fill_n(sums[0], 2 * kMatrixTile * sums.pitch(), 0);
      multiply_add({kMatrixTile, columns, count_, weights[first], weights.pitch(), 1, rows[0], rows.pitch(), sums[0],
                    sums.pitch()});
      multiply_add({kMatrixTile, columns, count_, errors[first], errors.pitch(), 1, squares[0], squares.pitch(),
                    sums[kMatrixTile], sums.pitch()});
      for (int64_t i = 0; i < std::min(kMatrixTile, sk_ - first); ++i)
        head_.finish(gradient, sums[i], sums[kMatrixTile + i], expected_[gradient].answer(head_.key_row(first + i)));
    }
  }

  static double square(double value) { return value * value; }

  const GradientHead& head_;
  ExpectedGradients& expected_;
  std::vector<RowKind> kinds_;
  int64_t count_ = std::ssize(kinds_);
  int64_t hd_ = head_.problem->hd, hdv_ = head_.problem->hdv, sk_ = head_.sequence.sk;
  KeyRange seen_ = head_.sequence.seen_keys();
  Matrix k_{sk_, hd_}, v_{sk_, hdv_}, q_{count_, hd_}, d_o_{count_, hdv_};
  Matrix p_{sk_, count_}, p_errors_{sk_, count_}, ds_{sk_, count_}, ds_errors_{sk_, count_};
  std::vector<KeyTerms> keys_ = std::vector<KeyTerms>(sk_);  ///< for the current kind, as are the rows' factors
  std::vector<double> factors_;
};

}  // namespace

std::optional<ExpectedGradients> expect_repeated_gradients(const Problem& problem, const BackwardInputs& inputs,
                                                           const ReferenceOptions& options) {
  constexpr int64_t kScratchBytes = int64_t{2} << 30;
  const int64_t head_bytes = problem.sk * (problem.hd + problem.hdv) * int64_t{sizeof(double)};
  ExpectedGradients expected = no_answers(problem);
  std::atomic<bool> is_possible = true;
  const auto answer = [&](int64_t index) {
    const GradientHead head(problem, inputs, index, options);
    if (is_possible && !RepeatedHead(head, expected).answer()) is_possible = false;
  };
  parallel_for(problem.batch * problem.kv_heads, answer,
               static_cast<int>(std::clamp<int64_t>(kScratchBytes / head_bytes, 1, usable_cores())));
  if (!is_possible) return std::nullopt;
  if (problem.sinks) expect_sinks(problem, inputs, options, expected[kDsinks]);
  return expected;
}

}  // namespace fmha
