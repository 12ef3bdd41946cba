#pragma once

#include <cstdint>
#include <vector>

#include "check/bounds.hpp"
#include "check/tensors.hpp"

namespace fmha {

/// The answers of one query for ever longer prefixes of the keys, at the cost of about one pass over them.
/// `inputs` has one batch entry and one KV head.
class PrefixReference {
 public:
  PrefixReference(const Problem& problem, const Inputs& inputs, int64_t query_row, const ReferenceOptions& options);

  /// The answer over the keys [0, keys), valid until the next call. `keys` must not fall from call to call.
  const RowAnswer& answer_over(int64_t keys);

 private:
  struct Key {
    double logit;
    double norms;
  };

  void find_logits(int64_t keys);
  void move_maximum(double maximum);
  void add_key(int64_t key);

  const Problem& problem_;
  const Inputs& inputs_;
  Bounds bounds_;
  WeightError error_of_;
  std::vector<double> query_;
  std::vector<Key> keys_;  ///< those scored so far
  double lowest_;          ///< of their logits
  double highest_;

  int64_t summed_keys_ = 0;
  double maximum_;  ///< what the sums are relative to
  double weight_ = 0;
  double error_ = 0;
  std::vector<double> values_;
  std::vector<double> absolute_errors_;
  std::vector<double> signed_errors_;
  std::vector<double> squared_errors_;

  std::vector<double> widened_;
  RowAnswer answer_;
};

}  // namespace fmha
