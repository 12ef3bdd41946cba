#pragma once

#include <algorithm>
#include <compare>
#include <cstdint>
#include <memory>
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

/// Of Q, K and V on a device.
enum class Strides : uint8_t {
  kDense,
  kPadded,  ///< with gaps that differ for each tensor
  kFused,   ///< those of slices of one tensor, in which a token has its Q, K and V side by side
};

std::string_view name_of(Strides strides);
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
  int64_t diagonal;               ///< query i sees the keys up to i + diagonal; with no mask it lies past the last key
  std::optional<int64_t> window;  ///< and only the last so many of those
  int64_t first_position = 0;     ///< that of query 0, among the keys
  int64_t chunk = 0;              ///< if not 0, a query sees only the chunk of so many keys that has its position

  /// The keys of the chunk that has this key or position, which may lie outside the sequence.
  KeyRange chunk_of(int64_t position) const {
    const int64_t begin = position - (position % chunk + chunk) % chunk;
    return {begin, begin + chunk};
  }
  /// Query `row` sees the keys [first_visible_key(row), visible_keys(row)). Neither end falls as the row rises.
  int64_t visible_keys(int64_t row) const {
    return std::clamp<int64_t>(std::min(row + diagonal + 1, chunk > 0 ? chunk_of(first_position + row).end : sk), 0,
                               sk);
  }
  int64_t first_visible_key(int64_t row) const {
    const int64_t by_window = window ? row + diagonal + 1 - *window : 0;
    return std::clamp<int64_t>(std::max(by_window, chunk > 0 ? chunk_of(first_position + row).begin : 0), 0, sk);
  }
  KeyRange keys_of(int64_t row) const { return {first_visible_key(row), visible_keys(row)}; }
  /// The queries that see a key, which may be none.
  KeyRange queries_of(int64_t key) const;
  /// Those that some query sees. The others may hold NaN.
  KeyRange seen_keys() const { return sq == 0 ? KeyRange{} : KeyRange{first_visible_key(0), visible_keys(sq - 1)}; }
  /// The (query, key) pairs that the mask leaves.
  int64_t visible_pairs() const;
};

struct FileTables;

/// What a tensor file holds for a problem's mask and expressions. Like Q, K and V it is data, and no axis: each process
/// reads it from the file, and it tells no problem from another.
struct Tables {
  std::shared_ptr<const FileTables> data;

  bool operator==(const Tables& /*other*/) const { return true; }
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
  bool mxfp8 = false;        ///< the fp8 `dtype` has an e8m0 scale for each 32 elements, and none for a whole tensor
  // A query's position is its index, plus its sequence's keys less its queries unless the mask is aligned top left.
  // All masks intersect.
  std::optional<int64_t> window_left;   ///< a query sees so many keys before its position
  std::optional<int64_t> window_right;  ///< and so many after it
  int64_t chunk = 0;                    ///< and only those of its position's chunk of so many keys
  Strides strides = Strides::kDense;
  std::string mask_expr;     ///< a query sees a key where this holds: pair_rules.hpp
  bool mask_tensor = false;  ///< and where the file's tensor says so
  std::string score_expr;    ///< replaces each logit, after the softcap
  bool alibi = false;        ///< then each logit loses its head's slope times the distance from position to key
  Tables tables;

  bool operator==(const Problem&) const = default;

  double softmax_scale() const;
  /// Query heads for each KV head.
  int64_t group() const { return heads / kv_heads; }
  bool is_backward() const { return op == Op::kBackward; }
  bool is_ragged() const { return !kv_lens.empty(); }
  bool is_paged() const { return page_size > 0; }
  bool has_topk() const { return topk > 0; }
  bool has_band() const { return window_left || window_right; }
  /// Whether a query's keys may begin past key 0.
  bool has_left_edge() const { return window || window_left || chunk > 0; }
  /// A mask that is no range of keys.
  bool has_pair_mask() const { return !mask_expr.empty() || mask_tensor; }
  bool is_masked() const { return mask != Mask::kNone || has_band() || chunk > 0 || has_pair_mask(); }
  /// A logit depends on where its query and its key lie.
  bool changes_scores() const { return !score_expr.empty() || alibi; }
  bool has_pair_rules() const { return has_pair_mask() || changes_scores(); }
  /// No query's range has more keys.
  int64_t widest_range() const;
  bool window_slides() const { return widest_range() < sk; }
  bool has_extra_cache() const { return extra_sk > 0; }
  // Of both caches together:
  int64_t all_keys() const { return sk + extra_sk; }
  int64_t all_topk() const { return topk + extra_topk; }
  CacheFormat cache_format() const {
    return nvfp4_cache ? CacheFormat::kNvfp4
                       : packed_cache.value_or(mxfp8 ? CacheFormat::kMxfp8 : plain_format(kv_dtype()));
  }
  bool has_block_scales() const { return nvfp4_cache || packed_cache; }
  CacheFormat extra_cache_format() const { return extra_format.value_or(cache_format()); }
  /// Of K's elements, or of the values that codes and their block scales stand for.
  DType kv_dtype() const { return fp8_cache ? DType::kFp8 : dtype; }
  /// A row of K and one of V, even where they share their memory.
  int64_t key_and_value_bytes() const { return (hd + hdv) * element_bytes(kv_dtype()); }
  DType o_dtype() const { return dtype == DType::kFp8 ? DType::kBf16 : dtype; }
  /// Q, K and V each stand for their stored values times a scale.
  bool has_scales() const { return (kv_dtype() == DType::kFp8 && !mxfp8) || nvfp4_cache; }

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
