#pragma once

#include "abi/prefill.hpp"
#include "attention/mask.cuh"
#include "attention/pair_rules.cuh"
#include "attention/sequence.cuh"
#include "attention/tile_queue.cuh"

namespace fmha::prefill {

using Params = PrefillParams;

__device__ constexpr PrefillLayout kLayout{.operands = kOperands,
                                           .subtile_rows = FMHA_SLAB_ROWS,
                                           .subtiles = FMHA_SLABS,
                                           .tile_n = FMHA_TILE_N,
                                           .stages = FMHA_STAGES,
                                           .cluster = FMHA_CLUSTER,
                                           .pack = FMHA_PACK,
                                           .has_splits = FMHA_CUTS,
                                           .packed_v = FMHA_PACKED_V,
                                           .box_rows = FMHA_BOX_ROWS,
                                           .has_packer = FMHA_HAS_PACKER,
                                           .streams = FMHA_STREAMS};

static_assert(kLayout.pack <= kLayout.subtile_rows, "a Q subtile holds whole positions of the packed heads");
static_assert(kLayout.tile_n % (kLayout.cluster * kLayout.box_rows) == 0, "each CTA loads whole boxes of a KV tile");
static_assert(kLayout.k_offset() % Panels::kAlignmentBytes == 0 && kLayout.k().bytes() % Panels::kAlignmentBytes == 0 &&
                  kLayout.v().bytes() % Panels::kAlignmentBytes == 0,
              "the 128-byte swizzle needs every stage on 1024 bytes");
static_assert(kLayout.tiles_offset() % alignof(Tile) == 0 && kLayout.tile_barriers_offset() % kMbarrierBytes == 0);

using KvRing = Ring<kLayout.stages>;
using Tiles = TileQueue<PrefillLayout::kTileSlots, kLayout.cluster, kLayout.has_splits || kOperands.window>;

/// The CTA's shared memory.
struct Shared {
  SharedAddress base = dynamic_shared_memory();

  FMHA_DEVICE SharedAddress q(int subtile) const { return base + kLayout.q_offset(subtile); }
  FMHA_DEVICE SharedAddress k() const { return base + kLayout.k_offset(); }
  FMHA_DEVICE SharedAddress v() const { return base + kLayout.v_offset(); }
  FMHA_DEVICE SharedAddress loaded_v() const { return base + kLayout.loaded_v_offset(); }

  FMHA_DEVICE Ring<1> q_ring(int subtile) const { return Ring<1>(base + kLayout.q_barriers_offset(subtile)); }
  FMHA_DEVICE KvRing k_ring() const { return KvRing(base + kLayout.k_barriers_offset()); }
  FMHA_DEVICE KvRing v_ring() const { return KvRing(base + kLayout.v_barriers_offset()); }
  /// The same place in the ring of `loaded_v`.
  FMHA_DEVICE static KvRing loaded_beside(const KvRing& v_ring) { return v_ring.beside(kLayout.has_packer); }
  FMHA_DEVICE KvRing loaded_v_ring() const { return loaded_beside(v_ring()); }
  FMHA_DEVICE Tiles tiles() const { return {base + kLayout.tiles_offset(), base + kLayout.tile_barriers_offset()}; }
  FMHA_DEVICE Mbarrier tile_wanted() const { return {base + kLayout.wanted_barrier_offset()}; }

  /// The arrivals of one CTA that release a stage of K or V and a Q subtile, and its warps that compute on tiles.
  FMHA_DEVICE void init_barriers(int kv_releases, int q_releases, int computing_warps) const {
    constexpr int kLoaderWarps = 2 + kLayout.has_packer;
    k_ring().init(kLayout.cluster * kv_releases);
    v_ring().init(kLayout.cluster * kv_releases);
    if constexpr (kLayout.has_packer) loaded_v_ring().init(1);
#pragma unroll
    for (int subtile = 0; subtile < kLayout.subtiles; ++subtile) q_ring(subtile).init(q_releases);
    tiles().init(computing_warps + kLoaderWarps);
    tile_wanted().init(1);
    fence_mbarrier_init();
  }
};

/// A ragged batch's lengths are read from the L1 where they are wanted, so that no register has to keep them.
FMHA_DEVICE AttentionShape shape_of(const Params& params, int batch) {
  return sequence_shape(params.shape, params.sequences, batch);
}

FMHA_DEVICE int cta_rank() { return kLayout.cluster == 1 ? 0 : cluster_rank(); }

/// The first position of a Q subtile. Q subtiles are dealt to the CTAs in turn, to even out a causal mask's work.
FMHA_DEVICE int subtile_position(const Tile& tile, int subtile, int rank = cta_rank()) {
  return tile.position + (subtile * kLayout.cluster + rank) * kLayout.subtile_positions();
}

/// The KV tiles that the queries before `position_end` need. Rows that see no key still get one, fully masked.
FMHA_DEVICE int kv_tiles_before(const AttentionShape& shape, int position_end) {
  return ceil_div(max(shape.key_end(position_end - 1), 1), kLayout.tile_n);
}

/// Under a pair mask: a word of the TileList of the tile that has this query.
FMHA_DEVICE u32 listed_word(const Params& params, int batch, int head, int position, int word) {
  const u64 list = params.pairs.row_address(batch, u32(head) / kLayout.pack, u32(position) / kLayout.tile_positions());
  return load_constant_word(list + word * sizeof(u32));
}

/// The KV tile that a tile takes at this index.
FMHA_DEVICE int listed_kv_tile(const Params& params, const Tile& tile, int index) {
  if constexpr (!kHasPairMask) return index;
  return TileList::kv_tile_of(listed_word(params, tile.batch, tile.head, tile.position, TileList::kEntries + index));
}

/// Some packed query rows. Row r is position `position + r / pack` of head `head + r % pack`.
struct QSubtile {
  int batch;
  int head;
  int position;

  FMHA_DEVICE int position_of(u32 row) const { return position + row / kLayout.pack; }
  FMHA_DEVICE int head_of(u32 row) const { return head + row % kLayout.pack; }
  FMHA_DEVICE bool has_row(u32 row, const AttentionShape& shape) const {
    const bool is_filled = kLayout.filled_rows() == kLayout.subtile_rows || row < kLayout.filled_rows();
    return is_filled && position_of(row) < shape.queries;
  }
  FMHA_DEVICE UnmaskedKeys unmasked_keys(const AttentionShape& shape) const {
    return {shape, position, position_of(kLayout.subtile_rows - 1)};
  }
  FMHA_DEVICE u64 row_address(const GlobalTensor& tensor, u32 row) const {
    return tensor.row_address(batch, head_of(row), position_of(row));
  }
};

}  // namespace fmha::prefill
