#pragma once

#include <cstdint>
#include <vector>

#include "check/backward/tensors.hpp"
#include "check/bounds.hpp"

// How far a correct backward pass may stray from the exact gradients. docs/backward.md has the formulas.

namespace fmha {

/// One KV head of one sequence, with what its rows need from the forward pass, and what their errors can be.
/// Row r is token r / group of query head r % group.
struct GradientHead {
  GradientHead(const Problem& head_problem, const BackwardInputs& head_inputs, int64_t index,
               const ReferenceOptions& options);

  RowId query_row(int64_t row) const { return {batch, row / group, kv_head * group + row % group}; }
  RowId key_row(int64_t key) const { return {batch, key, kv_head}; }
  /// Of Q and dO, or of K and V.
  void read_query(int64_t row, double* q, double* d_o) const;
  void read_key(int64_t key, double* k, double* v) const;

  /// A pair's logit, and the logit's slope by the scaled product.
  struct Logit {
    double value;
    double slope;
  };
  Logit logit_of(double product) const;

  /// Writes a row's values and bounds. `sums` are still to be scaled, and so are their `errors`, which are summed as
  /// squares under tight bounds. For dQ, the row's error of D moves each column by that times `drifts`.
  void finish(Gradient gradient, const double* sums, const double* errors, float* answer, double d_error = 0,
              const double* drifts = nullptr) const;

  const Problem* problem;
  const BackwardInputs* inputs;
  int64_t batch;
  int64_t kv_head;
  int64_t group;
  Sequence sequence;
  bool is_tight;
  // These are false only in a model of a fault.
  bool has_slope = true;
  bool has_pair_mask = true;
  bool has_alibi = true;

  // For each row.
  std::vector<double> lse;  ///< +inf where the row sees nothing, so that its weights are 0
  std::vector<double> d;    ///< dO . O
  std::vector<double> d_error;

  double roundoff;     ///< of the input type
  double drift;        ///< relative error of a weight, before it is rounded
  double relative;     ///< of a weight or of dS, with two roundings
  double dp_error;     ///< absolute
  double slope_error;  ///< absolute
  std::array<double, kGradients.size()>
      underflow{};  ///< what the weights that are too small for the type can add up to
};

}  // namespace fmha
