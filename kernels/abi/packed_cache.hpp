#pragma once

#include "abi/attention.hpp"

// KV caches with block scales: DeepSeek's, whose bytes docs/deepseek.md draws, and NVFP4.

namespace fmha::abi {

/// How a key is stored: first e4m3 or e2m1 codes, which have a scale for each block, and then any bf16 columns.
struct Packing {
  enum Scale : int { kFp32, kE8m0, kE4m3 };

  int coded_columns;  ///< 0 for a plain cache
  int code_bits;
  int block_columns;
  Scale scale;
  int row_bytes;  ///< from one key of a page to the next
  int bf16_offset;
  int scales_offset;      ///< in the key's row, unless there are scale rows
  int scale_row_bytes;    ///< if not 0, the scales of a page's keys follow all their rows
  bool has_scale_tensor;  ///< or those rows are a tensor of their own

  constexpr bool is_packed() const { return coded_columns > 0; }
  constexpr int scale_bytes() const { return scale == kFp32 ? 4 : 1; }
  constexpr bool operator==(const Packing&) const = default;

  static constexpr Packing plain() { return {}; }
  static constexpr Packing nvfp4(int columns) {
    return {.coded_columns = columns,
            .code_bits = 4,
            .block_columns = 16,
            .scale = kE4m3,
            .row_bytes = columns / 2,
            .scale_row_bytes = columns / 16,
            .has_scale_tensor = true};
  }
  static constexpr Packing deepseek_v32() {
    return {.coded_columns = 512,
            .code_bits = 8,
            .block_columns = 128,
            .scale = kFp32,
            .row_bytes = 656,
            .bf16_offset = 528,
            .scales_offset = 512};
  }
  static constexpr Packing deepseek_v4() {
    return {.coded_columns = 448,
            .code_bits = 8,
            .block_columns = 64,
            .scale = kE8m0,
            .row_bytes = 576,
            .bf16_offset = 448,
            .scale_row_bytes = 8};
  }
  static constexpr Packing deepseek_v41() {
    return {.coded_columns = 512,
            .code_bits = 8,
            .block_columns = 32,
            .scale = kE8m0,
            .row_bytes = 528,
            .scales_offset = 512};
  }
  static constexpr Packing deepseek_v41_fp4() {
    return {.coded_columns = 512,
            .code_bits = 4,
            .block_columns = 16,
            .scale = kE4m3,
            .row_bytes = 288,
            .scales_offset = 256};
  }
};

/// The pages of one cache. A key's index in it is page * page_keys + its place in the page. With several KV heads,
/// that is multiplied by their number, and the head is added.
struct PackedPages {
  u64 address;
  u64 scales;  ///< if they are a tensor of their own
  i64 page_bytes;
  Divisor page_keys;
};

struct PackedCaches {
  PackedPages first;
  PackedPages extra;
  PackedPages values;      ///< of NVFP4, which alone has a V of its own
  TopkIndices extra_topk;  ///< indices in the whole of the second cache
};

}  // namespace fmha::abi
