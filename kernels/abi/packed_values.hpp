#pragma once

#include "abi/attention.hpp"
#include "abi/panels.hpp"

namespace fmha::abi {

/// An fp8 V as wgmma reads it, which cannot transpose fp8: a strip for every 16 keys, with 16 bytes for each column.
/// Within a strip the keys are in the order in which the softmax leaves P. Keys that no query sees are zeros.
struct PackedValues {
  static constexpr int kStripKeys = 16;

  int columns;  ///< a multiple of 64

  /// The key in a byte of a strip's column.
  static constexpr int key_in(int byte) { return byte / 2 % 2 * 8 + byte / 4 * 2 + byte % 2; }

  constexpr int strip_bytes() const { return columns * kStripKeys; }
  /// For TMA, some keys' strips are so many rows of 128 bytes, with no swizzle.
  constexpr int rows(int keys) const { return keys / kStripKeys * (strip_bytes() / Panels::kRowBytes); }
};

/// The grid is (strips and KV head, 1, batch). Heads vary fastest, as they do in memory.
struct PackValuesParams {
  static constexpr int kThreads = 256;
  static constexpr int kThreadColumns = 4;

  GlobalTensor from;  ///< from the first mapped key; if transposed, a row holds one column of every key
  GlobalTensor to;    ///< a row is a strip
  AttentionShape shape;
  Pages pages;
  u64 sequences;   ///< of a ragged batch
  i32 spare_keys;  ///< past the end of a shorter sequence, that the attention kernel may load
  Divisor kv_heads;
};

}  // namespace fmha::abi
