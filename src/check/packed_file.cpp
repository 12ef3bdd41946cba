#include "check/packed_file.hpp"

#include <algorithm>
#include <cmath>

#include "check/for_each_row.hpp"
#include "check/packing.hpp"
#include "check/patterns.hpp"
#include "core/console.hpp"
#include "core/error.hpp"
#include "core/number_format.hpp"
#include "core/text.hpp"

namespace fmha {
namespace {

/// Null if the tensor is no packed cache.
const PackedLayout* layout_in(const TensorInfo& tensor) {
  const auto found = std::ranges::find(packed_layouts(), tensor.shape.back(), &PackedLayout::token_bytes);
  const bool holds_bytes = tensor.dtype == "U8" || tensor.dtype == safetensors_dtype(DType::kFp8);
  return holds_bytes && found != packed_layouts().end() ? &*found : nullptr;
}

struct StoredCache {
  CacheFormat format;
  int64_t keys;  ///< of each sequence
};

StoredCache stored_cache(const AttentionFile& file, const TensorInfo& tensor, const Problem& problem) {
  const PackedLayout* layout = layout_in(tensor);
  const std::string found = fmt::format("{}: '{}' is {} {}", file.path(), tensor.name, tensor.dtype,
                                        file.shape_as_stored(tensor.name, tensor.shape));
  if (layout == nullptr || tensor.shape[2] != 1) {
    std::vector<std::string> sizes;
    for (const PackedLayout& known : packed_layouts())
      sizes.push_back(fmt::format("{} for {}", known.token_bytes, name_of(known.format)));
    throw InputError(
        "{}, and a packed cache is U8 or F8_E4M3 [pages, page_size, 1, bytes], with bytes {}. An NVFP4 "
        "cache needs k_block_scale and v_block_scale",
        found, join(sizes, ", "));
  }
  if (problem.hd != layout->columns || problem.dtype != DType::kBf16)
    throw InputError("{}, a {} cache, so q must be BF16 with {} columns", found, name_of(layout->format),
                     layout->columns);
  if (tensor.shape[0] % problem.batch != 0)
    throw InputError(
        "{}, and q's {} sequences need as many pages each. If the indices count keys of the whole cache, reshape q, "
        "the indices and the outputs to a batch of 1",
        found, problem.batch);
  return {layout->format, tensor.shape[0] / problem.batch * tensor.shape[1]};
}

void read_tokens(const AttentionFile& file, const PackedCache& cache, Tensor& tokens) {
  const TensorInfo& stored = *file.find(cache.name("k"));
  HostBuffer pages(stored.bytes);
  file.read(stored, pages.as());
  const int64_t page_keys = stored.shape[1], page_bytes = stored.bytes / stored.shape[0];
  const int64_t per_sequence = stored.shape[0] / tokens.shape()[0];
  for_each_row(tokens, [&](int64_t batch, int64_t key, TensorRow token) {
    cache.layout->load(pages.as().subspan((batch * per_sequence + key / page_keys) * page_bytes, page_bytes),
                       key % page_keys, token.bytes());
  });
}

/// A code times any other scale has at most 8 significant bits.
bool has_inexact_scale(const PackedLayout& layout, std::span<const std::byte> token) {
  for (int64_t block = 0; layout.scale == PackedLayout::Scale::kFp32 && block < layout.blocks(); ++block) {
    int exponent = 0;
    const float fraction = std::abs(std::frexp(PackedToken(layout, token).scale(block), &exponent));
    if (fraction > 0.5) return true;
  }
  return false;
}

}  // namespace

bool holds_packed_cache(const AttentionFile& file, int64_t hd) {
  const TensorInfo& k = *file.find("k");
  return k.dtype == "U8" || (k.shape.back() != hd && layout_in(k) != nullptr);
}

void take_packed_caches(const AttentionFile& file, Problem& problem) {
  if (file.find("v") != nullptr) throw InputError("{}: a packed k holds V too: leave out v", file.path());
  const StoredCache first = stored_cache(file, *file.find("k"), problem);
  problem.packed_cache = first.format;
  problem.sk = first.keys;
  problem.kv_heads = 1;
  problem.hdv = PackedLayout::kValueColumns;
  problem.shared_kv = true;
  if (const TensorInfo* tensor = file.find("extra_k")) {
    const StoredCache extra = stored_cache(file, *tensor, problem);
    problem.extra_sk = extra.keys;
    if (extra.format != first.format) problem.extra_format = extra.format;
  }
}

void read_packed_caches(const AttentionFile& file, const Problem& problem, const std::vector<bool>& used,
                        Inputs& inputs) {
  constexpr double kRoundings = 3;  // the reference's, and a kernel's of the scale and of the product
  inputs.key_error = 0;
  for (const PackedCache& cache : packed_caches(problem)) {
    Tensor& tokens = inputs.packed[cache.is_extra];
    read_tokens(file, cache, tokens);
    for (int64_t row = 0; row < tokens.rows(); ++row)
      if (used[row / cache.keys * problem.all_keys() + cache.first_key + row % cache.keys] &&
          has_inexact_scale(*cache.layout, tokens.row_bytes(row)))
        inputs.key_error = kRoundings * precision_of(DType::kBf16).unit_roundoff;
  }
  if (inputs.key_error > 0)
    note_once(
        "the cache has scales that are not powers of two, so kernels round its values differently. The bounds are "
        "then wide, and the cosine is checked too");
  unpack_keys(problem, inputs);
  share_values(problem, inputs);
}

Tensor pages_for_file(const PackedCache& cache, const Tensor& tokens) {
  Tensor pages(tokens.dtype(), tokens.shape());
  const int64_t page_bytes = cache.keys * cache.layout->token_bytes;
  for (int64_t row = 0; row < tokens.rows(); ++row)
    cache.layout->store(tokens.row_bytes(row), row % cache.keys,
                        pages.bytes().subspan(row / cache.keys * page_bytes, page_bytes));
  return pages;
}

}  // namespace fmha
