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

/// Those of the queries whose positions lie in the chunk that starts at `first_key`.
int64_t pairs_in_chunk(const Sequence& sequence, int64_t first_key) {
  const int64_t first_row = std::max<int64_t>(first_key - sequence.first_position, 0);
  const int64_t end_row = std::min(first_key + sequence.chunk - sequence.first_position, sequence.sq);
  return Sequence{end_row - first_row, std::min(sequence.chunk, sequence.sk - first_key),
                  sequence.diagonal + first_row - first_key, sequence.window}
      .visible_pairs();
}

}  // namespace

std::string_view name_of(Strides strides) {
  switch (strides) {
    case Strides::kDense: return "dense";
    case Strides::kPadded: return "padded";
    case Strides::kFused: return "fused";
  }
  return "";
}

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

KeyRange Sequence::queries_of(int64_t key) const {
  KeyRange rows{key - diagonal, window ? key - diagonal + *window : sq};
  if (chunk > 0)
    rows = {std::max(rows.begin, chunk_of(key).begin - first_position),
            std::min(rows.end, chunk_of(key).end - first_position)};
  return {std::clamp<int64_t>(rows.begin, 0, sq), std::clamp<int64_t>(rows.end, 0, sq)};
}

int64_t Sequence::visible_pairs() const {
  if (chunk > 0) {  // the chunks between the first and the last are all alike
    const KeyRange positions{std::max<int64_t>(first_position, 0), std::min(first_position + sq, sk)};
    if (positions.size() <= 0) return 0;
    const int64_t first = chunk_of(positions.begin).begin, last = chunk_of(positions.end - 1).begin;
    if (first == last) return pairs_in_chunk(*this, first);
    return pairs_in_chunk(*this, first) + pairs_in_chunk(*this, last) +
           ((last - first) / chunk - 1) * pairs_in_chunk(*this, first + chunk);
  }
  const auto pairs_from = [&](int64_t row) { return pairs_before(*this, row + sq) - pairs_before(*this, row); };
  return pairs_from(0) - (window ? pairs_from(-*window) : 0);
}

Sequence Problem::sequence_of(int64_t queries, int64_t keys) const {
  Sequence sequence{queries, keys, keys, std::nullopt, mask == Mask::kCausalTopLeft ? 0 : keys - queries, chunk};
  if (mask == Mask::kNone && !has_band()) return sequence;
  // `sq` keys to the right are all that there are. It is the same for each sequence, and so the window is too.
  const int64_t right = mask == Mask::kNone ? std::min(window_right.value_or(sq), sq) : 0;
  sequence.diagonal = sequence.first_position + right;
  sequence.window = window;
  if (window_left) sequence.window = std::min(*window_left + 1 + right, window.value_or(INT64_MAX));
  return sequence;
}

int64_t Problem::widest_range() const {
  return std::min({sk, sequence_of(sq, sk).window.value_or(sk), chunk > 0 ? chunk : sk});
}

void set_lengths(Problem& problem, std::vector<int64_t> q_lens, std::vector<int64_t> kv_lens) {
  problem.batch = std::ssize(kv_lens);
  problem.sq = std::max<int64_t>(1, std::ranges::max(q_lens));
  problem.sk = std::max<int64_t>(1, std::ranges::max(kv_lens));
  problem.q_lens = std::move(q_lens);
  problem.kv_lens = std::move(kv_lens);
}

}  // namespace fmha
