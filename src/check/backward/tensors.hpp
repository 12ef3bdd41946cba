#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "check/tensors.hpp"
#include "core/host_buffer.hpp"

namespace fmha {

/// What a backward pass is given.
struct BackwardInputs {
  explicit BackwardInputs(const Problem& problem)
      : forward(problem), given(problem), d_o(dense_tensor("do", problem)) {}

  Inputs forward;
  Outputs given;  ///< the exact O and LSE, rounded
  Tensor d_o;
};

enum Gradient : uint8_t { kDq, kDk, kDv, kDsinks };
inline constexpr std::array kGradients{kDq, kDk, kDv, kDsinks};

/// Its row in the operation's table.
const TensorKind& kind_of(Gradient gradient);

/// A gradient is absent if the problem has none such, or a file leaves it out.
using Gradients = std::array<std::optional<Tensor>, kGradients.size()>;

Gradients make_gradients(const Problem& problem);

/// A gradient's rows are [batch, tokens, heads]. That of the sinks is one column, with a row for each head.
struct GradientShape {
  GradientShape(Gradient gradient, const Problem& problem);

  int64_t rows() const { return batch * tokens * heads; }
  int64_t index_of(const RowId& row) const { return (row.batch * tokens + row.token) * heads + row.head; }
  RowId row_at(int64_t index) const { return {index / heads / tokens, index / heads % tokens, index % heads}; }
  bool is_padding(const RowId& row) const { return !lengths.empty() && row.token >= lengths[row.batch]; }

  int64_t batch = 1;
  int64_t tokens = 1;
  int64_t heads;
  int64_t columns = 1;
  std::span<const int64_t> lengths;  ///< of a ragged batch
};

/// The right values of some of a gradient's rows, with a bound for each.
class ExpectedGradient {
 public:
  ExpectedGradient(Gradient gradient, const Problem& problem);

  const GradientShape& shape() const { return shape_; }
  bool covers(int64_t row) const { return covered_[row] != 0; }
  const float* values(int64_t row) const { return &numbers_.as<float>()[2 * row * shape_.columns]; }
  const float* bounds(int64_t row) const { return values(row) + shape_.columns; }
  /// Room for the row's values, and then its bounds. Threads may fill different rows at once.
  float* answer(const RowId& row);

 private:
  GradientShape shape_;
  HostBuffer numbers_;
  std::vector<uint8_t> covered_;
};

using ExpectedGradients = std::array<ExpectedGradient, kGradients.size()>;

/// With no answer yet. The problem must outlive it.
ExpectedGradients no_answers(const Problem& problem);

}  // namespace fmha
