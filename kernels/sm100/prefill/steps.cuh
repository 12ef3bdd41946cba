#pragma once

#include "sm100/prefill/buffers.cuh"

namespace fmha::prefill {

/// A step takes one Q subtile through one KV tile. A tile's steps go by rising KV tile, and then by Q subtile. The
/// first Q subtile leaves out the KV tiles past its diagonal, and the second those before its window. Each has at
/// least one step, and so has each KV tile. KV tiles are numbered here by their turns, which KvEntry resolves.
class Steps {
 public:
  FMHA_DEVICE Steps(const Params& params, const Tile& tile, const AttentionShape& shape)
      : begin_(tile.kv_begin), end_(tile.kv_end), second_begin_(end_), first_end_(end_) {
    if constexpr (kLayout.subtiles == 2) {
      const int middle = tile.position + kLayout.cluster * kLayout.subtile_positions();
      const auto listed = [&](int word) {
        return i32(listed_word(params, tile.batch, tile.head, tile.position, word));
      };
      constexpr int kPeer = kLayout.cluster - 1, kLaterSkips = TileList::kSkips + kLayout.cluster;
      const int needed =
          kHasPairMask ? max(listed(TileList::kEnds), listed(TileList::kEnds + kPeer)) : kv_tiles_before(shape, middle);
      first_end_ = min(max(needed, begin_ + 1), end_);
      const int wanted = kHasPairMask             ? min(listed(kLaterSkips), listed(kLaterSkips + kPeer))
                         : middle < shape.queries ? first_key_of(shape, middle) / kUmmaKeys
                                                  : end_;
      second_begin_ = min(max(wanted, begin_), min(first_end_, end_ - 1));
      if constexpr (kIsMirrored) {
        const int mirrored_begin = begin_ + end_ - first_end_;
        first_end_ = begin_ + end_ - second_begin_;
        second_begin_ = mirrored_begin;
      }
    }
  }

  FMHA_DEVICE int begin(int subtile) const { return subtile == 0 ? begin_ : second_begin_; }
  FMHA_DEVICE int end(int subtile) const { return subtile == 0 ? first_end_ : end_; }
  FMHA_DEVICE bool has(int subtile, int kv_tile) const {
    return subtile == 0 ? kv_tile < first_end_ : kv_tile >= second_begin_;
  }

  FMHA_DEVICE int count() const { return first_end_ - begin_ + end_ - second_begin_; }
  /// How many of the tile's steps come before this one.
  FMHA_DEVICE int index(int subtile, int kv_tile) const {
    return min(kv_tile + subtile, first_end_) - begin_ + max(kv_tile - second_begin_, 0);
  }

 private:
  int begin_;
  int end_;
  int second_begin_;
  int first_end_;
};

}  // namespace fmha::prefill
