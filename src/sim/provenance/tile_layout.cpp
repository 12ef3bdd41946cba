#include "sim/provenance/tile_layout.hpp"

namespace fmha::sim {

std::string TileLayout::swizzle_name() const {
  if (swizzle_bytes == kNoSwizzle) return "no swizzle";
  return fmt::format("the {}-byte swizzle{}", swizzle_bytes, swizzles_32_byte_units ? " in units of 32 bytes" : "");
}

bool RowPattern::is_column_in(const TileLayout& layout) const {
  const uint32_t width = count_ / kRows;
  for (uint32_t i = 1; i < count_; ++i) {
    const uint32_t distance = i / width * layout.pitch_bytes + i % width * ShadowMemory::kChunkBytes;
    if (layout.swizzle(cells_[i]) != layout.swizzle(cells_[0]) + distance) return false;
  }
  return true;
}

std::optional<TileLayout> RowPattern::add(uint32_t offset) {
  // Rows of 64 bytes under their swizzle are left out: half-rows under the 128-byte swizzle look the same.
  constexpr auto kLayouts = std::to_array<TileLayout>({{128, 128}, {64}, {128}, {256}, {512}});
  const uint32_t cell = offset / ShadowMemory::kChunkBytes * ShadowMemory::kChunkBytes;
  if (count_ > 0 && cells_[count_ - 1] == cell) return std::nullopt;
  cells_[count_++] = cell;
  if (count_ % kRows != 0) return std::nullopt;
  for (const TileLayout& layout : kLayouts) {
    if (!is_column_in(layout)) continue;
    count_ = kMaxCells;
    return layout;
  }
  return std::nullopt;
}

}  // namespace fmha::sim
