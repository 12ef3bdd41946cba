#include "check/backward/tensors.hpp"

namespace fmha {

const TensorKind& kind_of(Gradient gradient) {
  constexpr std::array kNames{"dq", "dk", "dv", "dsinks"};
  return backward_pass().tensor(kNames.at(gradient));
}

Gradients make_gradients(const Problem& problem) {
  Gradients gradients;
  for (const Gradient gradient : kGradients)
    if (gradient != kDsinks || problem.sinks) gradients[gradient] = dense_tensor(kind_of(gradient).name, problem);
  return gradients;
}

GradientShape::GradientShape(Gradient gradient, const Problem& problem) : heads(problem.heads) {
  if (gradient == kDsinks) return;
  const std::vector<int64_t> sizes = kind_of(gradient).dense_shape(problem);
  batch = sizes[0];
  tokens = sizes[1];
  heads = sizes[2];
  columns = sizes[3];
  lengths = gradient == kDq ? problem.q_lens : problem.kv_lens;
}

ExpectedGradient::ExpectedGradient(Gradient gradient, const Problem& problem)
    : shape_(gradient, problem),
      numbers_(2 * shape_.rows() * shape_.columns * int64_t{sizeof(float)}),
      covered_(shape_.rows()) {}

float* ExpectedGradient::answer(const RowId& row) {
  const int64_t index = shape_.index_of(row);
  covered_[index] = 1;
  return &numbers_.as<float>()[2 * index * shape_.columns];
}

ExpectedGradients no_answers(const Problem& problem) {
  return {{{kDq, problem}, {kDk, problem}, {kDv, problem}, {kDsinks, problem}}};
}

}  // namespace fmha
