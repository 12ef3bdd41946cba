#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "problem/problem.hpp"
#include "problem/tensor_spec.hpp"

namespace fmha {

/// The least that any kernel must do.
struct Work {
  int64_t flops = 0;  ///< for the visible (query, key) pairs alone
  int64_t bytes = 0;  ///< each needed input and each output, once

  bool operator==(const Work&) const = default;
};

/// What is computed: its tensors and its work. Its reference and its diagnosis are a Checker, in check/.
struct Operation {
  std::vector<TensorKind> tensors;
  Work (*work)(const Problem&);
  /// The input that is new in each timed call. It is dense, and no other input depends on it.
  std::string_view renewed_input;

  const TensorKind& tensor(std::string_view name) const;
};

/// O = softmax(scale Q K^T) V, and each row's log-sum-exp.
const Operation& forward_pass();

/// The gradients of Q, K, V and the sinks, from those tensors, O, the LSE and the gradient of O.
const Operation& backward_pass();

inline const Operation& operation_of(const Problem& problem) {
  return problem.is_backward() ? backward_pass() : forward_pass();
}

inline Work work_of(const Problem& problem) { return operation_of(problem).work(problem); }

/// Those that this problem has, in the order of the operation's table.
std::vector<TensorSpec> tensors_of(const Problem& problem);

}  // namespace fmha
