#pragma once

#include "abi/attention.hpp"
#include "abi/operands.hpp"
#include "abi/packed_values.hpp"
#include "abi/tile_order.hpp"

namespace fmha::abi {

/// How a persistent prefill kernel cuts its work and buffers its loads, and the shared memory that follows.
struct PrefillLayout {
  static constexpr int kTileSlots = 2;

  Operands operands;
  int slab_rows;  ///< query rows that go through the tensor cores together
  int slabs;      ///< in a block
  int tile_n;     ///< keys in a block of keys
  int stages;     ///< of K, and of V
  int cluster;    ///< blocks that share each load of K and V
  int pack;       ///< query heads of one KV head that share a slab
  bool cuts;      ///< some tiles come in parts
  bool packed_v;  ///< V comes as PackedValues
  int box_rows;   ///< keys in a TMA box

  constexpr int slab_positions() const { return slab_rows / pack; }
  /// A tile is the work of a whole cluster.
  constexpr int tile_positions() const { return cluster * slabs * slab_positions(); }

  constexpr Panels q() const { return operands.q(slab_rows); }
  constexpr Panels k() const { return operands.k(tile_n); }
  constexpr PackedValues packed() const { return {operands.o_columns()}; }
  constexpr Panels v() const { return packed_v ? Panels{packed().rows(tile_n), Panels::kColumns} : operands.v(tile_n); }

  constexpr int q_offset(int slab) const { return slab * q().bytes(); }
  constexpr int k_offset() const { return q_offset(slabs); }
  constexpr int v_offset() const { return k_offset() + stages * k().bytes(); }
  constexpr int tiles_offset() const { return v_offset() + stages * v().bytes(); }
  constexpr int tile_barriers_offset() const { return tiles_offset() + kTileSlots * static_cast<int>(sizeof(Tile)); }
  constexpr int k_barriers_offset() const { return tile_barriers_offset() + ring_barrier_bytes(kTileSlots); }
  constexpr int v_barriers_offset() const { return k_barriers_offset() + ring_barrier_bytes(stages); }
  constexpr int q_barriers_offset(int slab) const {
    return v_barriers_offset() + ring_barrier_bytes(stages) + slab * ring_barrier_bytes(1);
  }
  constexpr int wanted_barrier_offset() const { return q_barriers_offset(slabs); }
  constexpr int shared_bytes() const { return wanted_barrier_offset() + kMbarrierBytes; }
};

struct PrefillParams {
  TensorMap q;  ///< (column, head, position, batch)
  TensorMap k;  ///< (column, key, KV head, batch), or a clipping map
  TensorMap v;  ///< as K; transposed: (key, column, KV head, batch)
  AttentionOutputs outputs;
  AttentionShape shape;
  TileOrder order;
  TileCuts cuts;
  u64 tile_counter;  ///< a u32 that is zero between calls
  Pages pages;
  // Used only for a ragged batch:
  u64 sequences;
  u64 places;  ///< the TileOrder::Place of each tile, in place of `order`
  // Used only where tiles are cut:
  u64 partials;  ///< [part][consumer warp of the cluster]
  u64 arrivals;  ///< a u32 for each [cut tile][consumer warp of the cluster]; zero between calls
};

}  // namespace fmha::abi
