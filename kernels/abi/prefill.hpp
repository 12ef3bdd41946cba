#pragma once

#include "abi/attention.hpp"
#include "abi/operands.hpp"
#include "abi/packed_values.hpp"
#include "abi/pair_tables.hpp"
#include "abi/tile_order.hpp"

namespace fmha::abi {

/// How a persistent prefill kernel divides its work and buffers its loads, and the shared memory that follows.
struct PrefillLayout {
  static constexpr int kTileSlots = 2;

  Operands operands;
  int subtile_rows;  ///< in a Q subtile: the query rows that go through the tensor cores together
  int subtiles;      ///< in a CTA
  int tile_n;        ///< keys in a KV tile
  int stages;        ///< of K, and of V
  int cluster;       ///< CTAs that share each load of K and V
  int pack;          ///< query heads of one KV head that share a Q subtile
  bool has_splits;   ///< some tiles are split along their keys
  bool packed_v;     ///< the MMAs read V as PackedValues
  int box_rows;      ///< keys in a TMA box
  bool has_packer;   ///< a warp makes those from stages of its own, and no launch before the kernel
  bool streams;      ///< every sequence is_streamed

  constexpr int subtile_positions() const { return subtile_rows / pack; }
  /// Where `pack` does not divide a Q subtile, its last rows stay empty.
  constexpr int filled_rows() const { return subtile_positions() * pack; }
  /// A tile is the work of a whole cluster.
  constexpr int tile_positions() const { return cluster * subtiles * subtile_positions(); }
  /// One tile reads the sequence's keys, so they should not push anything out of the L2: partial results, code, or the
  /// keys of a mixed batch's prefill.
  constexpr bool is_streamed(i64 group, i64 queries) const { return group == pack && queries <= tile_positions(); }

  constexpr Panels q() const { return operands.q(subtile_rows); }
  constexpr Panels k() const { return operands.k(tile_n); }
  constexpr PackedValues packed() const { return {operands.o_columns()}; }
  constexpr Panels v() const { return packed_v ? Panels{packed().rows(tile_n), Panels::kColumns} : operands.v(tile_n); }
  /// As TMA brings it.
  constexpr Panels loaded_v() const { return has_packer ? operands.v(tile_n) : v(); }
  constexpr bool loads_packed_v() const { return packed_v && !has_packer; }

  constexpr int q_offset(int subtile) const { return subtile * q().bytes(); }
  constexpr int k_offset() const { return q_offset(subtiles); }
  constexpr int v_offset() const { return k_offset() + stages * k().bytes(); }
  constexpr int loaded_v_offset() const { return v_offset() + (has_packer ? stages * v().bytes() : 0); }
  constexpr int tiles_offset() const { return loaded_v_offset() + stages * loaded_v().bytes(); }
  constexpr int tile_barriers_offset() const { return tiles_offset() + kTileSlots * static_cast<int>(sizeof(Tile)); }
  constexpr int k_barriers_offset() const { return tile_barriers_offset() + ring_barrier_bytes(kTileSlots); }
  constexpr int v_barriers_offset() const { return k_barriers_offset() + ring_barrier_bytes(stages); }
  constexpr int q_barriers_offset(int subtile) const {
    return v_barriers_offset() + (1 + has_packer) * ring_barrier_bytes(stages) + subtile * ring_barrier_bytes(1);
  }
  constexpr int wanted_barrier_offset() const { return q_barriers_offset(subtiles); }
  constexpr int shared_bytes() const { return wanted_barrier_offset() + kMbarrierBytes; }
};

struct PrefillParams {
  TensorMap q;  ///< (column, head, position, batch)
  TensorMap k;  ///< (column, key, KV head, batch), or a clipping map
  TensorMap v;  ///< as K; transposed: (key, column, KV head, batch)
  AttentionOutputs outputs;
  AttentionShape shape;
  TileOrder order;
  TileSplits splits;
  u64 tile_counter;  ///< a u32 that is zero between calls
  Pages pages;
  // Used only for a ragged batch:
  u64 sequences;
  u64 places;  ///< the TileOrder::Place of each tile, in place of `order`
  // Used only where tiles are split:
  u64 partials;      ///< [split][consumer warp of the cluster]
  u64 arrivals;      ///< a u32 for each [split tile][consumer warp of the cluster]; zero between calls
  PairTables pairs;  ///< a TileList. A tile then counts its entries in place of KV tiles
};

}  // namespace fmha::abi
