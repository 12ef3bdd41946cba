#pragma once

#include "attention/packed_keys.cuh"
#include "ptx/tma.cuh"
#include "sm90/latent/source.cuh"

namespace fmha::latent {

/// Fills a warp's 16 rows of one half of each stage.
///
/// Keys that lie in a row in memory come by TMA. Everything else comes by cp.async, which gathers, and which leaves
/// zeros for the keys that are not there: those may hold NaN. An fp8 or a packed cache is then widened in place.
class Loader {
 public:
  FMHA_DEVICE Loader(const Params& params, Shared shared, WarpRows rows)
      : params_(params), shared_(shared), rows_(rows), narrow_(shared.keys()) {}

  /// `ring` is this half's, and has the stage's last use behind it.
  FMHA_DEVICE void fill(const StageRing& ring, Source& source) {
    if (source.is_done()) return;
    if (source.is_queries())
      copy_rows<kElement>(ring, source.queries());
    else if constexpr (kOperands.is_packed())
      copy_packed(ring, source);
    else if (!kWidens && source.keys_are_a_box())
      load_boxes(ring, params_.k_map, source.box_corner());
    else
      copy_rows<kOperands.kv_element>(ring, source.rows_in(params_.k));
    source.next();
  }

  /// `ring` is this half's ring of values, and has the scorers' reading of the stage behind it.
  FMHA_DEVICE void fill_values(const StageRing& ring, const Source& source) {
    if (source.keys_are_a_box())
      load_boxes(ring, params_.v_map, source.box_corner());
    else
      copy_rows<kElement, /*kNotesPresent=*/false>(ring, source.rows_in(params_.v));
  }

  /// In its place, for a stage that holds Q. This keeps the rings in step.
  FMHA_DEVICE static void skip_values(const StageRing& ring) {
    ring.wait_empty();
    arrive(ring);
  }

  /// With an fp8 or a packed cache, the stage of the last `fill` is not full until this has run.
  FMHA_DEVICE void widen() {
    if (!kWidens || !has_narrow_) return;
    cp_async_wait_all();
#pragma unroll 1
    for (int pass = 0; pass < Cover<Element::kE4m3>::kPasses; ++pass)
      if constexpr (kOperands.is_packed())
        for_each_piece(narrow_, pass, narrow_is_extra_, kNoKey,
                       [](const auto& key, int column, SharedAddress low, SharedAddress high) {
                         key.unpack_in_place(column, low, high);
                       });
      else
        widen_chunks(warp_rows(narrow_) + Cover<Element::kE4m3>::shared_offset(pass));
    arrive(narrow_);
    has_narrow_ = false;
  }

 private:
  static constexpr bool kWidens = kOperands.kv_element != kElement || kOperands.is_packed();
  static constexpr int kMaxPanels = kHalfPanels + (kOperands.hd > kOperands.hdv);

  FMHA_DEVICE int panels() const { return rows_.half == 0 ? kHalfPanels : kMaxPanels; }
  FMHA_DEVICE SharedAddress warp_rows(const StageRing& ring) const { return rows_.in(shared_.stage(ring)); }

  FMHA_DEVICE static void arrive(const StageRing& ring) {
    __syncwarp();
    if (elect_one()) ring.full().arrive();
  }

  /// The CTAs of a cluster share out the warps' boxes.
  FMHA_DEVICE void load_boxes(const StageRing& ring, const TensorMap& map, BoxCorner at) const {
    ring.wait_empty();
    if (!elect_one()) return;
    ring.full().arrive_expecting(panels() * kWarpRows * Panels::kRowBytes);
    if (rows_.warp % kConfig.cluster != cta_rank()) return;
    constexpr L2Policy kPolicy = kConfig.streams ? L2Policy::kEvictFirst : L2Policy::kNormal;
#pragma unroll
    for (int panel = 0; panel < kMaxPanels; ++panel) {
      if (panel == panels()) break;
      const SharedAddress to = warp_rows(ring) + panel * kStage.panel_bytes();
      at[0] = (rows_.half * kHalfPanels + panel) * Panels::kColumns;
      if constexpr (kConfig.cluster == 1)
        tma_load(to, map, at, ring.full(), kPolicy);
      else
        tma_multicast(to, map, at, ring.full(), (1 << kConfig.cluster) - 1, kPolicy);
    }
  }

  FMHA_DEVICE void note_present(const StageRing& ring, u32 present) const {
    if (rows_.half == 1 && elect_one()) store_shared(shared_.present(ring, rows_.warp), __uint_as_float(present));
  }

  /// A lane has a piece of a packed key where it would have a chunk of an fp8 one.
  template <class Body>
  FMHA_DEVICE void for_each_piece(const StageRing& ring, int pass, bool is_extra, int index, Body body) const {
    using Lanes = Cover<Element::kE4m3>;
    const SharedAddress first = warp_rows(ring) + Lanes::shared_offset(pass);
    const u32 first_column = Lanes::column();
    with_packed_key(params_.packed, is_extra, index, [&](const auto& key) {
#pragma unroll
      for (int panel = 0; panel < kMaxPanels; ++panel)
        if (panel < panels())
          body(key, (rows_.half * kHalfPanels + panel) * Panels::kColumns + first_column,
               first + panel * kStage.panel_bytes(), (first ^ kChunkBytes) + panel * kStage.panel_bytes());
    });
  }

  FMHA_DEVICE void copy_packed(const StageRing& ring, const Source& source) {
    using Lanes = Cover<Element::kE4m3>;
    const int own = source.index();
    const u32 present = lanes_where(own != kNoKey);
    ring.wait_empty();
    if (kOperands.topk) note_present(ring, present);
#pragma unroll 1
    for (int pass = 0; pass < Lanes::kPasses; ++pass)
      for_each_piece(
          ring, pass, source.is_extra(), from_lane(own, Lanes::row(pass)),
          [](const auto& key, int column, SharedAddress low, SharedAddress high) { key.copy(column, low, high); });
    narrow_ = ring;
    has_narrow_ = true;
    narrow_is_extra_ = source.is_extra();
  }

  template <Element kSource, bool kNotesPresent = kOperands.topk>
  FMHA_DEVICE void copy_rows(const StageRing& ring, const ScatteredRows& source) {
    using Lanes = Cover<kSource>;
    const auto indices = Lanes::indices(source);
    const u32 present = lanes_where(source.own != kNoKey);
    const u64 first = source.first + Lanes::global_offset(rows_.half);

    ring.wait_empty();
    if (kNotesPresent) note_present(ring, present);
#pragma unroll
    for (int pass = 0; pass < Lanes::kPasses; ++pass) {
      const SharedAddress to = warp_rows(ring) + Lanes::shared_offset(pass);
      const u64 from = first + source.offset_of(indices[pass]);
#pragma unroll
      for (int panel = 0; panel < kMaxPanels; ++panel)
        if (panel < panels())
          cp_async_16(to + panel * kStage.panel_bytes(), from + panel * Lanes::kPanelBytes,
                      indices[pass] != kNoKey ? kChunkBytes : 0);
    }
    if constexpr (kSource == kElement) {
      ring.full().await_own_copies();
      arrive(ring);
    } else {
      narrow_ = ring;
      has_narrow_ = true;
    }
  }

  /// One in each panel. It has landed where the first half of its values belongs.
  FMHA_DEVICE void widen_chunks(SharedAddress first) const {
    Words4 next = load_shared_words(first);
#pragma unroll
    for (int panel = 0; panel < kMaxPanels; ++panel) {
      if (panel == panels()) break;
      const Words4 bytes = next;
      if (panel + 1 < panels()) next = load_shared_words(first + (panel + 1) * kStage.panel_bytes());
      store_shared(first + panel * kStage.panel_bytes(), widen_words<kElement>(bytes[0], bytes[1]));
      store_shared((first ^ kChunkBytes) + panel * kStage.panel_bytes(), widen_words<kElement>(bytes[2], bytes[3]));
    }
  }

  const Params& params_;
  Shared shared_;
  WarpRows rows_;
  StageRing narrow_;  ///< the stage that holds fp8, if one does
  bool has_narrow_ = false;
  bool narrow_is_extra_ = false;
};

}  // namespace fmha::latent
