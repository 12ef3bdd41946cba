#include "problem/problem.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

namespace fmha {
namespace {

/// The sum of visible_keys over the rows before `end_row`: a triangle of growing rows, then full rows.
int64_t pairs_before(const Sequence& sequence, int64_t end_row) {
  const int64_t reach = std::max<int64_t>(end_row + sequence.diagonal, 0);
  const int64_t growing = std::min(reach, sequence.sk);
  return growing * (growing + 1) / 2 + (reach - growing) * sequence.sk;
}

}  // namespace

std::string_view name_of(Op op) {
  switch (op) {
    case Op::kForward: return "forward";
    case Op::kBackward: return "backward";
  }
  return "";
}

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

}  // namespace fmha
