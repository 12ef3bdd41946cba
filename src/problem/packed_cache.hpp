#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "problem/problem.hpp"

// DeepSeek's KV caches, as FlashMLA reads them. docs/deepseek.md draws the bytes.

namespace fmha {

inline constexpr int64_t kNvfp4BlockColumns = 16;

/// The bytes of one token. Its first columns are codes, each block of which has a scale, and any others are bf16.
struct PackedLayout {
  enum class Scale : uint8_t { kFp32, kE8m0, kE4m3 };
  static constexpr int64_t kValueColumns = 512;

  CacheFormat format;
  int64_t columns;
  int64_t coded_columns;
  int code_bits;  ///< 8 for e4m3; 4 for e2m1, with the even column in the low nibble
  int64_t block_columns;
  Scale scale;
  int64_t scales_offset;
  int64_t bf16_offset;
  int64_t token_bytes;
  /// A page holds its tokens' rows, and after them all, the rest of each token. Only V4 has such a rest: its scales.
  int64_t row_bytes;

  int64_t blocks() const { return coded_columns / block_columns; }
  bool has_scale_rows() const { return row_bytes < token_bytes; }

  /// Between a token's bytes and place `slot` of a page, which is `page.size() / token_bytes` keys without padding.
  void store(std::span<const std::byte> token, int64_t slot, std::span<std::byte> page) const;
  void load(std::span<const std::byte> page, int64_t slot, std::span<std::byte> token) const;
};

std::span<const PackedLayout> packed_layouts();
const PackedLayout& packed_layout(CacheFormat format);
/// A row of an NVFP4 cache as the host keeps it: its codes, and then its scales. Kernels and files have those apart.
PackedLayout nvfp4_layout(int64_t columns);
/// The codes of such rows, or their scales.
std::vector<std::byte> nvfp4_part(int64_t columns, std::span<const std::byte> rows, bool scales);

/// A problem's first or second cache. The reference sees one run of keys and one list of indices, in which the second
/// cache's follow the first's.
struct PackedCache {
  const PackedLayout* layout;
  bool is_extra;
  int64_t first_key;  ///< in that run
  int64_t keys;
  int64_t first_index;  ///< in that list
  int64_t topk;
  int64_t page_keys;  ///< without pages, each sequence is one
  int64_t pages_per_sequence;
  int64_t pages;

  /// Of its tensor: "k" gives "k" or "extra_k".
  std::string name(std::string_view tensor) const { return (is_extra ? "extra_" : "") + std::string(tensor); }
  /// From one page to the next: a whole number of rows.
  int64_t page_bytes() const;
  /// Its own lists, [batch, sq, topk], out of those for all caches.
  std::vector<int32_t> own_indices(const Problem& problem, std::span<const int32_t> joined) const;
};

/// None for a plain cache.
std::vector<PackedCache> packed_caches(const Problem& problem);

}  // namespace fmha
