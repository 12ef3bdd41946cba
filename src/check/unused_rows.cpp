#include "check/unused_rows.hpp"

#include <algorithm>

#include "check/for_each_row.hpp"
#include "check/packing.hpp"

namespace fmha {

std::vector<bool> keys_in_use(const Problem& problem, const Inputs& inputs) {
  std::vector<bool> used(problem.batch * problem.all_keys());
  for (int64_t batch = 0; batch < problem.batch; ++batch) {
    const Sequence sequence = problem.sequence(batch);
    if (sequence.sq == 0) continue;
    const auto own = used.begin() + batch * problem.all_keys();
    std::fill(own + keys_of({batch, 0}, problem).begin, own + keys_of({batch, sequence.sq - 1}, problem).end, true);
    for (int64_t token = 0; token < sequence.sq; ++token)
      for (const int32_t key : inputs.indices_of({batch, token}))
        if (key != kNoKey) own[key] = true;
  }
  return used;
}

bool has_unused_rows(const Problem& problem) {
  return problem.is_ragged() || problem.has_topk() || problem.sequence(0).seen_keys().size() < problem.sk;
}

void poison_unused_rows(const Problem& problem, Inputs& inputs) {
  const auto poison_padding = [&](Tensor& tensor) {
    for_each_row(tensor, [&](int64_t batch, int64_t token, TensorRow row) {
      if (is_padding({batch, token}, problem)) std::ranges::fill(row.bytes(), kPoison);
    });
  };
  poison_padding(inputs.q);
  const std::vector<bool> used = keys_in_use(problem, inputs);
  const auto poison = [&](Tensor& tensor, int64_t first_key) {
    for_each_row(tensor, [&](int64_t batch, int64_t key, TensorRow row) {
      if (!used[batch * problem.all_keys() + first_key + key]) std::ranges::fill(row.bytes(), kPoison);
    });
  };
  poison(inputs.k, 0);
  poison(inputs.v, 0);
  for (MxTensor& tensor : inputs.mx) tensor.letter == 'q' ? poison_padding(tensor.codes) : poison(tensor.codes, 0);
  for (const PackedTensor& packed : packed_tensors(problem)) poison(inputs.packed[packed.index], packed.first_key);
}

}  // namespace fmha
