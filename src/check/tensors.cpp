#include "check/tensors.hpp"

#include <limits>
#include <stdexcept>
#include <string>

#include "problem/mxfp8.hpp"
#include "problem/pair_rules.hpp"

namespace fmha {

Inputs::Inputs(const Problem& problem)
    : q(dtype_on_host(problem, problem.dtype), forward_pass().tensor("q").dense_shape(problem)),
      k(tensor_of_all_keys(problem, problem.hd)),
      v(tensor_of_all_keys(problem, problem.hdv)),
      indices(problem.batch * problem.sq * problem.all_topk(), kNoKey),
      rules(PairRules::of(problem)),
      topk_(problem.all_topk()) {
  if (problem.sinks) sinks = dense_tensor("sinks", problem);
  for (const PackedCache& cache : packed_caches(problem))
    packed.emplace_back(DType::kFp8, std::vector<int64_t>{problem.batch, cache.keys, 1, cache.layout->token_bytes});
  for (const int64_t columns : {problem.hd, problem.hdv})
    if (problem.nvfp4_cache)
      packed.emplace_back(DType::kFp8, std::vector<int64_t>{problem.batch, problem.sk, problem.kv_heads,
                                                            nvfp4_layout(columns).token_bytes});
  for (const char letter : {'q', 'k', 'v'})
    if (problem.mxfp8)
      mx.push_back({letter, Tensor(DType::kFp8, values_of(letter).shape()),
                    Tensor(DType::kFp8, MxScales(problem, letter).dense_shape())});
}

std::span<const std::byte> Inputs::bytes_of(std::string_view name) const {
  for (const MxTensor& tensor : mx) {
    if (name == std::string{tensor.letter}) return tensor.codes.bytes();
    if (name == tensor.letter + std::string("_block_scale")) return tensor.scales.bytes();
  }
  if (name == "scales") return std::as_bytes(std::span(&scales, 1));
  if (name == "indices") return std::as_bytes(std::span(indices));
  if (name == "sinks") return sinks.value().bytes();
  if (name == "q") return q.bytes();
  if (name == "k") return k.bytes();
  if (name == "packed_k") return packed.at(0).bytes();
  if (name == "packed_extra_k" || name == "packed_v") return packed.at(1).bytes();
  if (name == "v") return v.bytes();
  throw std::logic_error("there is no input '" + std::string(name) + "'");
}

bool is_empty(const RowId& row, const Problem& problem, const Inputs& inputs, bool lse_without_sink) {
  constexpr double kInfiniteSink = std::numeric_limits<double>::infinity();
  const double sink = lse_without_sink ? -kInfiniteSink : inputs.sink_of(row.head).value_or(-kInfiniteSink);
  if (sink != -kInfiniteSink) return sink == kInfiniteSink;
  if (problem.has_pair_mask())
    return inputs.rules->cover(
               {row.batch, {row.head, row.head + 1}, {row.token, row.token + 1}, keys_of(row, problem)}) ==
           Cover::kNone;
  return keys_of(row, problem).size() == 0 &&
         std::ranges::all_of(inputs.indices_of(row), [](int32_t key) { return key == kNoKey; });
}

}  // namespace fmha
