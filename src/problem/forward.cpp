#include "problem/layout.hpp"
#include "problem/mxfp8.hpp"
#include "problem/operation.hpp"
#include "problem/packed_cache.hpp"
#include "problem/pair_rules.hpp"
#include "problem/topk.hpp"

namespace fmha {
namespace {

template <int64_t Problem::* Member>
int64_t size_of(const Problem& problem) {
  return problem.*Member;
}

using Dimension = TensorKind::Dimension;
constexpr Dimension kBatch{"batch", size_of<&Problem::batch>};
constexpr Dimension kHeads{"heads", size_of<&Problem::heads>};
constexpr Dimension kKvHeads{"kv_heads", size_of<&Problem::kv_heads>};
constexpr Dimension kSq{"sq", size_of<&Problem::sq>};
constexpr Dimension kSk{"sk", size_of<&Problem::sk>};
constexpr Dimension kHd{"hd", size_of<&Problem::hd>};
constexpr Dimension kHdv{"hdv", size_of<&Problem::hdv>};
constexpr Dimension kTopk{"topk", size_of<&Problem::topk>};
constexpr Dimension kPages{"pages_per_sequence", pages_per_sequence};
constexpr Dimension kExtraSk{"extra_sk", size_of<&Problem::extra_sk>};
constexpr Dimension kExtraTopk{"extra_topk", size_of<&Problem::extra_topk>};
constexpr Dimension kExtraPages{"extra_pages_per_sequence",
                                [](const Problem& p) { return packed_caches(p).back().pages_per_sequence; }};
constexpr Dimension kQueryBlocks{"hd / 32", [](const Problem& p) { return p.hd / kMxBlock; }};
constexpr Dimension kKeyBlocks{"hd / 16", [](const Problem& p) { return p.hd / kNvfp4BlockColumns; }};
constexpr Dimension kValueBlocks{"hdv / 16", [](const Problem& p) { return p.hdv / kNvfp4BlockColumns; }};
constexpr Dimension kMaskBatches{"mask_batches", [](const Problem& p) { return PairRules::of(p)->mask_batches(); }};
constexpr Dimension kMaskHeads{"mask_heads", [](const Problem& p) { return PairRules::of(p)->mask_heads(); }};
constexpr Dimension kLookUps{"elements", [](const Problem& p) { return std::ssize(PairRules::of(p)->look_ups()); }};
constexpr NumberFormat kByteFormat{"u8", 8};
constexpr Dimension kQkv{"3", [](const Problem&) { return int64_t{3}; }};

NumberFormat q_format(const Problem& problem) { return format_of(problem.dtype); }
NumberFormat kv_format(const Problem& problem) { return format_of(problem.kv_dtype()); }
NumberFormat o_format(const Problem& problem) { return format_of(problem.o_dtype()); }
NumberFormat fp32_format(const Problem& /*problem*/) { return format_of(DType::kFp32); }
NumberFormat fp8_format(const Problem& /*problem*/) { return format_of(DType::kFp8); }
NumberFormat int32_format(const Problem& /*problem*/) { return kInt32Format; }
NumberFormat byte_format(const Problem& /*problem*/) { return kByteFormat; }

bool has_look_ups(const Problem& problem) { return problem.has_pair_rules() && kLookUps.size(problem) > 0; }
bool has_extra_cache(const Problem& problem) { return problem.has_extra_cache(); }
bool has_extra_pages(const Problem& problem) { return problem.has_extra_cache() && problem.is_paged(); }
bool has_scale_tensors(const Problem& problem) { return problem.nvfp4_cache || problem.mxfp8; }
bool indexes_packed_cache(const Problem& problem) { return problem.packed_cache && problem.has_topk(); }

void place_packed(const PackedCache& cache, TensorSpec& tensor) {
  const int64_t token_bytes = cache.layout->token_bytes;
  tensor.placement = Placement::kPacked;
  tensor.format = kByteFormat;
  tensor.shape = {cache.pages, cache.page_keys, 1, token_bytes};
  tensor.strides = {cache.page_bytes(), token_bytes, token_bytes, 1};
}

void place_extra_keys(const Problem& problem, TensorSpec& tensor) {
  place_packed(packed_caches(problem).back(), tensor);
}

void place_in_pages(const Problem& problem, TensorSpec& tensor) {
  if (!problem.is_paged()) return;
  tensor.placement = Placement::kPaged;
  tensor.shape[0] = pool_pages(problem);
  tensor.shape[1] = problem.page_size;
  tensor.lay_out(tensor.letters);
}

void place_block_scales(const Problem& problem, TensorSpec& tensor) {
  if (!problem.mxfp8) return place_in_pages(problem, tensor);
  const MxScales scales(problem, tensor.name.front());
  tensor.placement = Placement::kScaleTiles;
  tensor.format = kByteFormat;
  tensor.letters = "bhsd";  // a tile counts as a token
  tensor.shape = {scales.batch, scales.heads, scales.tiles_per_head(), MxScales::kTileBytes};
  tensor.lay_out(tensor.letters);
}

/// A kernel that works a stride out from the sizes, or takes another tensor's, then reads the gaps.
void place_with_gaps(const Problem& problem, TensorSpec& tensor) {
  if (problem.strides == Strides::kDense) return;
  tensor.placement = Placement::kStrided;
  const int64_t heads = tensor.shape[2], columns = tensor.shape[3];
  if (problem.strides == Strides::kFused) {
    const int64_t token =
        problem.heads * problem.hd + problem.kv_heads * (problem.hd + (problem.shared_kv ? 0 : problem.hdv));
    tensor.strides = {std::max(problem.sq, problem.sk) * token, token, columns, 1};
    return;
  }
  // K's heads lie together, as in a slice of a wider tensor.
  const int64_t head_gaps = tensor.name == "k" ? 0 : tensor.name == "q" ? 1 : 2;
  const int64_t gap = kRowAlignmentBytes / tensor.element_bytes(), head = columns + head_gaps * gap;
  const int64_t token = heads * head + (1 + head_gaps) * gap;
  tensor.strides = {tensor.shape[1] * token + (4 + head_gaps) * gap, token, head, 1};
}

void place_keys(const Problem& problem, TensorSpec& tensor) {
  if (problem.packed_cache) return place_packed(packed_caches(problem).front(), tensor);
  if (problem.nvfp4_cache) {  // two codes in each byte
    tensor.format = kByteFormat;
    tensor.shape.back() /= 2;
    tensor.lay_out(tensor.letters);
  }
  place_in_pages(problem, tensor);
  place_with_gaps(problem, tensor);
}

void place_values(const Problem& problem, TensorSpec& tensor) {
  place_keys(problem, tensor);
  if (problem.shared_kv) {
    tensor.placement = Placement::kAlias;
    tensor.alias = "k";
    tensor.strides = forward_pass().tensor(tensor.alias).spec(problem).strides;
  } else if (problem.v_layout == VLayout::kTransposed) {
    tensor.placement = Placement::kTransposed;
    tensor.lay_out("bhds");
  }
}

/// 2 (hd + hdv) FLOPs for each pair.
Work forward_work(const Problem& problem) {
  const int64_t row_bytes = problem.hd * element_bytes(problem.dtype) + problem.hdv * element_bytes(problem.o_dtype()) +
                            element_bytes(DType::kFp32) + (problem.mxfp8 ? problem.hd / kMxBlock : 0);
  const auto bytes_in = [&](CacheFormat format) {
    if (format == CacheFormat::kNvfp4) return nvfp4_layout(problem.hd + problem.hdv).token_bytes;
    if (format == CacheFormat::kMxfp8) return problem.hd + problem.hdv + ceil_div(problem.hd + problem.hdv, kMxBlock);
    return is_packed(format) ? packed_layout(format).token_bytes
                             : (problem.hd + (problem.shared_kv ? 0 : problem.hdv)) * element_bytes(problem.kv_dtype());
  };
  const int64_t key_bytes = bytes_in(problem.cache_format()), extra_key_bytes = bytes_in(problem.extra_cache_format());
  const int64_t query_bytes = problem.heads * row_bytes + problem.all_topk() * int64_t{sizeof kNoKey};
  const int64_t distinct = problem.distinct_sequences();
  const int64_t copies = problem.batch / distinct;
  Work work{.bytes = problem.sinks ? problem.heads * element_bytes(DType::kFp32) : 0};
  for (int64_t b = 0; b < distinct; ++b) {
    const Sequence sequence = problem.sequence(b);
    const Attended attended = problem.has_pair_mask() ? Attended{} : attended_in(problem, sequence);
    work.flops += 2 * (problem.hd + problem.hdv) * copies * problem.heads * attended.pairs;
    work.bytes += copies * (sequence.sq * query_bytes + attended.keys * problem.kv_heads * key_bytes +
                            attended.extra_keys * extra_key_bytes);
  }
  if (problem.has_pair_mask()) {
    const PairRules::Counts counts = PairRules::of(problem)->counts();
    work.flops += 2 * (problem.hd + problem.hdv) * counts.pairs;
    work.bytes += counts.keys * key_bytes;
  }
  return work;
}

}  // namespace

const Operation& forward_pass() {
  using enum Role;
  static const Operation kForward{
      .tensors =
          {
              {"q", kInput, {kBatch, kSq, kHeads, kHd}, q_format, "bshd", nullptr, place_with_gaps},
              {"k", kInput, {kBatch, kSk, kKvHeads, kHd}, kv_format, "bshd", nullptr, place_keys},
              {"v", kInput, {kBatch, kSk, kKvHeads, kHdv}, kv_format, "bshd", nullptr, place_values},
              {"o", kOutput, {kBatch, kSq, kHeads, kHdv}, o_format, "bshd", nullptr, nullptr, "O"},
              {"lse", kOutput, {kBatch, kHeads, kSq}, fp32_format, "bhs", nullptr, nullptr, "the LSE"},
              {"q_lens", kLengths, {kBatch}, int32_format},
              {"kv_lens", kLengths, {kBatch}, int32_format},
              {"sinks", kInput, {kHeads}, fp32_format, "", [](const Problem& p) { return p.sinks; }},
              // Entries past a sequence's length name a page of NaN.
              {"page_table", kInput, {kBatch, kPages}, int32_format, "", [](const Problem& p) { return p.is_paged(); }},
              {"scales", kInput, {kQkv}, fp32_format, "", [](const Problem& p) { return p.has_scales(); }},
              // These count keys within their sequence, also if it is paged.
              {"indices",
               kInput,
               {kBatch, kSq, kTopk},
               int32_format,
               "",
               [](const Problem& p) { return p.has_topk(); }},
              // The same keys as FlashMLA names them: page * page_size + the place in the page.
              {"indices_in_kvcache", kInput, {kBatch, kSq, kTopk}, int32_format, "", indexes_packed_cache},
              {"extra_k",
               kInput,
               {kBatch, kExtraSk, kKvHeads, kHd},
               kv_format,
               "bshd",
               has_extra_cache,
               place_extra_keys},
              {"extra_page_table", kInput, {kBatch, kExtraPages}, int32_format, "", has_extra_pages},
              {"extra_indices", kInput, {kBatch, kSq, kExtraTopk}, int32_format, "", has_extra_cache},
              {"extra_indices_in_kvcache", kInput, {kBatch, kSq, kExtraTopk}, int32_format, "", has_extra_cache},
              {"k_block_scale",
               kInput,
               {kBatch, kSk, kKvHeads, kKeyBlocks},
               fp8_format,
               "bshd",
               has_scale_tensors,
               place_block_scales},
              {"v_block_scale",
               kInput,
               {kBatch, kSk, kKvHeads, kValueBlocks},
               fp8_format,
               "bshd",
               has_scale_tensors,
               place_block_scales},
              {"q_block_scale",
               kInput,
               {kBatch, kSq, kHeads, kQueryBlocks},
               fp8_format,
               "bshd",
               [](const Problem& p) { return p.mxfp8; },
               place_block_scales},
              // Every mask together: 1 for a visible pair.
              {"mask",
               kLengths,
               {kMaskBatches, kMaskHeads, kSq, kSk},
               byte_format,
               "",
               [](const Problem& p) { return p.has_pair_mask(); }},
              {"alibi_slopes", kLengths, {kHeads}, fp32_format, "", [](const Problem& p) { return p.alibi; }},
              {"look_ups", kLengths, {kLookUps}, int32_format, "", has_look_ups},
              // As FlashMLA takes them: no list of the sequence names a key past so many entries.
              {"topk_length", kInput, {kBatch}, int32_format, "", indexes_packed_cache},
              {"extra_topk_length", kInput, {kBatch}, int32_format, "", has_extra_cache},
          },
      .work = forward_work,
      .renewed_input = "q"};
  return kForward;
}

}  // namespace fmha
