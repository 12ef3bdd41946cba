#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "check/bounds.hpp"
#include "check/tensors.hpp"

namespace fmha {

/// The answers of one query over many ranges of the keys. Asked in order of their starts and then their ends, ranges
/// share most of their sums, so that all the prefixes cost about one pass. `inputs` has a single KV head.
class RangeReference {
 public:
  RangeReference(const Problem& problem, const Inputs& inputs, int64_t query_row, std::optional<double> sink,
                 const ReferenceOptions& options);

  /// Valid until the next call.
  const RowAnswer& answer_over(KeyRange keys);

 private:
  struct Key {
    double logit;
    double norms;
  };

  /// The terms of RowSums, with its four arrays end to end.
  struct Sums {
    double weight = 0;
    double error = 0;
    std::vector<double> columns;
  };

  void extend_body(KeyRange body);
  void move_maximum(double maximum);
  void scale_body(double factor);
  double add_weight(const Key& key, Sums& sums) const;
  void add_key(int64_t key, Sums& sums);

  const Problem& problem_;
  const Inputs& inputs_;
  Bounds bounds_;
  WeightError error_of_;
  std::optional<double> sink_;
  bool lse_without_sink_;
  std::vector<Key> keys_;

  // A range is a short head, summed afresh each time, and a body that starts on a round number and only grows.
  KeyRange body_{-1, -1};
  double lowest_ = 0;  ///< of the body's logits
  double highest_ = 0;
  int64_t summed_end_ = 0;
  double maximum_ = 0;  ///< what the sums are relative to
  Sums body_sums_;

  std::vector<double> widened_;
  RowAnswer answer_;
};

}  // namespace fmha
