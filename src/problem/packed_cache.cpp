#include "problem/packed_cache.hpp"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "core/math.hpp"
#include "problem/topk.hpp"

namespace fmha {
namespace {

// clang-format off
constexpr auto kPackedLayouts = std::to_array<PackedLayout>({
    {.format = CacheFormat::kDeepSeekV32, .columns = 576, .coded_columns = 512, .code_bits = 8, .block_columns = 128,
     .scale = PackedLayout::Scale::kFp32, .scales_offset = 512, .bf16_offset = 528, .token_bytes = 656, .row_bytes = 656},
    {.format = CacheFormat::kDeepSeekV4, .columns = 512, .coded_columns = 448, .code_bits = 8, .block_columns = 64,
     .scale = PackedLayout::Scale::kE8m0, .scales_offset = 576, .bf16_offset = 448, .token_bytes = 584, .row_bytes = 576},
    {.format = CacheFormat::kDeepSeekV41, .columns = 512, .coded_columns = 512, .code_bits = 8, .block_columns = 32,
     .scale = PackedLayout::Scale::kE8m0, .scales_offset = 512, .token_bytes = 528, .row_bytes = 528},
    {.format = CacheFormat::kDeepSeekV41Fp4, .columns = 512, .coded_columns = 512, .code_bits = 4, .block_columns = 16,
     .scale = PackedLayout::Scale::kE4m3, .scales_offset = 256, .token_bytes = 288, .row_bytes = 288},
});
// clang-format on

int64_t scale_row_offset(const PackedLayout& layout, int64_t page_bytes, int64_t slot) {
  return page_bytes / layout.token_bytes * layout.row_bytes + slot * (layout.token_bytes - layout.row_bytes);
}

PackedCache with_pages(PackedCache cache, const Problem& problem, int64_t page_size) {
  cache.page_keys = problem.is_paged() ? page_size : cache.keys;
  cache.pages_per_sequence = ceil_div(cache.keys, cache.page_keys);
  cache.pages = problem.batch * cache.pages_per_sequence + (problem.is_paged() ? 1 : 0);
  return cache;
}

}  // namespace

void PackedLayout::store(std::span<const std::byte> token, int64_t slot, std::span<std::byte> page) const {
  std::ranges::copy(token.first(row_bytes), page.begin() + slot * row_bytes);
  std::ranges::copy(token.subspan(row_bytes), page.begin() + scale_row_offset(*this, std::ssize(page), slot));
}

void PackedLayout::load(std::span<const std::byte> page, int64_t slot, std::span<std::byte> token) const {
  std::ranges::copy(page.subspan(slot * row_bytes, row_bytes), token.begin());
  std::ranges::copy(page.subspan(scale_row_offset(*this, std::ssize(page), slot), token_bytes - row_bytes),
                    token.begin() + row_bytes);
}

std::span<const PackedLayout> packed_layouts() { return kPackedLayouts; }

const PackedLayout& packed_layout(CacheFormat format) {
  const auto* found = std::ranges::find(kPackedLayouts, format, &PackedLayout::format);
  if (found == kPackedLayouts.end()) throw std::logic_error("a plain cache has no packed layout");
  return *found;
}

PackedLayout nvfp4_layout(int64_t columns) {
  const int64_t bytes = columns / 2 + columns / kNvfp4BlockColumns;
  return {.format = CacheFormat::kNvfp4,
          .columns = columns,
          .coded_columns = columns,
          .code_bits = 4,
          .block_columns = kNvfp4BlockColumns,
          .scale = PackedLayout::Scale::kE4m3,
          .scales_offset = columns / 2,
          .token_bytes = bytes,
          .row_bytes = bytes};
}

std::vector<std::byte> nvfp4_part(int64_t columns, std::span<const std::byte> rows, bool scales) {
  const PackedLayout layout = nvfp4_layout(columns);
  const int64_t first = scales ? layout.scales_offset : 0, bytes = scales ? layout.blocks() : layout.scales_offset;
  std::vector<std::byte> part(rows.size() / layout.token_bytes * bytes);
  for (int64_t row = 0; row < std::ssize(rows) / layout.token_bytes; ++row)
    std::ranges::copy(rows.subspan(row * layout.token_bytes + first, bytes), part.begin() + row * bytes);
  return part;
}

int64_t PackedCache::page_bytes() const { return round_up(page_keys * layout->token_bytes, layout->row_bytes); }

std::vector<int32_t> PackedCache::own_indices(const Problem& problem, std::span<const int32_t> joined) const {
  std::vector<int32_t> own(problem.batch * problem.sq * topk);
  for (int64_t i = 0; i < std::ssize(own); ++i) {
    const int32_t key = joined[i / topk * problem.all_topk() + first_index + i % topk];
    own[i] = key == kNoKey ? kNoKey : static_cast<int32_t>(key - first_key);
  }
  return own;
}

std::vector<PackedCache> packed_caches(const Problem& problem) {
  std::vector<PackedCache> caches;
  if (!problem.packed_cache) return caches;
  caches.push_back(
      with_pages({.layout = &packed_layout(*problem.packed_cache), .keys = problem.sk, .topk = problem.topk}, problem,
                 problem.page_size));
  if (problem.has_extra_cache())
    caches.push_back(with_pages({.layout = &packed_layout(problem.extra_cache_format()),
                                 .is_extra = true,
                                 .first_key = problem.sk,
                                 .keys = problem.extra_sk,
                                 .first_index = problem.topk,
                                 .topk = problem.extra_topk},
                                problem, problem.extra_page_size.value_or(problem.page_size)));
  return caches;
}

}  // namespace fmha
