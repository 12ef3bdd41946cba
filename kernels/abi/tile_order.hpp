#pragma once

#include "abi/types.hpp"

namespace fmha::abi {

/// A run of query positions of one head, or of several heads packed together, with all or a part of its keys.
struct alignas(16) Tile {
  i32 batch;  ///< negative once the tiles have run out
  i32 head;   ///< the first, if packed
  i32 position;
  i32 block_end;    ///< its key blocks end here, and there is at least one
  i32 block_begin;  ///< 0 for a whole tile, but for a window
  i32 part;         ///< among all the parts of all cut tiles; -1 for a whole tile

  constexpr bool valid() const { return batch >= 0; }
  constexpr bool is_part() const { return part >= 0; }
  constexpr i32 blocks() const { return block_end - block_begin; }
};

/// The order in which a persistent kernel takes its tiles.
///
/// A plane is all the tiles of one batch entry and head. Planes are cut into sections whose K and V stay in the L2.
/// Inside a section tiles run from the last positions to the first, so that under a causal mask the short ones come
/// last and even out the finish. For the same reason it is the first section that is cut short.
struct TileOrder {
  i32 tiles;
  i32 tiles_per_plane;
  Divisor planes_per_batch;
  Divisor first_planes;  ///< in the first section
  Divisor later_planes;  ///< in each of the others
  Divisor later_tiles;

  static constexpr TileOrder of(i32 batch, i32 planes_per_batch, i32 tiles_per_plane, i32 planes_per_section) {
    const i32 planes = batch * planes_per_batch;
    const i32 per_section = least(planes_per_section, planes);
    return {planes * tiles_per_plane,      tiles_per_plane,
            Divisor::of(planes_per_batch), Divisor::of((planes - 1) % per_section + 1),
            Divisor::of(per_section),      Divisor::of(per_section * tiles_per_plane)};
  }

  struct alignas(16) Place {
    i32 batch;
    i32 plane;  ///< within the batch entry
    i32 tile;   ///< within the plane
  };

  constexpr Place place_of(i32 index) const {
    const i32 past_first = index - first_planes.value * tiles_per_plane;
    if (past_first < 0) return place_in_section(index, 0, first_planes);
    return place_in_section(later_tiles.remainder(past_first),
                            first_planes.value + later_tiles.quotient(past_first) * later_planes.value, later_planes);
  }

 private:
  constexpr Place place_in_section(i32 index, i32 first_plane, const Divisor& planes) const {
    const i32 plane = first_plane + planes.remainder(index);
    return {planes_per_batch.quotient(plane), planes_per_batch.remainder(plane),
            tiles_per_plane - 1 - planes.quotient(index)};
  }
};

/// The last tiles, which alone would leave SMs idle, are each cut into parts along their keys.
struct TileCuts {
  i32 whole_tiles;
  i32 items;      ///< whole tiles, then parts
  Divisor parts;  ///< of one cut tile

  static constexpr TileCuts of(i32 tiles, i32 workers, i32 parts) {
    const i32 cut = parts > 1 ? tiles % workers : 0;
    return {tiles - cut, tiles - cut + cut * parts, Divisor::of(parts)};
  }

  constexpr i32 part_of(i32 item) const { return greatest(item - whole_tiles, -1); }
  constexpr i32 tile_of(i32 item) const {
    return item < whole_tiles ? item : whole_tiles + parts.quotient(part_of(item));
  }

  /// Narrows a tile to one part's keys. A part with none gets the block past the end, which the mask hides.
  constexpr void narrow(Tile& tile) const {
    const i32 index = parts.remainder(tile.part);
    const i32 each = parts.quotient(tile.blocks()), longer = parts.remainder(tile.blocks());
    tile.block_begin += index * each + least(index, longer);
    tile.block_end = tile.block_begin + greatest(each + (index < longer), 1);
  }
};

}  // namespace fmha::abi
