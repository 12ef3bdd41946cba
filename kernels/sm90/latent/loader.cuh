#pragma once

#include "attention/key_list.cuh"
#include "attention/pages.cuh"
#include "attention/widen.cuh"
#include "ptx/tma.cuh"
#include "sm90/latent/shared.cuh"

namespace fmha::latent {

/// Fills a warp's 16 rows of one half of each stage, with each item's Q and then its blocks of keys. The item past the
/// last has a Q too, of zeros.
///
/// Keys that lie in a row in memory come by TMA. Everything else comes by cp.async, which gathers, and which leaves
/// zeros for the keys that are not there: those may hold NaN. An fp8 cache is then widened in place.
class Loader {
 public:
  FMHA_DEVICE Loader(const Params& params, Shared shared, int half, int warp)
      : params_(params), shared_(shared), half_(half), warp_(warp), items_(params), narrow_(shared.keys()) {}

  /// Finds out where the next rows lie, which takes time and needs no free stage.
  FMHA_DEVICE void look_ahead() {
    if (block_ < 0) return;
    const Items::Blocks blocks = items_.blocks();
    const PackedRows rows = items_.rows();
    int key;
    if (kOperands.lists && block_ >= blocks.of_range) {
      key = listed_key(rows, (block_ - blocks.of_range) * kSide + own_row());
    } else {
      const Items::Keys keys = items_.keys();
      const int first = keys.first + block_ * kSide + warp_ * kWarpRows;
      is_box_ = !kOperands.lists && !kWidens && uniform(first + kWarpRows <= keys.end && in_one_page(first));
      key = first + lane_index_afresh() % kWarpRows < keys.end ? first + lane_index_afresh() % kWarpRows : kNoKey;
    }
    place_ = place_of(params_.pages, rows.batch, greatest(key, 0));
    if (key == kNoKey) place_.row = kNoKey;
    if constexpr (kWidens || kOperands.lists) prefetch_own_row();
  }

  /// `ring` is this half's, and has the stage's last use behind it.
  FMHA_DEVICE void fill(const StageRing& ring) {
    if (block_ == kDone) return;
    ring.wait_empty();
    if (block_ == kQueries) {
      const PackedRows rows = items_.block_rows();
      copy_rows<kElement>(ring, own_row() < rows.count ? rows.address(params_.q, params_.shape, own_row()) : 0);
    } else if (is_box_) {
      load_boxes(ring);
    } else {
      copy_rows<kOperands.kv_element>(ring, own_key_address());
    }
    step();
  }

  /// With an fp8 cache, the stage of the last `fill` is not full until this has run.
  FMHA_DEVICE void widen() {
    if (!kWidens || !has_narrow_) return;
    widen_own_chunks(narrow_);
    arrive(narrow_);
    has_narrow_ = false;
  }

 private:
  static constexpr int kQueries = -1, kDone = -2;
  static constexpr bool kWidens = kOperands.kv_element != kElement;
  static constexpr int kChunkBytes = sizeof(Words4);
  static constexpr int kHalfPanels = kConfig.half_columns() / Panels::kColumns;
  static constexpr int kMostPanels = kHalfPanels + (kOperands.hd > kOperands.hdv);

  FMHA_DEVICE void step() {
    const Items::Blocks blocks = items_.blocks();
    if (block_ == kQueries) {
      block_ = blocks.end == 0 ? kDone : blocks.begin;
    } else if (++block_ == blocks.end) {
      block_ = kQueries;
      items_.next();
    }
  }

  /// The row of the stage that a lane looks after.
  FMHA_DEVICE int own_row() const { return warp_ * kWarpRows + lane_index_afresh() % kWarpRows; }
  FMHA_DEVICE int panels() const { return half_ == 0 ? kHalfPanels : kMostPanels; }
  FMHA_DEVICE SharedAddress half_of(const StageRing& ring) const {
    return shared_.stage(ring) + half_ * kHalfPanels * kStage.panel_bytes();
  }

  FMHA_DEVICE int listed_key(const PackedRows& rows, int slot) const {
    const KeyList list(params_.lists, params_.shape, rows.batch, rows.position_of(params_.shape, 0));
    return slot < params_.lists.length ? list.key_in(slot) : kNoKey;
  }

  FMHA_DEVICE bool in_one_page(int first) const {
    return !kOperands.paged || params_.pages.size.remainder(first) + kWarpRows <= params_.pages.size.value;
  }

  /// The blocks of a cluster share out the warps' boxes.
  FMHA_DEVICE void load_boxes(const StageRing& ring) const {
    const int row = uniform(place_.row), kv_head = uniform(items_.rows().kv_head), page = uniform(place_.page);
    if (!elect_one()) return;
    ring.full().arrive_expecting(panels() * kWarpRows * Panels::kRowBytes);
    if (warp_ % kConfig.cluster != block_rank()) return;
    constexpr L2Policy kPolicy = kConfig.streams ? L2Policy::kEvictFirst : L2Policy::kNormal;
#pragma unroll
    for (int panel = 0; panel < kMostPanels; ++panel) {
      if (panel == panels()) break;
      const SharedAddress to = half_of(ring) + panel * kStage.panel_bytes() + warp_ * kWarpRows * Panels::kRowBytes;
      const BoxCorner at{(half_ * kHalfPanels + panel) * Panels::kColumns, row, kv_head, page};
      if constexpr (kConfig.cluster == 1)
        tma_load(to, params_.k_map, at, ring.full(), kPolicy);
      else
        tma_multicast(to, params_.k_map, at, ring.full(), (1 << kConfig.cluster) - 1, kPolicy);
    }
  }

  FMHA_DEVICE u64 own_key_address() const {
    return place_.row != kNoKey ? params_.k.row_address(place_.page, items_.rows().kv_head, place_.row) : 0;
  }

  /// Scattered rows take longer to come than a stage can wait. Two lanes have each row, and take its lines in turn.
  FMHA_DEVICE void prefetch_own_row() const {
    constexpr int kLineBytes = 128, kPanelBytes = Panels::kColumns * bytes_of(kOperands.kv_element);
    const u64 address = own_key_address();
#pragma unroll
    for (int pair = 0; pair < kMostPanels * kPanelBytes; pair += 2 * kLineBytes) {
      const int byte = pair + lane_index_afresh() / kWarpRows * kLineBytes;
      if (address != 0 && byte < panels() * kPanelBytes)
        prefetch_to_l2(address + half_ * kHalfPanels * kPanelBytes + byte);
    }
  }

  /// A lane's chunks of a source of `kSource`: `body(row of the warp, column, address)` is for those of one row, which
  /// lie a panel apart from that column and address on.
  template <Element kSource, class Body>
  FMHA_DEVICE void for_own_chunks(const StageRing& ring, Body body) const {
    constexpr int kChunkColumns = kChunkBytes / bytes_of(kSource), kLanesPerRow = Panels::kColumns / kChunkColumns;
    const int column = lane_index_afresh() % kLanesPerRow * kChunkColumns;
#pragma unroll 1
    for (int pass_row = 0; pass_row < kWarpRows; pass_row += kWarpThreads / kLanesPerRow) {
      const int row = pass_row + lane_index_afresh() / kLanesPerRow;
      body(row, column, half_of(ring) + kStage.offset(warp_ * kWarpRows + row, column));
    }
  }

  /// Each lane gives the address of its `own_row()`, or 0 for a row of zeros.
  template <Element kSource>
  FMHA_DEVICE void copy_rows(const StageRing& ring, u64 own_address) {
    if (const u32 present = lanes_where(own_address != 0); kOperands.lists && half_ == 1 && elect_one())
      store_shared(shared_.present(ring, warp_), __uint_as_float(present));
    for_own_chunks<kSource>(ring, [&](int row, int column, SharedAddress to) {
      const u64 address = from_lane(own_address, row);
      const u64 from =
          (address != 0 ? address : params_.k.address) + (half_ * kConfig.half_columns() + column) * bytes_of(kSource);
#pragma unroll
      for (int panel = 0; panel < kMostPanels; ++panel)
        if (panel < panels())
          cp_async_16(to + panel * kStage.panel_bytes(), from + panel * Panels::kColumns * bytes_of(kSource),
                      address != 0 ? kChunkBytes : 0);
    });
    if constexpr (kSource == kElement) {
      ring.full().await_own_copies();
      arrive(ring);
    } else {
      narrow_ = ring;
      has_narrow_ = true;
    }
  }

  FMHA_DEVICE static void arrive(const StageRing& ring) {
    __syncwarp();
    if (elect_one()) ring.full().arrive();
  }

  /// Each has landed where the first half of its values belongs.
  FMHA_DEVICE void widen_own_chunks(const StageRing& ring) const {
    const auto widened = [](u32 first, u32 second) {
      return Words4{widen_pair<kElement, 0, 1>(first), widen_pair<kElement, 2, 3>(first),
                    widen_pair<kElement, 0, 1>(second), widen_pair<kElement, 2, 3>(second)};
    };
    cp_async_wait_all();
    for_own_chunks<Element::kE4m3>(ring, [&](int, int, SharedAddress first) {
      Words4 next = load_shared_words(first);
#pragma unroll
      for (int panel = 0; panel < kMostPanels; ++panel) {
        if (panel == panels()) break;
        const Words4 bytes = next;
        if (panel + 1 < panels()) next = load_shared_words(first + (panel + 1) * kStage.panel_bytes());
        store_shared(first + panel * kStage.panel_bytes(), widened(bytes[0], bytes[1]));
        store_shared((first ^ kChunkBytes) + panel * kStage.panel_bytes(), widened(bytes[2], bytes[3]));
      }
    });
  }

  const Params& params_;
  Shared shared_;
  int half_;
  int warp_;
  Items items_;
  StageRing narrow_;  ///< the stage that holds fp8, if one does
  bool has_narrow_ = false;
  int block_ = kQueries;  ///< the next to load
  bool is_box_ = false;
  KeyPlace place_{};  ///< of this lane's key
};

}  // namespace fmha::latent
