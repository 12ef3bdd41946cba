#pragma once

#include "attention/packed_keys.cuh"
#include "sm90/latent/warp_rows.cuh"

namespace fmha::latent {

/// A warp's 16 keys of a packed cache, on their way into its rows of one half of a stage.
///
/// cp.async is fast only for whole lines of 128 bytes. So each line of codes lands in the last panel that it is for,
/// the scales land in the first panel, and the warp unpacks them in place.
template <Packing kPacking>
class PackedHalf {
 public:
  FMHA_DEVICE PackedHalf(const PackedKey<kPacking>& own_key, WarpRows rows, SharedAddress stage)
      : key_(own_key), first_column_(rows.half * kConfig.half_columns()), rows_(rows.in(stage)) {}

  /// Commits a group for each pass of `unpack`. A key that is not there gets zeros.
  FMHA_DEVICE void copy(u32 present) const {
    using Lanes = Cover<kElement>;
    constexpr int kScaleBytes = Key::scale_offset(kConfig.half_columns());
    if (const int lane = lane_index_afresh(); lane < kWarpRows)
      cp_async_small<kScaleBytes>(scales_of(lane), key_.scale_word_at(first_column_), key_.exists() ? kScaleBytes : 0);
    const u64 own = key_.codes_at(0);
    const int in_line = Lanes::column() * kElementBytes, coded_bytes = coded_panels() * kPanelCodeBytes;
#pragma unroll
    for (int pass = 0; pass < Lanes::kPasses; ++pass) {
      const int row = Lanes::row(pass), bytes = present >> row & 1 ? kChunkBytes : 0;
      const u64 from = (u64{u32(from_lane(int(own >> 32), row))} << 32 | u32(from_lane(int(own), row))) + in_line;
#pragma unroll
      for (int panel = 0; panel < kHalfPanels; panel += kLinePanels)
        if (panel * kPanelCodeBytes + in_line < coded_bytes)
          cp_async_16(codes_of(row, panel, in_line),
                      from + (first_column_ / Panels::kColumns + panel) * kPanelCodeBytes, bytes);
      if (kPacking.bf16_offset > 0 && first_column_ > 0)
        cp_async_16(rows_ + Lanes::shared_offset(pass) + coded_panels() * kStage.panel_bytes(),
                    from + kPacking.bf16_offset, bytes);
      if (pass % 2 == 1) cp_async_commit();
    }
  }

  /// Once this thread's copies of the pass have landed.
  FMHA_DEVICE void unpack(int pass) const {
    using Lanes = Cover<Element::kE4m3>;
    const int row = Lanes::row(pass);
    const u32 column = u32(Lanes::column()) % Panels::kColumns;
    const auto codes_in = [&](int panel) {
      return Key::load_codes(
          codes_of(row, panel, panel % kLinePanels * kPanelCodeBytes + column * kPacking.code_bits / 8));
    };
    __syncwarp();
    Words4 next = codes_in(0);
    const Words4 scales = load_shared_words(scales_of(row));
#pragma unroll
    for (int panel = 0; panel < kHalfPanels; ++panel) {
      if (panel == coded_panels()) break;
      const PackedPiece coded{next, {scales[Key::scale_offset(panel * Panels::kColumns) / sizeof(u32)]}};
      if (panel + 1 < coded_panels()) next = codes_in(panel + 1);
      const PackedPiece values = Key::unpack(coded, first_column_ + panel * Panels::kColumns + column);
      __syncwarp();
      const SharedAddress to = rows_ + Lanes::shared_offset(pass);
      store_shared(to + panel * kStage.panel_bytes(), values.low);
      store_shared((to ^ kChunkBytes) + panel * kStage.panel_bytes(), values.high);
    }
  }

 private:
  using Key = PackedKey<kPacking>;
  static constexpr int kPanelCodeBytes = Panels::kColumns * kPacking.code_bits / 8;
  static constexpr int kLinePanels = Panels::kRowBytes / kPanelCodeBytes;

  FMHA_DEVICE int coded_panels() const {
    return min(kHalfPanels, (kPacking.coded_columns - first_column_) / Panels::kColumns);
  }
  /// Both differ from row to row in a way that avoids bank conflicts.
  FMHA_DEVICE SharedAddress scales_of(int row) const { return rows_ + kStage.offset(row, 0); }
  FMHA_DEVICE SharedAddress codes_of(u32 row, int panel, u32 in_line) const {
    const int landing = min(panel | (kLinePanels - 1), coded_panels() - 1);
    return rows_ + landing * kStage.panel_bytes() + row * Panels::kRowBytes +
           (in_line ^ row % kLinePanels * kPanelCodeBytes);
  }

  Key key_;
  int first_column_;
  SharedAddress rows_;
};

}  // namespace fmha::latent
