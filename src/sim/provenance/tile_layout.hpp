#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

#include "sim/machine/shared_memory.hpp"

namespace fmha::sim {

/// How the rows of a tile lie in shared memory.
struct TileLayout {
  static constexpr uint32_t kNoSwizzle = 16;

  uint32_t pitch_bytes = 0;  ///< from one row to the next; 0 if the layout is not known
  uint32_t swizzle_bytes = kNoSwizzle;
  bool swizzles_32_byte_units = false;
  uint64_t tensor = 0;  ///< the base of TMA's map; 0 for a layout that was read off the addresses of a warp
  uint32_t box_rows = 1;

  bool is_known() const { return pitch_bytes != 0; }
  bool is_of_tma() const { return tensor != 0; }
  bool has_swizzle_of(const TileLayout& other) const {
    return swizzle_bytes == other.swizzle_bytes && swizzles_32_byte_units == other.swizzles_32_byte_units;
  }
  /// Also its own inverse.
  uint32_t swizzle(uint32_t address) const {
    return swizzles_32_byte_units ? swizzled_in_32_byte_units(address) : swizzled(address, swizzle_bytes);
  }
  /// "the 128-byte swizzle", or "no swizzle"
  std::string swizzle_name() const;

  bool operator==(const TileLayout&) const = default;
};

/// Reads a layout off one instruction. In the fragments of MMAs and where each lane has a row, the first cells that a
/// warp reaches are a column of eight rows. It is one cell wide, or two in a fragment of f32.
class RowPattern {
 public:
  static constexpr uint32_t kRows = 8;

  explicit RowPattern(bool is_open = false) : count_(is_open ? 0 : kMaxCells) {}

  bool is_open() const { return count_ < kMaxCells; }
  /// Once the cells are such a column in some layout, it gives that and closes.
  std::optional<TileLayout> add(uint32_t offset);

 private:
  static constexpr uint32_t kMaxCells = 2 * kRows;

  bool is_column_in(const TileLayout& layout) const;

  std::array<uint32_t, kMaxCells> cells_{};
  uint32_t count_;
};

}  // namespace fmha::sim
