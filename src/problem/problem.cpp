#include "problem/problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "problem/key_lists.hpp"

namespace fmha {
namespace {

/// The sum of visible_keys over the rows before `end_row`: a triangle of growing rows, then full rows.
int64_t pairs_before(const Sequence& sequence, int64_t end_row) {
  const int64_t reach = std::max<int64_t>(end_row + sequence.diagonal, 0);
  const int64_t growing = std::min(reach, sequence.sk);
  return growing * (growing + 1) / 2 + (reach - growing) * sequence.sk;
}

/// Short whatever the batch, and the same on every machine (FNV-1a).
std::string digest_of_lengths(const Problem& problem) {
  uint32_t hash = 2166136261;
  for (int64_t b = 0; b < problem.batch; ++b)
    for (const char c : fmt::format("{}x{},", problem.q_lens[b], problem.kv_lens[b]))
      hash = (hash ^ static_cast<uint32_t>(c)) * 16777619;
  return fmt::format("{:08x}", hash);
}

}  // namespace

std::string_view name_of(Mask mask) {
  switch (mask) {
    case Mask::kNone: return "none";
    case Mask::kCausal: return "causal";
    case Mask::kCausalTopLeft: return "causal-top-left";
  }
  return "";
}

std::string_view name_of(VLayout layout) {
  switch (layout) {
    case VLayout::kRow: return "row";
    case VLayout::kTransposed: return "transposed";
  }
  return "";
}

double Problem::softmax_scale() const { return scale.value_or(1 / std::sqrt(static_cast<double>(hd))); }

int64_t Sequence::visible_pairs() const {
  const auto pairs_from = [&](int64_t row) { return pairs_before(*this, row + sq) - pairs_before(*this, row); };
  return pairs_from(0) - (window ? pairs_from(-*window) : 0);
}

Sequence Problem::sequence_of(int64_t queries, int64_t keys) const {
  switch (mask) {
    case Mask::kCausal: return {queries, keys, keys - queries, window};
    case Mask::kCausalTopLeft: return {queries, keys, 0, window};
    case Mask::kNone: break;
  }
  return {queries, keys, keys, std::nullopt};
}

void set_lengths(Problem& problem, std::vector<int64_t> q_lens, std::vector<int64_t> kv_lens) {
  problem.batch = std::ssize(kv_lens);
  problem.sq = std::max<int64_t>(1, std::ranges::max(q_lens));
  problem.sk = std::max<int64_t>(1, std::ranges::max(kv_lens));
  problem.q_lens = std::move(q_lens);
  problem.kv_lens = std::move(kv_lens);
}

std::string id_of(const Problem& problem) {
  std::string id = fmt::format("b{}-h{}-kv{}-sq{}-sk{}-hd{}", problem.batch, problem.heads, problem.kv_heads,
                               problem.sq, problem.sk, problem.hd);
  if (problem.hdv != problem.hd) id += fmt::format("-hdv{}", problem.hdv);
  id += fmt::format("-{}", name_of(problem.dtype));
  if (problem.mask != Mask::kNone) id += fmt::format("-{}", name_of(problem.mask));
  if (problem.v_layout == VLayout::kTransposed) id += "-vt";
  if (problem.scale) id += fmt::format("-scale{}", *problem.scale);
  if (problem.window) id += fmt::format("-window{}", *problem.window);
  if (problem.softcap) id += fmt::format("-softcap{}", *problem.softcap);
  if (problem.sinks) id += "-sinks";
  if (problem.is_ragged()) id += "-ragged" + digest_of_lengths(problem);
  if (problem.is_paged()) id += fmt::format("-page{}", problem.page_size);
  if (problem.fp8_cache) id += "-kvfp8";
  if (problem.shared_kv) id += "-shared";
  if (problem.has_lists()) id += fmt::format("-topk{}", problem.topk);
  return id;
}

Work work_of(const Problem& problem) {
  const int64_t row_bytes = problem.hd * element_bytes(problem.dtype) + problem.hdv * element_bytes(problem.o_dtype()) +
                            element_bytes(DType::kFp32);
  const int64_t key_bytes = (problem.hd + (problem.shared_kv ? 0 : problem.hdv)) * element_bytes(problem.kv_dtype());
  const int64_t query_bytes = problem.heads * row_bytes + problem.topk * int64_t{sizeof kNoKey};
  const int64_t distinct = problem.distinct_sequences();
  const int64_t copies = problem.batch / distinct;
  Work work{.bytes = problem.sinks ? problem.heads * element_bytes(DType::kFp32) : 0};
  for (int64_t b = 0; b < distinct; ++b) {
    const Sequence sequence = problem.sequence(b);
    const Attended attended = attended_in(problem, sequence);
    work.flops += 2 * (problem.hd + problem.hdv) * copies * problem.heads * attended.pairs;
    work.bytes += copies * (sequence.sq * query_bytes + attended.keys * problem.kv_heads * key_bytes);
  }
  return work;
}

}  // namespace fmha
