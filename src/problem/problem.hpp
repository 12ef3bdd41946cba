#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "core/dtype.hpp"
#include "problem/cache_format.hpp"

namespace fmha {

enum class Mask : uint8_t {
  kNone,
  kCausal,         ///< the last query sees the last key
  kCausalTopLeft,  ///< the first query sees only the first key
};

enum class VLayout : uint8_t { kRow, kTransposed };

enum class Op : uint8_t { kForward, kBackward };

std::string_view name_of(Op op);
std::string_view name_of(Mask mask);
std::string_view name_of(VLayout layout);

/// The keys [begin, end).
struct KeyRange {
  int64_t begin = 0;
  int64_t end = 0;

  auto operator<=>(const KeyRange&) const = default;
  int64_t size() const { return end - begin; }
  bool contains(int64_t key) const { return key >= begin && key < end; }
};

/// One batch entry: its lengths, either of which may be 0, and its mask.
struct Sequence {
  int64_t sq;
  int64_t sk;
  int64_t diagonal;  ///< query i sees the keys up to i + diagonal; with no mask it lies past the last key
  std::optional<int64_t> window;

  /// Query `row` sees the keys [first_visible_key(row), visible_keys(row)).
  int64_t visible_keys(int64_t row) const { return std::clamp<int64_t>(row + diagonal + 1, 0, sk); }
  int64_t first_visible_key(int64_t row) const { return window ? visible_keys(row - *window) : 0; }
  KeyRange keys_of(int64_t row) const { return {first_visible_key(row), visible_keys(row)}; }
  /// The queries that see a key, which may be none.
  KeyRange queries_of(int64_t key) const {
    return {std::clamp<int64_t>(key - diagonal, 0, sq),
            window ? std::clamp<int64_t>(key - diagonal + *window, 0, sq) : sq};
  }
  /// Those that some query sees. The others may hold NaN.
  KeyRange seen_keys() const { return sq == 0 ? KeyRange{} : KeyRange{first_visible_key(0), visible_keys(sq - 1)}; }
  /// The (query, key) pairs that the mask leaves.
  int64_t visible_pairs() const;
};

/// What to compute. It knows no kernel. Each member has a row in axes.cpp.
struct Problem {
  int64_t batch = 1;
  int64_t heads = 1;
  int64_t kv_heads = 1;
  int64_t sq = 1;
  int64_t sk = 1;
  int64_t hd = 64;
  int64_t hdv = 64;
  DType dtype = DType::kBf16;
  Mask mask = Mask::kNone;
  VLayout v_layout = VLayout::kRow;
  std::optional<double> scale;    ///< 1/sqrt(hd) if absent
  std::optional<int64_t> window;  ///< with a causal mask: the last so many keys, the query's own included
  std::optional<double> softcap;  ///< a logit is softcap tanh(scale q.k / softcap)
  bool sinks = false;  ///< each head has one more logit, neither scaled nor capped, that joins the sum and the LSE
  /// A ragged batch has a length for each entry, and `sq` and `sk` are the longest, or 1. Its tensors stay padded.
  std::vector<int64_t> q_lens;
  std::vector<int64_t> kv_lens;
  int64_t page_size = 0;   ///< the keys in a page of K and V, or 0 if they are contiguous
  bool fp8_cache = false;  ///< K and V are fp8 under queries of a 16-bit `dtype`
  bool shared_kv = false;  ///< V is the first `hdv` columns of K
  /// Each query has this many indices of keys, for all its heads, among which -1 names none. It sees those keys,
  /// whatever the mask, and those of its window if there is one. A key that comes twice counts twice.
  int64_t topk = 0;
  Op op = Op::kForward;
  bool deterministic = false;               ///< a backward pass must repeat bit for bit
  std::optional<CacheFormat> packed_cache;  ///< K holds codes and their scales, which stand for bf16 values
  /// A second packed cache has this many keys in every sequence. Each query has `extra_topk` indices into it, and those
  /// keys join its softmax.
  int64_t extra_sk = 0;
  int64_t extra_topk = 0;
  std::optional<CacheFormat> extra_format;  ///< if it is not the first cache's
  std::optional<int64_t> extra_page_size;   ///< the first cache's if absent
  bool nvfp4_cache = false;  ///< K and V are e2m1 codes, with an e4m3 scale for each 16, under 16-bit queries

  bool operator==(const Problem&) const = default;

  double softmax_scale() const;
  /// Query heads for each KV head.
  int64_t group() const { return heads / kv_heads; }
  bool is_backward() const { return op == Op::kBackward; }
  bool is_ragged() const { return !kv_lens.empty(); }
  bool is_paged() const { return page_size > 0; }
  bool has_topk() const { return topk > 0; }
  bool window_slides() const { return window && *window < sk; }
  bool has_extra_cache() const { return extra_sk > 0; }
  // Of both caches together:
  int64_t all_keys() const { return sk + extra_sk; }
  int64_t all_topk() const { return topk + extra_topk; }
  CacheFormat cache_format() const {
    return nvfp4_cache ? CacheFormat::kNvfp4 : packed_cache.value_or(plain_format(kv_dtype()));
  }
  bool has_block_scales() const { return nvfp4_cache || packed_cache; }
  CacheFormat extra_cache_format() const { return extra_format.value_or(cache_format()); }
  /// Of K's elements, or of the values that codes and their block scales stand for.
  DType kv_dtype() const { return fp8_cache ? DType::kFp8 : dtype; }
  /// A row of K and one of V, even where they share their memory.
  int64_t key_and_value_bytes() const { return (hd + hdv) * element_bytes(kv_dtype()); }
  DType o_dtype() const { return dtype == DType::kFp8 ? DType::kBf16 : dtype; }
  /// Q, K and V each stand for their stored values times a scale.
  bool has_scales() const { return kv_dtype() == DType::kFp8 || nvfp4_cache; }

  Sequence sequence(int64_t batch_index) const {
    return is_ragged() ? sequence_of(q_lens[batch_index], kv_lens[batch_index]) : sequence_of(sq, sk);
  }
  Sequence sequence_of(int64_t queries, int64_t keys) const;

  /// How many entries can differ from each other: the batch if it is ragged, else 1.
  int64_t distinct_sequences() const { return is_ragged() ? batch : 1; }

  // Those of a sequence of `sq` by `sk`, as every entry of an even batch is.
  int64_t diagonal() const { return sequence_of(sq, sk).diagonal; }
  int64_t visible_keys(int64_t row) const { return sequence_of(sq, sk).visible_keys(row); }
  int64_t first_visible_key(int64_t row) const { return sequence_of(sq, sk).first_visible_key(row); }
};

/// Makes the problem a ragged batch of these lengths, which are as many.
void set_lengths(Problem& problem, std::vector<int64_t> q_lens, std::vector<int64_t> kv_lens);

/// A stable name, safe in a file name: "b1-h32-kv8-sq1-sk512-hd128-bf16", then whatever is not the default.
std::string id_of(const Problem& problem);

}  // namespace fmha
