#pragma once

#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

#include "check/tensors.hpp"

// How far a correct kernel may stray from the exact answer. docs/checking.md has the formulas.

namespace fmha {

inline constexpr double kSafety = 1.5;
inline constexpr double kDeviations = 4;      ///< that a sum of independent errors may reach
inline constexpr double kFlushed = 1e-30;     ///< anything smaller may become zero
inline constexpr double kLseSteps = 0x1p-21;  ///< a few roundings of an fp32 LSE

enum class Bounds : uint8_t {
  kNone,   ///< the answer alone
  kHard,   ///< every rounding error may point the same way: right for any data
  kTight,  ///< rounding errors are independent, as they are on random data
};

struct ReferenceOptions {
  Bounds bounds = Bounds::kHard;
  bool prescaled_q = false;  ///< the kernel rounds Q scale log2(e) to the input type, so the reference must too
  bool lse_without_sink = false;
};

/// A row of Q, scaled so that its dot product with a stored key is the logit.
std::vector<double> scaled_query(const Problem& problem, const Inputs& inputs, int64_t row, bool prescaled);

/// The logit of a scaled dot product.
double capped(const Problem& problem, double product);

double norm_of(std::span<const double> values);

/// A sum of weights, and the largest error that a kernel may have in it.
struct Weights {
  double sum = 0;
  double error = 0;
};

/// The largest error that a kernel may have in one key's weight, e = exp(logit - maximum).
class WeightError {
 public:
  static constexpr double kTanhRelativeError = 0x1p-11;  // that of tanh.approx

  /// `key_error` is how far the kernel's elements of K and V may be from the reference's, relative to them.
  WeightError(const Problem& problem, Bounds bounds, double key_error = 0);

  /// `norms` is the product of the lengths of the scaled query and the key; `keys` is how many the row sums.
  [[gnu::always_inline]] double operator()(double weight, double logit, double norms, double keys) const {
    const double rounding = roundoff_ * weight;
    const double underflow = weight < underflow_step_ ? weight : underflow_step_;
    return (rounding > underflow ? rounding : underflow) + weight * drift(logit, norms, keys);
  }

  /// Its relative part, before the weight is rounded.
  [[gnu::always_inline]] double drift(double logit, double norms, double keys) const {
    const double size = std::abs(logit);
    return min_drift_ + kTanhRelativeError * (size < cap_ ? size : cap_) + dot_error_ * norms +
           kFp32Step * (keys / kTermsPerRounding + kSpareRoundings);
  }

  /// Of an MMA's sum of so many products, over the product of the two vectors' lengths.
  static double fp32_dot_error(int64_t terms) {
    return kFp32Step * (static_cast<double>(terms) / kTermsPerRounding + kSpareRoundings);
  }

  /// A sink's weight and the error of that, in a row of this maximum, which need not include the sink.
  Weights of_sink(double sink, double maximum, double keys) const;

  /// While all weights are at least this, their errors are in proportion to them.
  double smallest_proportional() const { return underflow_step_ / roundoff_; }

 private:
  static constexpr double kExpError = 0x1p-13;   // admits a cubic in place of exp2
  static constexpr double kTanhError = 0x1p-21;  // absolute: admits exp2 and a reciprocal
  static constexpr double kFp32Step = 0x1p-23;
  static constexpr double kTermsPerRounding = 8;  // an MMA adds at least this many products before it rounds
  static constexpr double kSpareRoundings = 4;

  static double dot_error(const Problem& problem, Bounds bounds);

  double roundoff_;
  double underflow_step_;
  double dot_error_;  ///< of a logit, over `norms`
  double cap_;        ///< 0 without a softcap
  double min_drift_;
};

/// One row's sums over its keys, with e a key's weight and w the error of that. The arrays have a sum for each column.
struct RowSums {
  double value_scale;  ///< v is as stored, and stands for this times as much
  double maximum;
  double weight;                  ///< of e
  double error;                   ///< of w
  const double* values;           ///< of e v
  const double* absolute_errors;  ///< of w |v|
  const double* signed_errors;    ///< of w v
  const double* squared_errors;   ///< of (w v)²
  Weights sink_outside_lse = {};  ///< a sink that divides O, and is in none of the above

  /// A sink counts as one more key, whose value is zero.
  void add_sink(const Weights& sink, bool outside_lse) {
    (outside_lse ? sink_outside_lse.sum : weight) += sink.sum;
    (outside_lse ? sink_outside_lse.error : error) += sink.error;
  }
};

/// One exact row of O and its LSE, with their bounds.
struct RowAnswer {
  explicit RowAnswer(int64_t columns) : o(columns), o_bound(columns) {}

  std::vector<double> o;
  std::vector<double> o_bound;
  double lse = 0;  ///< -inf for a row that sees no key
  double lse_bound = 0;
};

void finish_row(const RowSums& sums, Bounds bounds, DType output_dtype, RowAnswer& answer);

}  // namespace fmha
