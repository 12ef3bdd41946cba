#include "problem/operation.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {
namespace {

std::vector<TensorKind> backward_tensors() {
  const auto like = [](std::string_view original, std::string_view name, Role role, std::string_view title = {}) {
    TensorKind kind = forward_pass().tensor(original);
    kind.name = name;
    kind.role = role;
    kind.title = title;
    kind.place = nullptr;  // a gradient is dense, whatever the strides of its tensor
    return kind;
  };
  std::vector<TensorKind> tensors = forward_pass().tensors;
  for (TensorKind& tensor : tensors)
    if (tensor.role == Role::kOutput) tensor.role = Role::kInput;
  tensors.insert(tensors.end(), {like("o", "do", Role::kInput), like("q", "dq", Role::kOutput, "dQ"),
                                 like("k", "dk", Role::kOutput, "dK"), like("v", "dv", Role::kOutput, "dV"),
                                 like("sinks", "dsinks", Role::kOutput, "the sinks' gradient")});
  return tensors;
}

/// Five products: Q K, dQ and dK over hd, and dP and dV over hdv.
Work backward_work(const Problem& problem) {
  const int64_t element = element_bytes(problem.dtype), fp32 = element_bytes(DType::kFp32);
  const int64_t key_bytes = (problem.hd + problem.hdv) * element;
  const int64_t distinct = problem.distinct_sequences();
  const int64_t copies = problem.batch / distinct;
  Work work{.bytes = problem.sinks ? 2 * problem.heads * fp32 : 0};
  PairRules::Counts visible;
  for (int64_t b = 0; b < distinct; ++b) {
    const Sequence sequence = problem.sequence(b);
    visible.pairs += copies * problem.heads * sequence.visible_pairs();
    visible.keys += copies * problem.kv_heads * sequence.seen_keys().size();
    work.bytes +=
        copies * (sequence.sq * problem.heads * (2 * key_bytes + fp32) + sequence.sk * problem.kv_heads * key_bytes);
  }
  if (problem.has_pair_mask()) visible = PairRules::of(problem)->counts();
  work.flops = 2 * (3 * problem.hd + 2 * problem.hdv) * visible.pairs;
  work.bytes += visible.keys * key_bytes;
  return work;
}

}  // namespace

const Operation& backward_pass() {
  static const Operation kBackward{.tensors = backward_tensors(), .work = backward_work, .renewed_input = "do"};
  return kBackward;
}

}  // namespace fmha
