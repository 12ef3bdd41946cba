#pragma once

#include "attention/pages.cuh"
#include "sm90/latent/warp_rows.cuh"

#ifndef FMHA_STRIDED
#define FMHA_STRIDED 0
#endif

namespace fmha::latent {

/// Walks what a CTA loads, each item's Q and then its KV tiles, and finds a warp's 16 rows of each. The item
/// past the last has a Q too, of zeros.
///
/// For each stage call `begin`, `locate` and `next`, with other work between them: each waits for the one before.
class Source {
 public:
  FMHA_DEVICE Source(const Params& params, WarpRows rows) : params_(params), rows_(rows), items_(params) {}
  /// At one KV tile of an item, and located.
  FMHA_DEVICE Source(const Params& params, WarpRows rows, const Items& items, int kv_tile)
      : params_(params), rows_(rows), items_(items), kv_tile_(kv_tile) {
    read_item();
    read_index();
    locate();
  }

  FMHA_DEVICE bool is_done() const { return kv_tile_ == kDone; }
  FMHA_DEVICE bool is_queries() const { return kv_tile_ == kQueries; }

  FMHA_DEVICE bool is_extra() const { return kOperands.has_extra_cache() && first_slot() >= params_.topk.length; }

  /// For a cache that is widened, `next` has read the index already.
  FMHA_DEVICE void begin() {
    if (!kWidens) read_index();
  }

  FMHA_DEVICE void locate() {
    if (kv_tile_ < 0 || has_index_in_cache()) return;
    const int key = is_topk() ? place_.row : first_key() + lane_index_afresh() % kWarpRows;
    const bool exists = u32(key) < u32(is_topk() ? params_.shape.keys : key_end_);
    place_ = place_of(params_.pages, batch_, exists ? key : 0);
    if (!exists) place_.row = kNoKey;
  }

  FMHA_DEVICE void next() {
    if (is_queries()) {
      read_item();
      kv_tile_ = kv_tiles_.end == 0 ? kDone : kv_tiles_.begin;
    } else if (++kv_tile_ == kv_tiles_.end) {
      kv_tile_ = kQueries;
      items_.next();
    }
    if (kWidens) read_index();
  }

  FMHA_DEVICE ScatteredRows queries() const {
    return FMHA_STRIDED ? rows_.of_strided_queries(params_, items_.cta_rows())
                        : rows_.of_queries(params_, params_.q, items_.cta_rows());
  }

  /// Of K or V.
  FMHA_DEVICE ScatteredRows rows_in(const GlobalTensor& tensor) const {
    const bool in_pool = kOperands.paged && place_.row != kNoKey;
    return {tensor.row_address(kOperands.paged ? 0 : batch_, kv_head_, 0), u32(tensor.row_bytes),
            in_pool ? place_.page * params_.pages.size.value + place_.row : place_.row};
  }

  /// Of this lane's key, in a packed cache.
  FMHA_DEVICE int index() const {
    return has_index_in_cache() || place_.row == kNoKey ? place_.row : index_in_cache(params_.pages, place_);
  }

  /// The warp's keys are all there, and follow each other in memory.
  FMHA_DEVICE bool keys_are_a_box() const {
    const Divisor& page = params_.pages.size;
    return !is_topk() && first_key() + kWarpRows <= key_end_ &&
           (!kOperands.paged || page.remainder(first_key()) + kWarpRows <= page.value);
  }
  /// In the tensor map's order, from column 0. For the whole warp.
  FMHA_DEVICE Registers<i32, 4> box_corner() const {
    if constexpr (!kOperands.paged) return {0, first_key(), kv_head_, batch_};
    return {0, params_.pages.size.remainder(first_key()), kv_head_, uniform(place_.page)};
  }

 private:
  static constexpr int kQueries = -1, kDone = -2;

  FMHA_DEVICE bool is_topk() const { return kOperands.topk && kv_tile_ >= kv_tiles_.of_range; }
  FMHA_DEVICE int first_slot() const { return (kv_tile_ - kv_tiles_.of_range) * kSide; }
  FMHA_DEVICE int first_key() const {
    return key_begin_ + items_.listed(params_, kv_tile_).index * kSide + rows_.warp * kWarpRows;
  }

  /// The lists of a packed cache count the keys of all its pages.
  FMHA_DEVICE bool has_index_in_cache() const { return kOperands.is_packed() && is_topk(); }

  FMHA_DEVICE void read_index() {
    if (!is_topk()) return;
    const TopkIndices& list = is_extra() ? params_.packed.extra_topk : params_.topk;
    const int slot = first_slot() + rows_.own_row() - (is_extra() ? first_extra_slot(params_.topk, kSide) : 0);
    const u64 indices = list.indices.row_address(batch_, 0, position_);
    place_.row = slot < list.length ? int(load_constant_word(indices + slot * sizeof(i32))) : kNoKey;
  }

  FMHA_DEVICE void read_item() {
    const PackedRows rows = items_.rows();
    const Items::Keys keys = items_.keys();
    kv_tiles_ = items_.kv_tiles();
    batch_ = uniform(rows.batch);
    kv_head_ = uniform(rows.kv_head);
    position_ = uniform(rows.position_of(params_.shape, 0));
    key_begin_ = uniform(keys.first);
    key_end_ = uniform(keys.end);
  }

  const Params& params_;
  WarpRows rows_;
  Items items_;
  int kv_tile_ = kQueries;
  KeyPlace place_{};  ///< of this lane's key
  // Of the item:
  Items::KvTiles kv_tiles_{};
  int batch_ = 0;
  int kv_head_ = 0;
  int position_ = 0;
  int key_begin_ = 0;
  int key_end_ = 0;
};

}  // namespace fmha::latent
