#pragma once

#include "ptx/tma.cuh"
#include "sm90/latent/packed_rows.cuh"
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
      copy_rows(ring, source.queries());
    else if constexpr (kWidens)
      return copy_narrow(ring, source);
    else if (source.keys_are_a_box())
      load_boxes(ring, params_.k_map, source.box_corner());
    else
      copy_rows(ring, source.rows_in(params_.k));
    source.next();
  }

  /// `ring` is this half's ring of values, and has the scorers' reading of the stage behind it.
  FMHA_DEVICE void fill_values(const StageRing& ring, const Source& source) {
    if (source.keys_are_a_box())
      load_boxes(ring, params_.v_map, source.box_corner());
    else
      copy_rows</*kNotesPresent=*/false>(ring, source.rows_in(params_.v));
  }

  /// In its place, for a stage that holds Q. This keeps the rings in step.
  FMHA_DEVICE static void skip_values(const StageRing& ring) {
    ring.wait_empty();
    arrive(ring);
  }

  /// With an fp8 or a packed cache, the stage of the last `fill` is not full until this has run.
  FMHA_DEVICE void widen() {
    if (!kWidens || !has_narrow_) return;
#pragma unroll 1
    for (int pass = 0; pass < Narrow::kPasses; ++pass) {
      pass == 0 ? cp_async_wait<1>() : cp_async_wait<0>();
      if constexpr (kOperands.is_packed())
        with_packed_key(params_.packed, narrow_is_extra_, kNoKey,
                        [&](const auto& key) { PackedHalf(key, rows_, shared_.stage(narrow_)).unpack(pass); });
      else
        widen_chunks(warp_rows(narrow_) + Narrow::shared_offset(pass));
    }
    arrive(narrow_);
    has_narrow_ = false;
  }

 private:
  using Narrow = Cover<Element::kE4m3>;
  static_assert(Narrow::kPasses == 2);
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
      at[0] = first_column(panel);
      if constexpr (kConfig.cluster == 1)
        tma_load(to, map, at, ring.full(), kPolicy);
      else
        tma_multicast(to, map, at, ring.full(), (1 << kConfig.cluster) - 1, kPolicy);
    }
  }

  FMHA_DEVICE void note_present(const StageRing& ring, u32 present) const {
    if (rows_.half == 1 && elect_one()) store_shared(shared_.present(ring, rows_.warp), __uint_as_float(present));
  }

  FMHA_DEVICE int first_column(int panel) const { return (rows_.half * kHalfPanels + panel) * Panels::kColumns; }

  /// Each pass is a group of its own.
  FMHA_DEVICE void copy_narrow(const StageRing& ring, Source& source) {
    const ScatteredRows rows = source.rows_in(params_.k);
    const int own = kOperands.is_packed() ? source.index() : rows.own;
    const u32 present = lanes_where(own != kNoKey);
    narrow_ = ring;
    has_narrow_ = true;
    narrow_is_extra_ = source.is_extra();
    source.next();  // loads return in order, so the next index must go before the copies
    ring.wait_empty();
    if (kOperands.topk) note_present(ring, present);
    if constexpr (kOperands.is_packed())
      return with_packed_key(params_.packed, narrow_is_extra_, own,
                             [&](const auto& key) { PackedHalf(key, rows_, shared_.stage(ring)).copy(present); });
#pragma unroll
    for (int pass = 0; !kOperands.is_packed() && pass < Narrow::kPasses; ++pass) {
      copy_chunks<Narrow>(ring, pass, rows, from_lane(own, Narrow::row(pass)));
      cp_async_commit();
    }
  }

  template <bool kNotesPresent = kOperands.topk>
  FMHA_DEVICE void copy_rows(const StageRing& ring, const ScatteredRows& source) const {
    using Lanes = Cover<kElement>;
    const auto indices = Lanes::indices(source);
    const u32 present = lanes_where(source.own != kNoKey);
    ring.wait_empty();
    if (kNotesPresent) note_present(ring, present);
#pragma unroll
    for (int pass = 0; pass < Lanes::kPasses; ++pass) copy_chunks<Lanes>(ring, pass, source, indices[pass]);
    ring.full().await_own_copies();
    arrive(ring);
  }

  template <class Lanes>
  FMHA_DEVICE void copy_chunks(const StageRing& ring, int pass, const ScatteredRows& source, int index) const {
    const SharedAddress to = warp_rows(ring) + Lanes::shared_offset(pass);
    const u64 from = source.first + Lanes::global_offset(rows_.half) + source.offset_of(index);
#pragma unroll
    for (int panel = 0; panel < kMaxPanels; ++panel)
      if (panel < panels())
        cp_async_16(to + panel * kStage.panel_bytes(), from + panel * Lanes::kPanelBytes,
                    index != kNoKey ? kChunkBytes : 0);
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
